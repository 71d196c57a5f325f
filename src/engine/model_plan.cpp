#include "engine/model_plan.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/ref/ref_backend.h"
#include "base/log.h"
#include "checkpoint/hub/digest.h"
#include "engine/dry_run.h"
#include "engine/memory_plan.h"
#include "engine/rank_backend.h"
#include "model/model.h"

namespace octavo {
namespace {

void check_quantization_flag(const std::string& flag, const ModelReport& model) {
  const std::string_view stored = name_of(model.quantization.dialect);
  if (flag.empty() || flag == "int8" || flag == stored) return;
  if (model.quantization.dialect == Dialect::kNone) {
    throw_input_error(
        "--quantization {} does not match {}, which is not quantized. Use --quantization int8 to "
        "quantize it while it loads.",
        flag, model.config.path.string());
  }
  throw_input_error("--quantization {} does not match {}, which says '{}'. Leave the flag out.",
                    flag, model.config.path.string(), stored);
}

Numerics checkpoint_numerics(const EngineOptions& options, const ModelReport& model) {
  if (options.quantization == "int8" ||
      options.dtype.value_or(DType::kFloat32) != DType::kFloat32) {
    throw_input_error(
        "--numerics checkpoint simulates the checkpoint's own arithmetic in FP32, so it excludes "
        "--quantization int8 and a 16-bit --dtype.");
  }
  check_simulation(model.quantization, model.config.path.string());
  const DType stated_cache = model.quantization.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32;
  return {.mode = Numerics::Mode::kCheckpoint,
          .kv_cache = options.kv_cache_dtype.value_or(stated_cache)};
}

Numerics choose_numerics(const EngineOptions& options, const ModelReport& model) {
  check_quantization_flag(options.quantization, model);
  if (options.checkpoint_numerics) return checkpoint_numerics(options, model);
  const bool float32 = options.dtype == DType::kFloat32;
  Numerics numerics;
  if (options.quantization == "int8") {
    if (float32) {
      throw_input_error("--dtype float32 computes in FP32, so it excludes --quantization int8.");
    }
    numerics.mode = Numerics::Mode::kInt8Everywhere;
  } else if (model.quantization.dialect != Dialect::kNone && !float32) {
    numerics.mode = Numerics::Mode::kInt8WhereStored;
  }

  if (options.dtype && !float32) {
    numerics.narrow_float32_to = options.dtype;
    if (model.config.dtype != DType::kFloat32 && model.config.dtype != options.dtype) {
      log_info("--dtype {}: weights stored as {} stay so, and floats are added up in FP32.",
               name_of(*options.dtype), name_of(model.config.dtype));
    }
  }
  const DType float_cache = float32 ? DType::kFloat32 : DType::kFloat16;
  numerics.kv_cache = options.kv_cache_dtype.value_or(
      numerics.mode == Numerics::Mode::kFloat ? float_cache : DType::kInt8);
  return numerics;
}

// Before ranks have started, they are taken to be all on this machine.
MachineShare share_of_machine(const EngineOptions& options) {
  if (options.rank_group != nullptr) return options.rank_group->share();
  return share_of(std::vector(options.tensor_parallel_size, own_place()), 0);
}

// A file of the hub's cache lies in snapshots/COMMIT.
std::string commit_of(const std::filesystem::path& config_file) {
  const std::string folder = config_file.parent_path().filename();
  return is_sha1(folder) ? folder : "";
}

void describe_whole_model(ModelPlan& plan) {
  ModelReport& report = plan.report;
  ShapeReader shapes(report.config, report.quantization);
  SizeCounter sizes(plan.numerics);
  const Model model(report.config, shapes, sizes);
  report.parameters = shapes.parameters();
  const ExpertsConfig& experts = report.config.experts;
  report.active_parameters =
      report.parameters -
      sizes.parameters_per_expert() * (experts.num_experts - experts.num_experts_per_tok);
  report.weight_dtype = sizes.layer_dtype();
  report.kv_cache_dtype = plan.numerics.kv_cache;
}

// All but the memory.
ModelPlan describe_model(const EngineOptions& options) {
  OCTAVO_CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0);
  ModelPlan plan;
  ModelReport& report = plan.report;
  report.instruction_set = name_of(selected_isa());
  const MachineShare share = share_of_machine(options);
  report.threads = options.threads.value_or(share.threads);
  report.available_bytes = share.available_bytes;
  plan.source = open_model_source(options.model, options.hub);
  plan.source->override_config(options.hf_overrides);
  report.config = read_model_config(*plan.source, known_model_types());
  report.quantization = read_quantization_config(*plan.source);
  report.commit = commit_of(report.config.path);
  plan.numerics = choose_numerics(options, report);
  plan.max_step_tokens = options.max_num_batched_tokens;
  describe_whole_model(plan);
  return plan;
}

// Of the last shard, whose parts are the largest, so that every rank makes the same plan.
MemoryNeeds measure_needs(Device device, const ModelPlan& plan, int ranks) {
  const ModelConfig& config = plan.report.config;
  ShapeReader shapes(config, plan.report.quantization);
  MemoryNeeds needs = {.weights = SizeCounter(plan.numerics)};
  const Model model(config, shapes, needs.weights, Shard{ranks - 1, ranks},
                    plan.speculation.uses_draft_head());
  const auto backend = make_backend(device, plan.numerics, 1);
  needs.scratch_bytes = model.scratch_bytes(plan.max_step_tokens) +
                        (ranks > 1 ? rank_backend_bytes(config, plan.max_step_tokens) : 0);
  needs.page_bytes = backend->page_bytes(model.kv_cache_shape());
  needs.slot_bytes = backend->slot_bytes(plan.state_shape(model));
  return needs;
}

}  // namespace

StateShape ModelPlan::state_shape(const Model& model) const {
  StateShape shape = model.state_shape();
  shape.max_drafts = speculation.max_drafts;
  return shape;
}

ModelPlan plan_model(const EngineOptions& options) {
  const SpeculationOptions speculation = parse_speculation(options.speculative_config);
  ModelPlan plan = describe_model(options);
  plan.speculation = speculation;
  if (speculation.uses_draft_head()) check_draft_head(options, plan.report.config);
  MemoryNeeds needs = measure_needs(options.device, plan, options.tensor_parallel_size);
  if (speculation.method == DraftMethod::kDraftModel) {
    plan.draft = std::make_unique<ModelPlan>(describe_model(options_for_draft(options, plan)));
    check_draft_model(plan.draft->report.config, plan.report.config);
    const MemoryNeeds draft = measure_needs(options.device, *plan.draft, 1);
    needs.scratch_bytes += draft.weights.size_bytes() + draft.scratch_bytes;
    needs.page_bytes += draft.page_bytes;
    plan.draft->report.kv_bytes_per_token = draft.page_bytes / kPageTokens;
  }
  plan_memory(options, needs, plan);
  if (plan.draft) plan.draft->cache_pages = plan.cache_pages;
  return plan;
}

EngineOptions options_for_draft(const EngineOptions& options, const ModelPlan& plan) {
  EngineOptions draft = {.model = plan.speculation.model,
                         .hub = options.hub,
                         .load_format = options.load_format,
                         .device = options.device,
                         // A draft only has to be quick, since every token of it is checked.
                         .quantization = "int8",
                         .max_num_batched_tokens = options.max_num_batched_tokens,
                         .threads = plan.report.threads};
  draft.hub.revision = plan.speculation.revision;
  return draft;
}

std::unique_ptr<WeightReader> open_checked_weights(const ModelPlan& plan) {
  auto weights = open_weights(*plan.source, plan.report.quantization);
  const bool draft_head = plan.speculation.uses_draft_head();
  if (draft_head && !weights->contains("mtp.fc.weight")) {
    throw_input_error(
        "--speculative-config: {} has no mtp.* tensors. Use the ngram method, or a checkpoint that "
        "kept them.",
        plan.source->name());
  }
  SizeCounter nowhere(plan.numerics);
  const Model checked(plan.report.config, *weights, nowhere, {}, draft_head);
  return weights;
}

std::unique_ptr<Backend> make_backend(Device device, const Numerics& numerics, int threads) {
  if (device == Device::kReference) return make_ref_backend(numerics);
  return make_cpu_backend(numerics, selected_isa(), threads);
}

}  // namespace octavo
