#include "loader/model_plan.h"

#include <ranges>

#include "base/arithmetic.h"
#include "base/failure.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/printable.h"
#include "checkpoint/hub/digest.h"
#include "device/gpu.h"
#include "loader/adapters.h"
#include "loader/dry_run.h"
#include "loader/memory_plan.h"
#include "loader/numerics_choice.h"
#include "model/model.h"
#include "ranks/rank_group.h"

namespace octavo {
namespace {

// Before ranks have started, they are taken to be all on this machine.
MachineShare share_of_machine(const EngineOptions& options) {
  if (options.rank_group != nullptr) return options.rank_group->share();
  return share_of(std::vector(options.tensor_parallel_size, own_place()), 0);
}

uint64_t share_of_gpu_bytes(const EngineOptions& options, const Gpu& gpu) {
  if (options.rank_group != nullptr) return options.rank_group->gpu_share().available_bytes;
  return gpu.free_bytes() / divide_up(options.tensor_parallel_size, gpu.report().alike);
}

Processor choose_processor(const EngineOptions& options) {
  const RankGroup* group = options.rank_group;
  if (group != nullptr && group->processor()) return *group->processor();
  return Processor(options, share_of_machine(options).rank_on_machine);
}

// Sets the plan's processor, and what the report says of the machine.
void describe_machine(const EngineOptions& options, const Processor& processor,
                      uint64_t promised_gpu_bytes, ModelPlan& plan) {
  ModelReport& report = plan.report;
  const MachineShare share = share_of_machine(options);
  plan.processor = processor;
  report.instruction_set = name_of(selected_isa());
  report.threads = options.threads.value_or(share.threads);
  const uint64_t own_share = options.memory_share_bytes.value_or(UINT64_MAX);
  report.available_bytes = std::min(share.available_bytes, own_share);
  report.gpu.reset();
  const Gpu* gpu = processor.gpu();
  if (gpu == nullptr) return;
  report.gpu = gpu->report();
  uint64_t bytes = share_of_gpu_bytes(options, *gpu);
  if (report.gpu->shares_host_memory) bytes = std::min(bytes, share.available_bytes);
  report.available_bytes = std::min(bytes - std::min(bytes, promised_gpu_bytes), own_share);
}

// A file of the hub's cache lies in snapshots/COMMIT.
std::string commit_of(const std::filesystem::path& config_file) {
  const std::string folder = config_file.parent_path().filename();
  return is_sha1(folder) ? folder : "";
}

void describe_whole_model(ModelPlan& plan) {
  ModelReport& report = plan.report;
  ShapeReader shapes(report.architecture, report.quantization);
  SizeCounter sizes(plan.numerics);
  const Model model(report.architecture, shapes, sizes);
  report.parameters = shapes.parameters();
  report.table_parameters = shapes.table_parameters();
  const ExpertsLayout& experts = report.architecture.experts();
  report.active_parameters = report.parameters - report.table_parameters -
                             sizes.parameters_per_expert() * (experts.count - experts.chosen);
  report.weight_dtype = sizes.layer_dtype();
  report.kv_cache_dtype = plan.numerics.kv_cache;
}

void leave_out_head(Architecture& model) {
  model.unused_modules.push_back(std::exchange(model.head, {}));
  model.logit_scale = 1;
  model.logit_cap = 0;
}

void describe_model(const EngineOptions& options, ModelPlan& plan) {
  OCTAVO_CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0);
  ModelReport& report = plan.report;
  plan.source = open_model_source(options.model, options.hub);
  plan.ranks = options.tensor_parallel_size;
  plan.source->override_config(options.hf_overrides);
  report.architecture = read_architecture(*plan.source, options.max_model_len);
  if (options.pooling == true) leave_out_head(report.architecture);
  report.quantization = read_quantization_config(*plan.source);
  report.commit = commit_of(report.architecture.path);
  plan.numerics = choose_numerics(options, report);
  plan.max_step_tokens = options.max_num_batched_tokens;
  describe_whole_model(plan);
  plan.adapters = read_adapters(options, plan);
}

// A draft model shares the model's processor, and its memory counts as the model's.
void add_draft_needs(const ModelPlan& plan, ModelPlan& draft, MemoryNeeds& needs) {
  draft.processor = plan.processor;
  draft.report.gpu = plan.report.gpu;
  draft.report.threads = plan.report.threads;
  const MemoryNeeds own = measure_needs(draft, 1);
  needs.scratch_bytes += own.weight_bytes + own.scratch_bytes;
  needs.page_bytes += own.page_bytes + own.window_page_bytes;
  needs.max_pages = std::min({needs.max_pages, own.max_pages, own.max_window_pages});
  if (needs.passed_limit.empty()) needs.passed_limit = own.passed_limit;
}

void measure_int4_experts(const EngineOptions& options, ModelPlan& plan) {
  ModelReport& report = plan.report;
  report.bytes_with_int4_experts = 0;
  if (report.architecture.experts().count == 0 || report.weight_dtype == DType::kInt4 ||
      (report.fits() && !report.resident_experts) || options.dtype == DType::kFloat32) {
    return;
  }
  ModelPlan narrow = {.report = report, .processor = plan.processor};
  narrow.numerics = {.mode = Numerics::Mode::kInt8Everywhere, .int4_experts = true};
  narrow.max_step_tokens = plan.max_step_tokens;
  report.bytes_with_int4_experts = report.needed_bytes - report.weight_bytes +
                                   measure_needs(narrow, options.tensor_parallel_size).weight_bytes;
}

// Nobody asked for it, so it may cost neither context nor experts in memory.
void add_draft_head_if_it_fits(EngineOptions options, ModelPlan& plan) {
  const ModelReport& report = plan.report;
  const auto& head = report.architecture.draft_head;
  if (!head || !head->is_announced || options.tensor_parallel_size > 1 || report.resident_experts)
    return;
  plan.speculation.uses_draft_head = true;
  const MemoryNeeds with = measure_needs(plan, 1);
  plan.speculation.uses_draft_head = has_room_for(with, options, plan);
  if (!plan.speculation.uses_draft_head) return;
  options.max_model_len = report.max_model_len;
  plan_memory(options, with, plan);
}

void check_tensors(const ModelPlan& plan, WeightReader& weights, bool with_draft_head) {
  SizeCounter nowhere(plan.numerics);
  const Model checked(plan.report.architecture, weights, nowhere, {}, with_draft_head);
  // A rank's share of the columns may part a matrix's groups.
  if (plan.ranks > 1 && nowhere.layer_dtype() == DType::kInt4) {
    const Model share(plan.report.architecture, weights, nowhere,
                      Shard{plan.ranks - 1, plan.ranks});
  }
  if (nowhere.widened_origin().empty()) return;
  log_warning(
      "{} runs in 8 bits: 4 need groups of a multiple of 32 columns, which the layers that share "
      "its input have too.",
      nowhere.widened_origin());
}

bool has_draft_head(const ModelPlan& plan, const WeightReader& weights) {
  return weights.contains(plan.report.architecture.draft_head->joint + ".weight");
}

// Makes every decision that depends on the processor, anew.
MemoryNeeds place_model(const EngineOptions& options, const Processor& processor,
                        uint64_t promised_gpu_bytes, CpuShare share, ModelPlan& plan) {
  describe_machine(options, processor, promised_gpu_bytes, plan);
  plan.report.cpu_share = plan.report.gpu ? share : CpuShare();
  if (plan.report.gpu && !plan.adapters.empty())
    throw InputError("Adapters run only on the CPU. Use --device cpu, or merge them with PEFT.");
  const bool is_auto = plan.speculation.method == DraftMethod::kAuto;
  if (is_auto) plan.speculation.uses_draft_head = false;
  MemoryNeeds needs = measure_needs(plan, options.tensor_parallel_size);
  plan.report.cpu_share_bytes = needs.cpu_share_bytes;
  if (plan.draft) add_draft_needs(plan, *plan.draft, needs);
  plan_memory(options, needs, plan);
  if (plan.draft) plan.draft->cache_pages = plan.draft->window_pages = plan.cache_pages;
  if (is_auto) add_draft_head_if_it_fits(options, plan);
  measure_int4_experts(options, plan);
  return needs;
}

// Throws if `auto` should pass the plan's GPU over. Ranks have opened theirs, and agree on the
// rest.
void require_room_on_gpu(const EngineOptions& options, const MemoryNeeds& needs,
                         const ModelPlan& plan) {
  // A cache that holds less would turn ordinary requests away.
  constexpr int kUsefulContext = 4096;
  const ModelReport& report = plan.report;
  if (!needs.passed_limit.empty()) throw InputError(needs.passed_limit);
  if (!report.fits()) {
    throw_input_error("The model needs {}, and {} is free on {}.",
                      format_bytes(report.needed_bytes), format_bytes(report.available_bytes),
                      report.describe_processor());
  }
  const int useful_context = std::min(kUsefulContext, report.architecture.max_position_embeddings);
  if (report.max_model_len < options.max_model_len.value_or(useful_context)) {
    throw_input_error("The model leaves the GPU room for a context of only {} tokens.",
                      report.max_model_len);
  }
}

void require_room_on_host(const EngineOptions& options, const ModelReport& report) {
  const uint64_t available_bytes = share_of_machine(options).available_bytes;
  if (report.cpu_share_bytes <= available_bytes) return;
  throw_input_error("What stays on the CPU needs {}, and {} is free. Use a smaller model, or -q.",
                    format_bytes(report.cpu_share_bytes), format_bytes(available_bytes));
}

CpuShare named_cpu_share(const EngineOptions& options, const Architecture& model) {
  const CpuShare share = {options.cpu_layers.value_or(0), options.cpu_experts.value_or(0)};
  if (share.experts > 0 && model.experts().count == 0)
    throw_input_error("--cpu-experts: {} has no experts. Use --cpu-layers.", model.path.string());
  if (std::max(share.layers, share.experts) > model.layer_count()) {
    throw_input_error("--cpu-layers and --cpu-experts may be at most {}, the model's layers.",
                      model.layer_count());
  }
  if (!share.empty() && options.tensor_parallel_size > 1)
    throw InputError("--cpu-layers and --cpu-experts work on one rank only.");
  return share;
}

// The least that lets the rest fit, or none if nothing does. Experts go first, since a token reads
// only a few of them. With most layers gone too, the GPU would gain little.
CpuShare least_cpu_share(const EngineOptions& options, const Processor& processor,
                         uint64_t promised_gpu_bytes, ModelPlan& plan) {
  const Architecture& model = plan.report.architecture;
  const int expert_layers = model.experts().count > 0 ? model.layer_count() : 0;
  const auto share_at = [&](int step) {
    return CpuShare{std::max(step - expert_layers, 0), std::min(step, expert_layers)};
  };
  const auto is_too_little = [&](int step) {
    return !failure_of([&] {
              const MemoryNeeds needs =
                  place_model(options, processor, promised_gpu_bytes, share_at(step), plan);
              require_room_on_gpu(options, needs, plan);
            }).empty();
  };
  const QuietLog quiet;
  if (!is_too_little(0)) return {};
  const auto steps = std::views::iota(1, 1 + expert_layers + model.layer_count() * 3 / 4);
  const auto enough = std::ranges::partition_point(steps, is_too_little);
  return enough == steps.end() ? CpuShare() : share_at(*enough);
}

// No file vouches for the sizes here, so a mistyped one would end in the kernel killing the
// process.
std::unique_ptr<WeightReader> dummy_weights_of(const ModelReport& report) {
  const uint64_t memory_bytes = available_memory_bytes();
  const uint64_t least_bytes = std::min(report.parameters, report.needed_bytes);
  if (least_bytes > memory_bytes) {
    throw_input_error(
        "{}: dummy weights of these sizes need at least {}, and this machine has {} of free "
        "memory.",
        report.architecture.path.string(), format_bytes(least_bytes), format_bytes(memory_bytes));
  }
  return make_dummy_weights(report.architecture.dtype, report.quantization);
}

}  // namespace

StateShape ModelPlan::state_shape(const Model& model) const {
  StateShape shape = model.state_shape();
  shape.max_drafts = speculation.max_drafts;
  return shape;
}

ModelPlan plan_model(const EngineOptions& options, uint64_t promised_gpu_bytes) {
  // In two steps: if an initializer throws, GCC 12 destroys nested default members twice.
  ModelPlan plan;
  plan.speculation = parse_speculation(options);
  const Processor processor = choose_processor(options);
  describe_model(options, plan);
  // Recurrent state keeps each draft's inputs, in every slot.
  if (plan.speculation.method == DraftMethod::kAuto &&
      plan.report.architecture.delta_net_layers() > 0) {
    plan.speculation.max_drafts = plan.speculation.max_model_drafts;
  }
  if (plan.speculation.uses_draft_head) check_draft_head(options, plan.report.architecture);
  if (plan.speculation.method == DraftMethod::kDraftModel) {
    plan.draft = std::make_unique<ModelPlan>();
    describe_model(options_for_draft(options, plan), *plan.draft);
    check_draft_model(plan.draft->report.architecture, plan.report.architecture);
  }
  CpuShare share = named_cpu_share(options, plan.report.architecture);
  const Gpu* gpu = processor.gpu();
  if (gpu == nullptr && !share.empty())
    log_info("--cpu-layers and --cpu-experts have no effect: all of the model is on the CPU.");
  if (options.device != Device::kAuto || gpu == nullptr) {
    place_model(options, processor, promised_gpu_bytes, share, plan);
    require_room_on_host(options, plan.report);
    return plan;
  }
  if (!options.cpu_layers && !options.cpu_experts && options.tensor_parallel_size == 1 &&
      !gpu->report().shares_host_memory) {
    share = least_cpu_share(options, processor, promised_gpu_bytes, plan);
  }
  const std::string obstacle = failure_of([&] {
    require_room_on_gpu(options, place_model(options, processor, promised_gpu_bytes, share, plan),
                        plan);
    require_room_on_host(options, plan.report);
    processor.gpu()->open();
  });
  if (obstacle.empty()) return plan;
  processor.gpu()->close();
  // First, since the fault may be none of the GPU's.
  place_model(options, Processor(), 0, {}, plan);
  warn_of_unused_gpu(obstacle);
  return plan;
}

EngineOptions options_for_draft(const EngineOptions& options, const ModelPlan& plan) {
  EngineOptions draft = {
      {.model = plan.speculation.model, .hub = options.hub, .load_format = options.load_format},
      // A draft only has to be quick, since every token of it is checked.
      {.quantization = "int8"},
      {},
      {.max_model_len = options.max_model_len,
       .max_num_batched_tokens = options.max_num_batched_tokens}};
  draft.speculation = false;
  draft.hub.revision = plan.speculation.revision;
  return draft;
}

std::unique_ptr<WeightReader> open_planned_weights(const ModelPlan& plan, LoadFormat format) {
  if (format == LoadFormat::kDummy) return dummy_weights_of(plan.report);
  auto weights = open_weights(*plan.source, plan.report.quantization);
  const bool draft_head = plan.speculation.method == DraftMethod::kDraftHead;
  if (draft_head && !has_draft_head(plan, *weights)) {
    throw_input_error(
        "--speculative-config: {} has no mtp.* tensors. Use the ngram method, or a checkpoint that "
        "kept them.",
        plan.source->name());
  }
  check_tensors(plan, *weights, draft_head);
  return weights;
}

bool loads_draft_head(const ModelPlan& plan, WeightReader& weights) {
  if (plan.speculation.method != DraftMethod::kAuto) return plan.speculation.uses_draft_head;
  if (!plan.speculation.uses_draft_head || !has_draft_head(plan, weights)) return false;
  const std::string fault = failure_of([&] { check_tensors(plan, weights, true); });
  if (!fault.empty()) log_warning("Drafts are made without the checkpoint's own head. {}", fault);
  return fault.empty();
}

}  // namespace octavo
