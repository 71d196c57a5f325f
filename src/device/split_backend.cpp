#include "device/split_backend.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

namespace octavo {
namespace {

enum Side : size_t { kGpuSide, kCpuSide };

struct SplitRows : Activations {
  static const SplitRows& of(const Activations& rows) {
    return static_cast<const SplitRows&>(rows);
  }

  std::array<std::unique_ptr<Activations>, 2> copies;
  mutable std::array<bool, 2> is_current = {true, true};
  int rows = 0;
  size_t width = 0;
};

template <class Handle>
struct Placed : Handle {
  static const Placed& of(const Handle& handle) { return static_cast<const Placed&>(handle); }

  Side side = kGpuSide;
  std::unique_ptr<Handle> own;
};

class SplitBackend final : public Backend {
 public:
  SplitBackend(std::unique_ptr<Backend> gpu, std::unique_ptr<Backend> cpu, CpuShare share)
      : sides_{std::move(gpu), std::move(cpu)}, share_(share) {}

  void begin_layer(int from_end) override {
    layer_side_ = share_.has_layer(from_end) ? kCpuSide : kGpuSide;
    experts_side_ = share_.has_experts(from_end) ? kCpuSide : kGpuSide;
  }

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return sides_[kGpuSide]->store_embedding(table);
  }
  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    return place(layer_side_, &Backend::store_linear, spec);
  }
  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) override {
    return place(layer_side_, &Backend::store_row_map, spec);
  }
  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) override {
    return place(layer_side_, &Backend::store_convolution, spec);
  }
  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    return place(layer_side_, &Backend::store_rope, spec);
  }
  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    return place(experts_side_, &Backend::store_experts, spec);
  }

  // A layer that borrows keys and values attends where they are.
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    const bool windowed = spec.window > 0;
    const auto [known, is_new] = cache_places_.try_emplace(
        {windowed, spec.cache_layer}, layer_side_, cache_layers_[layer_side_][windowed]);
    if (is_new) ++cache_layers_[layer_side_][windowed];
    AttentionSpec own = spec;
    own.cache_layer = known->second.second;
    return place(known->second.first, &Backend::store_attention, own);
  }

  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    DeltaNetSpec own = spec;
    own.state_layer = state_layers_[layer_side_]++;
    return place(layer_side_, &Backend::store_delta_net, own);
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto rows = std::make_unique<SplitRows>();
    for (const Side side : {kGpuSide, kCpuSide})
      rows->copies[side] = sides_[side]->make_activations(max_rows, width);
    rows->width = width;
    passing_.reserve(rows->width * max_rows);
    return rows;
  }

  uint64_t page_bytes(const KvCacheShape& shape) const override {
    return sides_[kGpuSide]->page_bytes(shape);
  }
  uint64_t slot_bytes(const StateShape& shape) const override {
    return sides_[kGpuSide]->slot_bytes(shape);
  }

  void allocate_cache(const KvCacheShape& shape, int pages) override {
    for (const Side side : {kGpuSide, kCpuSide}) {
      KvCacheShape own = shape;
      own.layers = cache_layers_[side][shape.window > 0];
      sides_[side]->allocate_cache(own, pages);
    }
  }

  void allocate_state(const StateShape& shape, int slots) override {
    for (const Side side : {kGpuSide, kCpuSide})
      sides_[side]->allocate_state({state_layers_[side], shape.layer, shape.max_drafts}, slots);
  }

  void begin_step(const Batch& batch) override {
    for (const auto& side : sides_) side->begin_step(batch);
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    sides_[kGpuSide]->embed(batch, table, result(kGpuSide, out, batch.rows()));
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    const auto& layer = Placed<LinearWeights>::of(weights);
    const Activations& own_in = brought(layer.side, in);
    if (epilogue == Epilogue::kAddResidual) brought(layer.side, out);
    sides_[layer.side]->linear(own_in, *layer.own, result(layer.side, out, rows_of(in)), epilogue);
  }

  void rope_angles(const Batch& batch, const RopeWeights& weights, Activations& out) override {
    const auto& rope = Placed<RopeWeights>::of(weights);
    sides_[rope.side]->rope_angles(batch, *rope.own, result(rope.side, out, batch.rows()));
  }

  void choose_keys(const Batch& batch, const AttentionWeights& weights,
                   const Activations& in) override {
    const auto& layer = Placed<AttentionWeights>::of(weights);
    sides_[layer.side]->choose_keys(batch, *layer.own, brought(layer.side, in));
  }

  void attention(const Batch& batch, const AttentionWeights& weights, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    const auto& layer = Placed<AttentionWeights>::of(weights);
    sides_[layer.side]->attention(batch, *layer.own, brought(layer.side, angles),
                                  brought(layer.side, qkv), result(layer.side, out, batch.rows()));
  }

  void delta_net(const Batch& batch, const DeltaNetWeights& weights, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    const auto& layer = Placed<DeltaNetWeights>::of(weights);
    sides_[layer.side]->delta_net(batch, *layer.own, brought(layer.side, qkvz),
                                  brought(layer.side, gates),
                                  result(layer.side, out, batch.rows()));
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& weights,
               Activations& out, Epilogue epilogue) override {
    const auto& layer = Placed<ExpertsWeights>::of(weights);
    const Activations& own_in = brought(layer.side, in);
    if (epilogue == Epilogue::kAddResidual) brought(layer.side, out);
    sides_[layer.side]->experts(own_in, brought(layer.side, scores), *layer.own,
                                result(layer.side, out, rows_of(in)), epilogue);
  }

  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    const Activations& own_in = brought(kGpuSide, in);
    sides_[kGpuSide]->gather_rows(own_in, rows,
                                  result(kGpuSide, out, static_cast<int>(rows.size())));
  }

  // A map may write only some columns.
  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& weights,
                Activations& out) override {
    const auto& map = Placed<RowMapWeights>::of(weights);
    const Activations& own_in = brought(map.side, in);
    const Activations* own_other = other != nullptr ? &brought(map.side, *other) : nullptr;
    brought(map.side, out);
    sides_[map.side]->map_rows(own_in, own_other, *map.own, result(map.side, out, rows_of(in)));
  }

  void convolve(const Batch& batch, const ConvolutionWeights& weights, const Activations& in,
                Activations& out) override {
    const auto& layer = Placed<ConvolutionWeights>::of(weights);
    const Activations& own_in = brought(layer.side, in);
    brought(layer.side, out);
    sides_[layer.side]->convolve(batch, *layer.own, own_in, result(layer.side, out, rows_of(out)));
  }

  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    sides_[kGpuSide]->sample(brought(kGpuSide, logits), rows, results);
  }

  void write(std::span<const float> values, Activations& out) override {
    const auto rows = static_cast<int>(values.size() / SplitRows::of(out).width);
    sides_[kCpuSide]->write(values, result(kCpuSide, out, rows));
  }

  void read(const Activations& in, std::span<float> values) override {
    const Side side = SplitRows::of(in).is_current[kCpuSide] ? kCpuSide : kGpuSide;
    sides_[side]->read(*SplitRows::of(in).copies[side], values);
  }

 private:
  static int rows_of(const Activations& rows) { return SplitRows::of(rows).rows; }

  template <class Handle, class Spec>
  std::unique_ptr<Handle> place(Side side,
                                std::unique_ptr<Handle> (WeightStore::*store)(const Spec&),
                                const Spec& spec) {
    auto placed = std::make_unique<Placed<Handle>>();
    placed->side = side;
    placed->own = (*sides_[side].*store)(spec);
    return placed;
  }

  Activations& brought(Side side, const Activations& activations) {
    const SplitRows& rows = SplitRows::of(activations);
    if (!rows.is_current[side]) {
      passing_.resize(rows.width * rows.rows);
      read(rows, passing_);
      sides_[side]->write(passing_, *rows.copies[side]);
      rows.is_current[side] = true;
    }
    return *rows.copies[side];
  }

  static Activations& result(Side side, Activations& out, int row_count) {
    auto& rows = static_cast<SplitRows&>(out);
    rows.rows = row_count;
    rows.is_current = {side == kGpuSide, side == kCpuSide};
    return *rows.copies[side];
  }

  std::array<std::unique_ptr<Backend>, 2> sides_;
  CpuShare share_;
  Side layer_side_ = kGpuSide;
  Side experts_side_ = kGpuSide;
  // Each side numbers its own layers, in the whole cache and in the windowed one.
  std::array<std::array<int, 2>, 2> cache_layers_{};
  std::map<std::pair<bool, int>, std::pair<Side, int>> cache_places_;
  std::array<int, 2> state_layers_{};
  std::vector<float> passing_;
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(std::unique_ptr<Backend> gpu,
                                            std::unique_ptr<Backend> cpu, CpuShare share) {
  return std::make_unique<SplitBackend>(std::move(gpu), std::move(cpu), share);
}

}  // namespace octavo
