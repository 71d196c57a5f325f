#include "backend/cpu/cpu_backend.h"

#include <algorithm>

#include "backend/cpu/attention.h"
#include "backend/cpu/delta_net.h"
#include "backend/cpu/experts.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/packer.h"
#include "backend/cpu/row_maps.h"
#include "backend/cpu/sampler.h"
#include "ops/rope_angles.h"

namespace octavo::cpu {
namespace {

const HostActivations& host(const Activations& activations) {
  return static_cast<const HostActivations&>(activations);
}

HostActivations& host(Activations& activations) {
  return static_cast<HostActivations&>(activations);
}

class CpuBackend : public Backend {
 public:
  CpuBackend(const Numerics& numerics, Isa isa, int threads,
             const std::filesystem::path& weights_folder)
      : numerics_(numerics),
        read_ahead_(threads),
        pool_(threads, [this](int thread) { return read_ahead_.go_on(thread); }),
        context_{.pool = pool_,
                 .int8 = int8_kernel(isa),
                 .vectors = vector_kernels(isa),
                 .multiply_int4 = int4_kernel(isa)},
        arena_(weights_folder) {}

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return std::make_unique<KeptEmbedding>(table);
  }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    auto packed = std::make_unique<PackedLinear>(spec, numerics_);
    packed->peak_columns = PeakColumns(spec, numerics_, pool_);
    packer_.load(spec, *packed, arena_);
    if (!spec.adapters.empty())
      packed->adapters = PackedAdapters(spec, numerics_.adapter_dtype(spec), adapter_arena_);
    linear_.reserve_for(*packed);
    packed->number = read_ahead_.add(packed->weights, packed->group_bytes(), packed->groups);
    return packed;
  }

  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    attention_.reserve_for(spec);
    return std::make_unique<KeptAttention>(numerics_.fitted_to_cache(spec));
  }

  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) override {
    row_maps_.reserve_width(spec.width);
    return std::make_unique<KeptRowMap>(spec);
  }

  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) override {
    row_maps_.reserve_width(spec.channels);
    return std::make_unique<KeptConvolution>(spec);
  }

  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    return std::make_unique<KeptRope>(spec);
  }

  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    delta_net_.reserve_for(spec.shape);
    return std::make_unique<PackedDeltaNet>(spec);
  }

  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    auto packed = std::make_unique<PackedExperts>(spec, numerics_, packer_, arena_);
    experts_.reserve_for(*packed);
    return packed;
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    linear_.reserve_rows(max_rows);
    attention_.reserve_rows(max_rows);
    experts_.reserve_rows(max_rows);
    sampler_.reserve(width);
    first_rows_.reserve(max_rows);
    row_adapters_.reserve(max_rows);
    return std::make_unique<HostActivations>(max_rows, width);
  }

  uint64_t page_bytes(const KvCacheShape& shape) const override {
    return KvCache::page_bytes(shape, numerics_.kv_cache);
  }

  void allocate_cache(const KvCacheShape& shape, int pages) override {
    (shape.window > 0 ? window_cache_ : cache_) = KvCache(shape, numerics_.kv_cache, pages);
  }

  uint64_t slot_bytes(const StateShape& shape) const override {
    return DeltaNetOp::slot_bytes(shape);
  }

  void allocate_state(const StateShape& shape, int slots) override {
    delta_net_.allocate(shape, slots);
  }

  void begin_step(const Batch& batch) override {
    batch.list_first_rows(first_rows_);
    batch.list_adapters(row_adapters_);
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    fill_rows(batch.rows(), out, [&](int row, std::span<float> values) {
      KeptEmbedding::of(table).read_row(batch.tokens[row], values);
    });
    KeptEmbedding::of(table).require_unchanged();
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    linear_.run(host(in), first_rows_, row_adapters_, static_cast<const PackedLinear&>(weights),
                host(out), epilogue);
  }

  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    fill_rows(batch.rows(), out, [&](int row, std::span<float> values) {
      fill_rope_angles(KeptRope::of(rope), batch.positions[row], batch.span_at(row).sequence_tokens,
                       values);
    });
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    const AttentionSpec& spec = KeptAttention::of(layer);
    const KvCache& cache = spec.window > 0 ? window_cache_ : cache_;
    attention_.store(batch, spec, host(angles), host(qkv), cache);
    attention_.attend(batch, spec, cache, key_choice_, host(out));
    if (spec.gated) attention_.apply_gates(spec, host(qkv), host(out));
  }

  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    delta_net_.run(batch, static_cast<const PackedDeltaNet&>(layer), host(qkvz), host(gates),
                   host(out));
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    experts_.run(host(in), first_rows_, host(scores), static_cast<const PackedExperts&>(layer),
                 host(out), epilogue);
  }

  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    fill_rows(static_cast<int>(rows.size()), out, [&](int row, std::span<float> values) {
      std::ranges::copy(host(in).row(rows[row]), values.begin());
    });
  }

  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    row_maps_.map(host(in), static_cast<const HostActivations*>(other), KeptRowMap::of(map),
                  host(out));
  }

  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    row_maps_.convolve(batch, KeptConvolution::of(layer), host(in), window_cache_, host(out));
  }

  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    key_choice_.choose(batch, *KeptAttention::of(layer).key_choice, host(in), cache_);
  }

  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    pool_.for_each(static_cast<int>(rows.size()), [&](int row, int thread) {
      const std::span<float> own = host(logits).row(rows[row].logits_row.value_or(row));
      results[row] = sampler_.sample(own, rows[row], thread);
    });
  }

  void write(std::span<const float> values, Activations& out) override {
    const size_t width = host(out).width();
    fill_rows(static_cast<int>(values.size() / width), out, [&](int row, std::span<float> to) {
      std::ranges::copy(values.subspan(row * width, width), to.begin());
    });
  }

  void read(const Activations& in, std::span<float> values) override {
    const size_t width = host(in).width();
    OCTAVO_CHECK(values.size() == host(in).rows() * width);
    for (int row = 0; row < host(in).rows(); ++row) {
      std::ranges::copy(host(in).row(row), &values[row * width]);
    }
  }

 private:
  template <class Fill>
  void fill_rows(int rows, Activations& out, const Fill& fill) {
    host(out).set_rows(rows);
    pool_.for_each(rows, [&](int row, int /*thread*/) { fill(row, host(out).row(row)); });
  }

  Numerics numerics_;
  ReadAhead read_ahead_;
  ThreadPool pool_;
  Context context_;
  WeightArena arena_;
  // Apart, so that the weights that every step reads follow one another.
  WeightArena adapter_arena_;
  KvCache cache_;
  KvCache window_cache_;
  std::vector<int32_t> first_rows_;
  std::vector<AdapterId> row_adapters_;
  Packer packer_{context_};
  LinearOp linear_{context_, &read_ahead_};
  AttentionOp attention_{context_};
  KeyChoice key_choice_{context_};
  RowMapOp row_maps_{context_};
  DeltaNetOp delta_net_{context_};
  ExpertsOp experts_{context_, packer_};
  Sampler sampler_{context_};
};

}  // namespace
}  // namespace octavo::cpu

namespace octavo {

std::unique_ptr<Backend> make_cpu_backend(const Numerics& numerics, Isa isa, int threads,
                                          const std::filesystem::path& weights_folder) {
  return std::make_unique<cpu::CpuBackend>(numerics, isa, threads, weights_folder);
}

}  // namespace octavo
