#include "engine/model_plan.h"

#include "base/arithmetic.h"
#include "base/log.h"
#include "base/machine.h"
#include "checkpoint/hub/digest.h"
#include "engine/dry_run.h"
#include "engine/gpu.h"
#include "engine/memory_plan.h"
#include "engine/rank_group.h"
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

uint64_t share_of_gpu_bytes(const EngineOptions& options, const Gpu& gpu) {
  if (options.rank_group != nullptr) return options.rank_group->gpu_share().available_bytes;
  return gpu.free_bytes() / divide_up(options.tensor_parallel_size, gpu.report().alike);
}

void describe_machine(const EngineOptions& options, ModelPlan& plan) {
  ModelReport& report = plan.report;
  const MachineShare share = share_of_machine(options);
  report.instruction_set = name_of(selected_isa());
  report.threads = options.threads.value_or(share.threads);
  report.available_bytes = share.available_bytes;
  plan.processor = Processor(options, share.rank_on_machine);
  const Gpu* gpu = plan.processor.gpu();
  if (gpu == nullptr) return;
  report.gpu = gpu->report();
  const uint64_t bytes = share_of_gpu_bytes(options, *gpu);
  report.available_bytes =
      report.gpu->shares_host_memory ? std::min(bytes, share.available_bytes) : bytes;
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

void describe_model(const EngineOptions& options, ModelPlan& plan) {
  OCTAVO_CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0);
  ModelReport& report = plan.report;
  plan.source = open_model_source(options.model, options.hub);
  plan.source->override_config(options.hf_overrides);
  report.config = read_model_config(*plan.source, known_model_types());
  report.quantization = read_quantization_config(*plan.source);
  report.commit = commit_of(report.config.path);
  plan.numerics = choose_numerics(options, report);
  plan.max_step_tokens = options.max_num_batched_tokens;
  describe_whole_model(plan);
}

// It shares the model's processor, and its memory counts as the model's.
void plan_draft_model(const EngineOptions& options, ModelPlan& plan, MemoryNeeds& needs) {
  plan.draft =
      std::make_unique<ModelPlan>(ModelPlan{.report = plan.report, .processor = plan.processor});
  describe_model(options_for_draft(options, plan), *plan.draft);
  check_draft_model(plan.draft->report.config, plan.report.config);
  const MemoryNeeds draft = measure_needs(*plan.draft, 1);
  needs.scratch_bytes += draft.weight_bytes + draft.scratch_bytes;
  needs.page_bytes += draft.page_bytes;
  needs.max_pages = std::min(needs.max_pages, draft.max_pages);
  plan.draft->report.kv_bytes_per_token = draft.page_bytes / kPageTokens;
}

}  // namespace

StateShape ModelPlan::state_shape(const Model& model) const {
  StateShape shape = model.state_shape();
  shape.max_drafts = speculation.max_drafts;
  return shape;
}

ModelPlan plan_model(const EngineOptions& options) {
  ModelPlan plan = {.speculation = parse_speculation(options.speculative_config)};
  describe_machine(options, plan);
  describe_model(options, plan);
  if (plan.speculation.uses_draft_head()) check_draft_head(options, plan.report.config);
  MemoryNeeds needs = measure_needs(plan, options.tensor_parallel_size);
  if (plan.speculation.method == DraftMethod::kDraftModel) plan_draft_model(options, plan, needs);
  plan_memory(options, needs, plan);
  if (plan.draft) plan.draft->cache_pages = plan.cache_pages;
  return plan;
}

EngineOptions options_for_draft(const EngineOptions& options, const ModelPlan& plan) {
  EngineOptions draft = {.model = plan.speculation.model,
                         .hub = options.hub,
                         .load_format = options.load_format,
                         // A draft only has to be quick, since every token of it is checked.
                         .quantization = "int8",
                         .max_num_batched_tokens = options.max_num_batched_tokens};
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

}  // namespace octavo
