#include "loader/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/log.h"
#include "base/printable.h"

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
                                           uint64_t available_bytes) {
  if (needs.movable_experts == 0) {
    if (options.resident_experts) log_info("--resident-experts: this model has no experts.");
    return std::nullopt;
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

// What the flags ask of the KV cache. On the CPU its pages cost nothing until they are used, but a
// GPU must have room for all of them at once.
uint64_t promised_cache_bytes(const EngineOptions& options, uint64_t page_bytes,
                              const ModelReport& report) {
  if (!report.gpu) return 0;
  return options.kv_cache_memory_bytes.value_or(
      page_bytes * divide_up(options.max_model_len.value_or(0), kPageTokens));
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

int choose_context(const EngineOptions& options, const Architecture& architecture,
                   uint64_t cache_tokens) {
  const int supported = architecture.max_position_embeddings;
  if (options.max_model_len > supported) {
    throw_input_error("--max-model-len {} is more than the {} positions that {} allows. Lower it.",
                      *options.max_model_len, supported, architecture.path.string());
  }
  if (options.max_model_len) return *options.max_model_len;
  if (cache_tokens >= static_cast<uint64_t>(supported) || cache_tokens == 0) return supported;
  log_warning("The context is cut from {} to {} tokens, which is what the KV cache holds.",
              supported, cache_tokens);
  return static_cast<int>(cache_tokens);
}

void plan_pages(const EngineOptions& options, const MemoryNeeds& needs, uint64_t budget_bytes,
                uint64_t other_bytes, ModelPlan& plan) {
  ModelReport& report = plan.report;
  const uint64_t page_bytes = needs.page_bytes;
  const uint64_t budget_pages =
      std::min(options.kv_cache_memory_bytes.value_or(budget_bytes) / page_bytes, needs.max_pages);
  report.max_model_len = choose_context(options, report.architecture, budget_pages * kPageTokens);
  const uint64_t context_pages = divide_up(report.max_model_len, kPageTokens);
  if (context_pages > needs.max_pages) {
    throw_input_error("The GPU's buffers hold a KV cache of {} tokens. Lower --max-model-len.",
                      needs.max_pages * kPageTokens);
  }
  if (options.kv_cache_memory_bytes && budget_pages < context_pages) {
    throw_input_error(
        "--kv-cache-memory-bytes is {}, but a context of {} tokens needs {}. Raise it, or lower "
        "--max-model-len.",
        *options.kv_cache_memory_bytes, report.max_model_len, context_pages * page_bytes);
  }
  if (options.gpu_memory_utilization && budget_pages < context_pages) {
    throw_input_error(
        "--gpu-memory-utilization is {} of {}, but the model and a context of {} tokens need {}. "
        "Raise it, or lower --max-model-len.",
        *options.gpu_memory_utilization, format_bytes(report.available_bytes), report.max_model_len,
        format_bytes(other_bytes + context_pages * page_bytes));
  }
  const uint64_t useful_pages = context_pages * plan.running_slots;
  plan.cache_pages = static_cast<int>(std::clamp(budget_pages, context_pages, useful_pages));
  report.kv_bytes_per_token = page_bytes / kPageTokens;
  report.needed_bytes = other_bytes + std::max(context_pages * page_bytes,
                                               promised_cache_bytes(options, page_bytes, report));
}

}  // namespace

bool has_room_for(const MemoryNeeds& needs, const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  const uint64_t context_bytes = needs.page_bytes * divide_up(report.max_model_len, kPageTokens);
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
      choose_resident_experts(options, needs, report.available_bytes);
  report.weight_bytes =
      needs.weight_bytes_with(report.resident_experts.value_or(needs.movable_experts));
  report.state_bytes_per_sequence = needs.slot_bytes;

  const uint64_t fixed_bytes = report.weight_bytes + needs.scratch_bytes + kOverheadBytes;
  const uint64_t budget_bytes = cache_budget_bytes(options, report, fixed_bytes);
  const uint64_t promised_bytes = promised_cache_bytes(options, needs.page_bytes, report);
  const uint64_t state_bytes =
      plan_slots(options, needs, less_or_zero(budget_bytes, promised_bytes), plan);
  plan_pages(options, needs, less_or_zero(budget_bytes, state_bytes),
             fixed_bytes + needs.slot_bytes * (1 + plan.snapshot_slots), plan);
}

}  // namespace octavo
