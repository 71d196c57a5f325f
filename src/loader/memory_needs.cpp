#include "loader/memory_needs.h"

#include <algorithm>

#include "backend/gpu/sizes.h"
#include "base/printable.h"
#include "device/gpu.h"
#include "loader/dry_run.h"
#include "model/model.h"
#include "ranks/rank_backend.h"

namespace octavo {
namespace {

// A GPU pads its matrices, and holds the tables that the CPU reads from their file.
class GpuSizeCounter final : public SizeCounter {
 public:
  GpuSizeCounter(const Numerics& numerics, bool head_is_embedding, CpuShare share)
      : SizeCounter(numerics),
        head_is_embedding_(head_is_embedding),
        share_(share),
        on_cpu_(numerics) {}

  uint64_t cpu_share_bytes() const { return on_cpu_.size_bytes(); }
  KvCacheShape own_part(KvCacheShape cache) const {
    cache.layers -= cache.window > 0 ? cpu_window_layers_ : cpu_cache_layers_;
    return cache;
  }
  StateShape own_part(StateShape state) const {
    state.layers -= cpu_state_layers_;
    return state;
  }
  void begin_layer(int from_end) override { from_end_ = from_end; }

  uint64_t table_bytes() const { return table_bytes_; }
  const gpu::ScratchShape& scratch_shape() const { return scratch_; }
  int widest_output() const { return widest_output_; }

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    add_table(table);
    return nullptr;
  }
  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    if (share_.has_layer(from_end_)) return on_cpu_.store_linear(spec);
    raise(scratch_.widest_input, spec.inputs());
    if (spec.role != LinearSpec::Role::kHead) raise(widest_output_, spec.outputs());
    if (numerics().rescores(spec) && !head_is_embedding_) add_table(spec.parts.front());
    return SizeCounter::store_linear(spec);
  }
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    if (share_.has_layer(from_end_) && spec.stores())
      ++(spec.window > 0 ? cpu_window_layers_ : cpu_cache_layers_);
    raise(scratch_.heads, spec.heads);
    raise(scratch_.head_dim, spec.head_dim);
    return nullptr;
  }
  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    if (share_.has_layer(from_end_)) ++cpu_state_layers_;
    raise(scratch_.delta_qkvz_width, spec.shape.qkvz_width());
    return nullptr;
  }
  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    if (share_.has_experts(from_end_)) return on_cpu_.store_experts(spec);
    raise(scratch_.experts_per_token, spec.chosen + (spec.shared ? 1 : 0));
    const LinearSpec& down = spec.routed.front().down;
    raise(scratch_.widest_expert_input,
          std::max({down.rows(), down.inputs(), spec.shared ? spec.shared->down.inputs() : 0}));
    return SizeCounter::store_experts(spec);
  }

 private:
  static void raise(int& largest, int size) { largest = std::max(largest, size); }

  uint64_t matrix_bytes(int rows, int columns, DType dtype) const override {
    return gpu::matrix_bytes(rows, columns, dtype);
  }
  void add_table(const QuantizedTensor& table) {
    table_bytes_ += matrix_bytes(table.rows, table.columns, gpu::table_dtype(table));
  }

  bool head_is_embedding_;
  CpuShare share_;
  SizeCounter on_cpu_;
  int from_end_ = 0;
  int cpu_cache_layers_ = 0;
  int cpu_window_layers_ = 0;
  int cpu_state_layers_ = 0;
  uint64_t table_bytes_ = 0;
  gpu::ScratchShape scratch_;
  int widest_output_ = 0;
};

Model build_without_values(const ModelPlan& plan, int ranks, SizeCounter& sizes) {
  ShapeReader shapes(plan.report.architecture, plan.report.quantization);
  return {plan.report.architecture,         shapes,       sizes, Shard{ranks - 1, ranks},
          plan.speculation.uses_draft_head, plan.adapters};
}

MemoryNeeds needs_on_host(const ModelPlan& plan, int ranks) {
  SizeCounter sizes(plan.numerics);
  const Model model = build_without_values(plan, ranks, sizes);
  const auto backend = plan.processor.make_backend(plan.numerics, 1);
  return {.weight_bytes = sizes.size_bytes(),
          .bytes_per_expert = sizes.bytes_per_expert(),
          .movable_experts = sizes.experts_per_layer(),
          .scratch_bytes = model.scratch_bytes(plan.max_step_tokens),
          .page_bytes = backend->page_bytes(model.kv_cache_shape()),
          .window = model.window_cache_shape().window,
          .window_page_bytes = backend->page_bytes(model.window_cache_shape()),
          .slot_bytes = backend->slot_bytes(plan.state_shape(model))};
}

std::string find_passed_limit(const gpu::ScratchShape& scratch, int widest_output,
                              const StateShape& state, const gpu::DeviceInfo& device) {
  if (state.layer.key_dim > gpu::kLargestDeltaKey) {
    return fmt::format("A GPU runs a linear_key_head_dim of at most {}.", gpu::kLargestDeltaKey);
  }
  const uint64_t buffer_bytes = std::max<uint64_t>(
      gpu::scratch_bytes(scratch), sizeof(float) * scratch.max_tokens * widest_output);
  if (buffer_bytes <= device.max_buffer_bytes) return "";
  return fmt::format("A step may need a buffer of {}, and the largest is {}.",
                     format_bytes(buffer_bytes), format_bytes(device.max_buffer_bytes));
}

MemoryNeeds needs_on_gpu(const ModelPlan& plan, int ranks) {
  const Architecture& architecture = plan.report.architecture;
  GpuSizeCounter sizes(plan.numerics, architecture.tie_word_embeddings && ranks == 1,
                       plan.report.cpu_share);
  const Model model = build_without_values(plan, ranks, sizes);
  gpu::ScratchShape scratch = sizes.scratch_shape();
  scratch.max_tokens = plan.max_step_tokens;
  scratch.logit_rows = kMaxLogitRows;
  scratch.vocab_size = architecture.vocab_size;

  const gpu::DeviceInfo& device = plan.processor.gpu()->info();
  const DType dtype = plan.numerics.kv_cache;
  MemoryNeeds needs = {
      .weight_bytes = sizes.size_bytes() + sizes.table_bytes(),
      .cpu_share_bytes = sizes.cpu_share_bytes(),
      .scratch_bytes = model.scratch_bytes(plan.max_step_tokens) + gpu::scratch_bytes(scratch),
      .page_bytes = gpu::page_bytes(sizes.own_part(model.kv_cache_shape()), dtype),
      .window = model.window_cache_shape().window,
      .window_page_bytes = gpu::page_bytes(sizes.own_part(model.window_cache_shape()), dtype)};
  const auto most_items = [&](uint64_t item_bytes) {
    return std::min<uint64_t>(gpu::max_pool_items(device, item_bytes), INT_MAX);
  };
  const auto most_pages = [&](const KvCacheShape& cache) {
    return most_items(std::max(gpu::layer_page_bytes(cache, dtype), gpu::row_page_bytes(cache)));
  };
  needs.max_pages = most_pages(model.kv_cache_shape());
  needs.max_window_pages = most_pages(model.window_cache_shape());
  const StateShape state = plan.state_shape(model);
  needs.passed_limit = find_passed_limit(scratch, sizes.widest_output(), state, device);
  if (state.layers > 0) {
    needs.slot_bytes = gpu::layer_slot_bytes(state) * sizes.own_part(state).layers;
    needs.max_slots = most_items(gpu::layer_slot_bytes(state));
  }
  return needs;
}

}  // namespace

MemoryNeeds measure_needs(const ModelPlan& plan, int ranks) {
  MemoryNeeds needs = plan.report.gpu ? needs_on_gpu(plan, ranks) : needs_on_host(plan, ranks);
  if (ranks > 1)
    needs.scratch_bytes += rank_backend_bytes(plan.report.architecture, plan.max_step_tokens);
  return needs;
}

}  // namespace octavo
