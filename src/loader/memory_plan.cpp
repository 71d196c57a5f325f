#include "loader/memory_plan.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "base/log.h"
#include "base/printable.h"
#include "sched/window_pool.h"

namespace octavo {
namespace {

// The tokenizer, the program and the back end's working memory.
constexpr uint64_t kOverheadBytes = uint64_t{100} << 20;
// The rest is for the caches, and for the file's pages on their way in.
constexpr double kWeightShare = 0.85;
// Old snapshots would otherwise grow into all the memory that they are allowed.
constexpr uint64_t kMaxSnapshotBytes = uint64_t{2} << 30;
constexpr uint64_t kMaxSnapshots = 256;
// What one chat needs: its system prompt, its last two turns and its progress.
constexpr uint64_t kMinSnapshots = 4;

uint64_t less_or_zero(uint64_t value, uint64_t taken) { return value - std::min(value, taken); }

uint64_t share_of(uint64_t bytes, double share) {
  return static_cast<uint64_t>(share * static_cast<double>(bytes));
}

// Empty if all of them stay in memory.
std::optional<int> choose_resident_experts(const EngineOptions& options, const MemoryNeeds& needs,
                                           const QuantizationConfig& quantization,
                                           uint64_t available_bytes) {
  if (needs.movable_experts == 0) {
    if (options.resident_experts) log_info("--resident-experts: this model has no experts.");
    return std::nullopt;
  }
  if (quantization.is_transposed()) {
    if (!options.resident_experts) return std::nullopt;
    throw_input_error(
        "--resident-experts: the experts of a 4-bit {} checkpoint cannot stay on disk. Leave the "
        "flag out.",
        name_of(quantization.dialect));
  }
  // Dummy weights have no file to be read from.
  if (!options.resident_experts && options.load_format == LoadFormat::kDummy) return std::nullopt;
  const uint64_t room_bytes = less_or_zero(
      share_of(available_bytes, kWeightShare * options.gpu_memory_utilization.value_or(1)),
      needs.weight_bytes_with(0) + needs.scratch_bytes + kOverheadBytes +
          options.kv_cache_memory_bytes.value_or(0));
  const uint64_t count = options.resident_experts
                             ? *options.resident_experts
                             : std::max<uint64_t>(room_bytes / needs.bytes_per_expert, 1);
  if (count >= static_cast<uint64_t>(needs.movable_experts)) return std::nullopt;
  return static_cast<int>(count);
}

uint64_t cache_budget_bytes(const EngineOptions& options, const ModelReport& report,
                            uint64_t other_bytes) {
  // The rest is for the driver, its graphs and NCCL.
  constexpr double kShareOfCard = 0.9;
  const bool on_card = report.gpu && !report.gpu->shares_host_memory;
  if (!options.gpu_memory_utilization && !on_card) {
    // Half is left to the rest of the machine.
    return less_or_zero(report.available_bytes, other_bytes) / 2;
  }
  const double share = options.gpu_memory_utilization.value_or(kShareOfCard);
  return less_or_zero(share_of(report.available_bytes, share), other_bytes);
}

// What the caches need for one sequence of some length.
struct OneContext {
  OneContext(int tokens, const MemoryNeeds& needs, const ModelPlan& plan)
      : pages(divide_up(tokens, kPageTokens)) {
    if (needs.window > 0) {
      window_pages = std::min<uint64_t>(pages, WindowPool::most_promised(needs.window));
      if (window_pages < pages) spare_pages = WindowPool::spare_pages(plan.max_step_tokens);
    }
    bytes = pages * needs.page_bytes + (window_pages + spare_pages) * needs.window_page_bytes;
  }

  uint64_t pages;
  uint64_t window_pages = 0;
  uint64_t spare_pages = 0;
  uint64_t bytes;
};

// What the flags ask of the KV cache. On the CPU its pages cost nothing until they are used, but a
// GPU must have room for all of them at once.
uint64_t promised_cache_bytes(const EngineOptions& options, const MemoryNeeds& needs,
                              const ModelPlan& plan) {
  if (!plan.report.gpu) return 0;
  return options.kv_cache_memory_bytes.value_or(
      OneContext(options.max_model_len.value_or(0), needs, plan).bytes);
}

// Returns the bytes that the slots take: up to half of the budget for running sequences, and a
// quarter for snapshots.
uint64_t plan_slots(const EngineOptions& options, const MemoryNeeds& needs, uint64_t budget_bytes,
                    ModelPlan& plan) {
  const uint64_t slot_bytes = needs.slot_bytes;
  plan.running_slots = options.max_num_seqs;
  if (slot_bytes == 0) return 0;
  budget_bytes = std::min(budget_bytes, needs.max_slots * slot_bytes);
  plan.running_slots = static_cast<int>(
      std::clamp<uint64_t>(budget_bytes / 2 / slot_bytes, 1, options.max_num_seqs));
  if (plan.running_slots < options.max_num_seqs) {
    log_info("Memory holds the recurrent state of {} sequences, so more than that will wait.",
             plan.running_slots);
  }
  if (options.enable_prefix_caching) {
    plan.snapshot_slots = static_cast<int>(std::clamp(
        std::min(budget_bytes / 4, kMaxSnapshotBytes) / slot_bytes, kMinSnapshots, kMaxSnapshots));
  }
  return slot_bytes * (plan.running_slots + plan.snapshot_slots);
}

int choose_context(const EngineOptions& options, const MemoryNeeds& needs, uint64_t budget_bytes,
                   const ModelPlan& plan) {
  const Architecture& architecture = plan.report.architecture;
  const int supported = architecture.max_position_embeddings;
  if (options.max_model_len > supported) {
    throw_input_error("--max-model-len {} is more than the {} positions that {} allows. Lower it.",
                      *options.max_model_len, supported, architecture.path.string());
  }
  if (options.max_model_len) return *options.max_model_len;
  const auto lengths = std::views::iota(1, supported + 1);
  const auto held = std::ranges::partition_point(lengths,
                                                 [&](int tokens) {
                                                   const OneContext context(tokens, needs, plan);
                                                   return context.bytes <= budget_bytes &&
                                                          context.pages <= needs.max_pages;
                                                 }) -
                    lengths.begin();
  if (held == supported || held == 0) return supported;
  log_warning("The context is cut from {} to {} tokens, which is what the KV cache holds.",
              supported, held);
  return static_cast<int>(held);
}

// Beyond one context. Short sequences need equally many pages of both caches, and long ones few of
// the windowed, which therefore gets at most half of the bytes.
void share_out_pages(const MemoryNeeds& needs, const OneContext& context, uint64_t more_bytes,
                     ModelPlan& plan) {
  // Where all layers have a window, the other pages are only numbers.
  constexpr uint64_t kMostEmptyPages = 1 << 18;
  const uint64_t slots = plan.running_slots;
  plan.window = needs.window;
  if (needs.window > 0) {
    const uint64_t pair_bytes =
        needs.page_bytes == 0
            ? needs.window_page_bytes
            : needs.window_page_bytes + std::max(needs.page_bytes, needs.window_page_bytes);
    // Half of them are for the windows of cached prefixes.
    const uint64_t useful = slots * std::min(context.pages, 2 * context.window_pages);
    const uint64_t least = context.window_pages + context.spare_pages;
    const uint64_t more = std::min({more_bytes / pair_bytes, useful - context.window_pages,
                                    less_or_zero(needs.max_window_pages, least)});
    plan.window_pages = static_cast<int>(least + more);
    plan.spare_window_pages = static_cast<int>(context.spare_pages);
    more_bytes -= more * needs.window_page_bytes;
  }
  const uint64_t more = needs.page_bytes == 0 ? kMostEmptyPages : more_bytes / needs.page_bytes;
  plan.cache_pages =
      static_cast<int>(std::min({context.pages + more, context.pages * slots, needs.max_pages}));
}

void plan_pages(const EngineOptions& options, const MemoryNeeds& needs, uint64_t budget_bytes,
                uint64_t other_bytes, ModelPlan& plan) {
  ModelReport& report = plan.report;
  budget_bytes = options.kv_cache_memory_bytes.value_or(budget_bytes);
  report.max_model_len = choose_context(options, needs, budget_bytes, plan);
  const OneContext context(report.max_model_len, needs, plan);
  if (context.pages > needs.max_pages) {
    throw_input_error("The GPU's buffers hold a KV cache of {} tokens. Lower --max-model-len.",
                      needs.max_pages * kPageTokens);
  }
  if (options.kv_cache_memory_bytes && budget_bytes < context.bytes) {
    throw_input_error(
        "--kv-cache-memory-bytes is {}, but a context of {} tokens needs {}. Raise it, or lower "
        "--max-model-len.",
        *options.kv_cache_memory_bytes, report.max_model_len, context.bytes);
  }
  if (options.gpu_memory_utilization && budget_bytes < context.bytes) {
    throw_input_error(
        "--gpu-memory-utilization is {} of {}, but the model and a context of {} tokens need {}. "
        "Raise it, or lower --max-model-len.",
        *options.gpu_memory_utilization, format_bytes(report.available_bytes), report.max_model_len,
        format_bytes(other_bytes + context.bytes));
  }
  share_out_pages(needs, context, less_or_zero(budget_bytes, context.bytes), plan);
  report.kv_bytes_per_token = (needs.page_bytes + needs.window_page_bytes) / kPageTokens;
  report.window_bytes_per_token = needs.window_page_bytes / kPageTokens;
  report.needed_bytes =
      other_bytes + std::max(context.bytes, promised_cache_bytes(options, needs, plan));
}

// The CPU reads these rows from their file, which dummy weights lack.
uint64_t dummy_table_bytes(const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  if (options.load_format != LoadFormat::kDummy || report.gpu) return 0;
  const Architecture& model = report.architecture;
  const bool keeps_head = !model.tie_word_embeddings && is_integer(report.weight_dtype);
  const uint64_t embedding = static_cast<uint64_t>(model.vocab_size) * model.hidden_size;
  return size_of(model.dtype) * ((keeps_head ? 2 : 1) * embedding + report.table_parameters);
}

}  // namespace

bool has_room_for(const MemoryNeeds& needs, const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  const uint64_t context_bytes = OneContext(report.max_model_len, needs, plan).bytes;
  const uint64_t cache_bytes = options.kv_cache_memory_bytes.value_or(context_bytes);
  const uint64_t bytes = needs.weight_bytes + needs.scratch_bytes + kOverheadBytes + cache_bytes +
                         needs.slot_bytes * (plan.running_slots + plan.snapshot_slots);
  return cache_bytes >= context_bytes &&
         bytes <= share_of(report.available_bytes,
                           kWeightShare * options.gpu_memory_utilization.value_or(1));
}

void plan_memory(const EngineOptions& options, const MemoryNeeds& needs, ModelPlan& plan) {
  ModelReport& report = plan.report;
  report.resident_experts = plan.numerics.resident_experts =
      choose_resident_experts(options, needs, report.quantization, report.available_bytes);
  report.weight_bytes =
      needs.weight_bytes_with(report.resident_experts.value_or(needs.movable_experts));
  report.state_bytes_per_sequence = needs.slot_bytes;

  const uint64_t fixed_bytes =
      report.weight_bytes + needs.scratch_bytes + kOverheadBytes + dummy_table_bytes(options, plan);
  const uint64_t budget_bytes = cache_budget_bytes(options, report, fixed_bytes);
  const uint64_t promised_bytes = promised_cache_bytes(options, needs, plan);
  const uint64_t state_bytes =
      plan_slots(options, needs, less_or_zero(budget_bytes, promised_bytes), plan);
  plan_pages(options, needs, less_or_zero(budget_bytes, state_bytes),
             fixed_bytes + needs.slot_bytes * (1 + plan.snapshot_slots), plan);
}

}  // namespace octavo
