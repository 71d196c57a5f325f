#pragma once

#include <utility>

#include "ops/backend.h"

namespace octavo {

// Passes every call on. A decorator overrides the few that it cares about.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  void begin_layer(int from_end) override { inner_->begin_layer(from_end); }
  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return inner_->store_embedding(table);
  }
  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    return inner_->store_linear(spec);
  }
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    return inner_->store_attention(spec);
  }
  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) override {
    return inner_->store_row_map(spec);
  }
  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) override {
    return inner_->store_convolution(spec);
  }
  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    return inner_->store_rope(spec);
  }
  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    return inner_->store_delta_net(spec);
  }
  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    return inner_->store_experts(spec);
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    return inner_->make_activations(max_rows, width);
  }
  uint64_t page_bytes(const KvCacheShape& shape) const override {
    return inner_->page_bytes(shape);
  }
  void allocate_cache(const KvCacheShape& shape, int pages) override {
    inner_->allocate_cache(shape, pages);
  }
  uint64_t slot_bytes(const StateShape& shape) const override { return inner_->slot_bytes(shape); }
  void allocate_state(const StateShape& shape, int slots) override {
    inner_->allocate_state(shape, slots);
  }

  void begin_step(const Batch& batch) override { inner_->begin_step(batch); }
  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    inner_->embed(batch, table, out);
  }
  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    inner_->linear(in, weights, out, epilogue);
  }
  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    inner_->rope_angles(batch, rope, out);
  }
  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    inner_->attention(batch, layer, angles, qkv, out);
  }
  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    inner_->delta_net(batch, layer, qkvz, gates, out);
  }
  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    inner_->experts(in, scores, layer, out, epilogue);
  }
  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    inner_->gather_rows(in, rows, out);
  }
  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    inner_->map_rows(in, other, map, out);
  }
  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    inner_->convolve(batch, layer, in, out);
  }
  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    inner_->choose_keys(batch, layer, in);
  }
  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    inner_->sample(logits, rows, results);
  }
  void write(std::span<const float> values, Activations& out) override {
    inner_->write(values, out);
  }
  void read(const Activations& in, std::span<float> values) override { inner_->read(in, values); }

 protected:
  Backend& inner() const { return *inner_; }

 private:
  std::unique_ptr<Backend> inner_;
};

}  // namespace octavo
