#include "backend/ref/ref_backend.h"

#include <algorithm>

#include "backend/ref/attention.h"
#include "backend/ref/delta_net.h"
#include "backend/ref/experts.h"
#include "backend/ref/linear.h"
#include "backend/ref/rows.h"
#include "backend/ref/sampler.h"
#include "ops/rope_angles.h"

namespace octavo::ref {
namespace {

struct RowList : Activations {
  int width = 0;
  std::vector<Row> rows;
};

const std::vector<Row>& rows_of(const Activations& activations) {
  return static_cast<const RowList&>(activations).rows;
}

// Replaces each row by what update(index, row) leaves in it.
template <class Update>
void update_rows(size_t count, Activations& out, const Update& update) {
  auto& list = static_cast<RowList&>(out);
  list.rows.resize(count, Row(list.width));
  for (size_t i = 0; i < count; ++i) update(static_cast<int>(i), list.rows[i]);
}

void finish_row(const Row& result, Epilogue epilogue, Row& row) {
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = epilogue == Epilogue::kAddResidual ? row[i] + result[i] : result[i];
  }
}

using KeptDeltaNet = Kept<DeltaNetWeights, DeltaNetSpec>;

class RefBackend : public Backend {
 public:
  explicit RefBackend(const Numerics& numerics)
      : numerics_(numerics), attention_(numerics.kv_cache) {}

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return std::make_unique<KeptEmbedding>(table);
  }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    ThreadPool pool(1);
    return std::make_unique<Linear>(spec, numerics_, PeakColumns(spec, numerics_, pool));
  }

  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    return std::make_unique<KeptAttention>(numerics_.fitted_to_cache(spec));
  }

  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) override {
    return std::make_unique<KeptRowMap>(spec);
  }

  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) override {
    return std::make_unique<KeptConvolution>(spec);
  }

  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    return std::make_unique<KeptRope>(spec);
  }

  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    return std::make_unique<KeptDeltaNet>(spec);
  }

  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    return std::make_unique<Experts>(spec, numerics_);
  }

  std::unique_ptr<Activations> make_activations(int /*max_rows*/, int width) override {
    auto list = std::make_unique<RowList>();
    list->width = width;
    return list;
  }

  uint64_t page_bytes(const KvCacheShape& shape) const override {
    return sizeof(float) * kPageTokens *
           (2 * shape.layers * shape.kv_heads * shape.head_dim + shape.row_floats);
  }

  void allocate_cache(const KvCacheShape& /*shape*/, int /*pages*/) override {
    attention_ = Attention(numerics_.kv_cache);
    row_cache_ = {};
  }

  uint64_t slot_bytes(const StateShape& shape) const override {
    const DeltaNetShape& layer = shape.layer;
    return sizeof(float) * shape.layers *
           (layer.value_heads * layer.key_dim * layer.value_dim + layer.taps * layer.qkvz_width());
  }

  void allocate_state(const StateShape& /*shape*/, int /*slots*/) override { delta_net_ = {}; }

  void begin_step(const Batch& batch) override {
    batch.list_first_rows(first_rows_);
    batch.list_adapters(row_adapters_);
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    update_rows(batch.rows(), out, [&](int i, Row& row) {
      KeptEmbedding::of(table).dequantize_row(batch.tokens[i], row);
    });
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    update_rows(rows_of(in).size(), out, [&](int i, Row& row) {
      finish_row(
          static_cast<const Linear&>(weights).apply(rows_of(in)[i], is_first(i), adapter_of(i)),
          epilogue, row);
    });
  }

  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    update_rows(batch.rows(), out, [&](int i, Row& row) {
      fill_rope_angles(KeptRope::of(rope), batch.positions[i], batch.span_at(i).sequence_tokens,
                       row);
    });
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    chosen_blocks_.resize(batch.rows());
    update_rows(batch.rows(), out, [&](int i, Row& row) {
      row = attention_.apply(batch, i, KeptAttention::of(layer), rows_of(angles)[i],
                             rows_of(qkv)[i], chosen_blocks_[i]);
    });
  }

  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    update_rows(batch.rows(), out, [&](int i, Row& row) {
      row =
          delta_net_.apply(batch, i, KeptDeltaNet::of(layer), rows_of(qkvz)[i], rows_of(gates)[i]);
    });
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    update_rows(rows_of(in).size(), out, [&](int i, Row& row) {
      finish_row(
          static_cast<const Experts&>(layer).apply(rows_of(in)[i], rows_of(scores)[i], is_first(i)),
          epilogue, row);
    });
  }

  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    update_rows(rows.size(), out, [&](int i, Row& row) { row = rows_of(in)[rows[i]]; });
  }

  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    update_rows(rows_of(in).size(), out, [&](int i, Row& row) {
      map_row(KeptRowMap::of(map), rows_of(in)[i], other != nullptr ? &rows_of(*other)[i] : nullptr,
              row);
    });
  }

  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    update_rows(batch.rows(), out, [&](int i, Row& row) {
      row_cache_.convolve(batch, i, KeptConvolution::of(layer), rows_of(in)[i], row);
    });
  }

  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    chosen_blocks_.resize(batch.rows());
    for (int i = 0; i < batch.rows(); ++i) {
      chosen_blocks_[i] =
          row_cache_.choose_blocks(batch, i, *KeptAttention::of(layer).key_choice, rows_of(in)[i]);
    }
  }

  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    for (int i = 0; i < std::ssize(rows); ++i) {
      results[i] = ref::sample(rows_of(logits)[rows[i].logits_row.value_or(i)], rows[i]);
    }
  }

  void write(std::span<const float> values, Activations& out) override {
    const size_t width = static_cast<RowList&>(out).width;
    update_rows(values.size() / width, out, [&](int i, Row& row) {
      std::ranges::copy(values.subspan(i * width, width), row.begin());
    });
  }

  void read(const Activations& in, std::span<float> values) override {
    auto next = values.begin();
    for (const Row& row : rows_of(in)) next = std::ranges::copy(row, next).out;
  }

 private:
  AdapterId adapter_of(size_t row) const {
    return row < row_adapters_.size() ? row_adapters_[row] : AdapterId::kNone;
  }
  bool is_first(int row) const { return std::ranges::binary_search(first_rows_, row); }

  Numerics numerics_;
  std::vector<int32_t> first_rows_;
  std::vector<AdapterId> row_adapters_;
  Attention attention_;
  RowCache row_cache_;
  // For each row.
  std::vector<std::vector<bool>> chosen_blocks_;
  DeltaNet delta_net_;
};

}  // namespace
}  // namespace octavo::ref

namespace octavo {

std::unique_ptr<Backend> make_ref_backend(const Numerics& numerics) {
  return std::make_unique<ref::RefBackend>(numerics);
}

}  // namespace octavo
