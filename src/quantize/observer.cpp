#include "quantize/observer.h"

#include <utility>

#include "base/random.h"

namespace octavo {
namespace {

constexpr uint64_t kTokenChoiceSeed = 1;

struct WatchedLinear : LinearWeights {
  std::unique_ptr<LinearWeights> inner;
  InputStatistics* statistics = nullptr;
  std::optional<RmsNorm> norm;
  int outputs = 0;
  std::string origin;
};

class Observer final : public Backend {
 public:
  Observer(std::unique_ptr<Backend> inner, Workers& workers, ObservedShares shares,
           LayerStatistics& statistics)
      : inner_(std::move(inner)), workers_(workers), shares_(shares), statistics_(statistics) {}

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    auto watched = std::make_unique<WatchedLinear>();
    watched->inner = inner_->store_linear(spec);
    watched->statistics = &statistics_.inputs.at(stored_sites_++);
    *watched->statistics = InputStatistics(spec.inputs());
    watched->norm = spec.input_norm;
    watched->outputs = spec.outputs();
    watched->origin = spec.parts.front().origin;
    return watched;
  }

  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    heads_ = spec;
    const std::vector<float> zeros(spec.kv_heads * spec.head_dim);
    statistics_.attention = {zeros, zeros, zeros, zeros};
    return inner_->store_attention(spec);
  }

  // Each step starts with this call.
  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    earlier_tokens_ += step_tokens_;
    step_tokens_ = batch.rows();
    inner_->rope_angles(batch, rope, out);
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    const auto& watched = static_cast<const WatchedLinear&>(weights);
    inner_->linear(in, *watched.inner, out, epilogue);
    fetch(in, watched.statistics->examples.columns, inputs_);
    const bool adds = epilogue == Epilogue::kAddResidual;
    if (adds) fetch(out, watched.outputs, outputs_);
    if (!workers_.vectors.all_finite((adds ? outputs_ : inputs_).values)) {
      throw_input_error("{}: the activations there overflow. The checkpoint may be damaged.",
                        watched.origin);
    }
    workers_.pool.for_each(
        step_tokens_, [&](int row, int /*thread*/) { normalize(inputs_.row(row), watched.norm); });
    watched.statistics->add_maxima(workers_, inputs_);
    add_chosen_tokens(*watched.statistics, adds);
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    inner_->attention(batch, layer, angles, qkv, out);
    fetch(qkv, (heads_.heads + 2 * heads_.kv_heads) * heads_.head_dim, inputs_);
    std::vector<float> raw_maxima(heads_.kv_heads);
    workers_.pool.for_each(
        heads_.kv_heads, [&](int head, int /*thread*/) { raw_maxima[head] = observe_head(head); });
    float& largest = statistics_.attention.key_maximum_before_norm;
    largest = std::max(largest, std::ranges::max(raw_maxima));
  }

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return inner_->store_embedding(table);
  }
  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    return inner_->store_rope(spec);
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
  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    inner_->embed(batch, table, out);
  }
  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    inner_->gather_rows(in, rows, out);
  }
  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    inner_->sample(logits, rows, results);
  }
  void write(std::span<const float> values, Activations& out) override {
    inner_->write(values, out);
  }
  void read(const Activations& in, std::span<float> values) override { inner_->read(in, values); }

 private:
  void fetch(const Activations& from, int width, FloatMatrix& to) {
    to.columns = width;
    to.resize(step_tokens_);
    inner_->read(from, to.values);
  }

  void normalize(std::span<float> values, const std::optional<RmsNorm>& norm) const {
    if (norm) workers_.vectors.rms_norm(values, norm->gains.data(), norm->epsilon, values.data());
  }

  // Later layers normalise the residual stream, so an error that is added to it counts relative to
  // its size. Otherwise a few tokens with huge activations would decide everything.
  float importance(int row) const {
    const std::span<const float> residual = outputs_.row(row);
    const float energy = workers_.vectors.dot(residual, residual.data());
    return std::isnormal(energy) ? 1 / std::sqrt(energy) : 0;
  }

  void add_chosen_tokens(InputStatistics& statistics, bool adds_to_residual) {
    int chosen = 0;
    for (int row = 0; row < step_tokens_; ++row) {
      const double draw = random_fraction(kTokenChoiceSeed, earlier_tokens_ + row);
      if (draw >= shares_.gram) continue;
      const std::span<float> kept = inputs_.row(chosen++);
      std::ranges::transform(inputs_.row(row), kept.begin(),
                             [factor = adds_to_residual ? importance(row) : 1](float value) {
                               return value * factor;
                             });
      std::vector<float>& examples = statistics.examples.values;
      if (draw < shares_.examples) examples.insert(examples.end(), kept.begin(), kept.end());
    }
    inputs_.resize(chosen);
    statistics.add_products(workers_, inputs_);
  }

  // Replaces each value by the squared length of its RoPE pair.
  void square_pairs(std::span<float> head) const {
    for (float& value : head) value *= value;
    const int pairs = heads_.rotary_dim / 2;
    for (int i = 0; i < pairs; ++i) head[i] = head[pairs + i] += head[i];
  }

  // Returns the largest magnitude of a key before its norm, if there is one.
  float observe_head(int kv_head) {
    AttentionStatistics& seen = statistics_.attention;
    const int size = heads_.head_dim;
    const int first = kv_head * size;
    const int group = heads_.heads / heads_.kv_heads;
    float raw_maximum = 0;
    for (int row = 0; row < step_tokens_; ++row) {
      const auto head = [&](int index) { return inputs_.row(row).subspan(index * size, size); };
      for (int member = 0; member < group; ++member) {
        const std::span<float> query = head(kv_head * group + member);
        normalize(query, heads_.query_norm);
        square_pairs(query);
        for (int i = 0; i < size; ++i) seen.query_energies[first + i] += query[i];
      }
      const std::span<float> key = head(heads_.heads + kv_head);
      const std::span<float> value = head(heads_.heads + heads_.kv_heads + kv_head);
      if (heads_.key_norm) {
        for (const float raw : key) raw_maximum = std::max(raw_maximum, std::abs(raw));
      }
      normalize(key, heads_.key_norm);
      square_pairs(key);
      for (int i = 0; i < size; ++i) {
        seen.key_energies[first + i] += key[i];
        seen.key_maxima[first + i] = std::max(seen.key_maxima[first + i], std::sqrt(key[i]));
        seen.value_maxima[first + i] = std::max(seen.value_maxima[first + i], std::abs(value[i]));
      }
    }
    return raw_maximum;
  }

  std::unique_ptr<Backend> inner_;
  Workers& workers_;
  ObservedShares shares_;
  LayerStatistics& statistics_;
  AttentionSpec heads_;
  size_t stored_sites_ = 0;

  uint64_t earlier_tokens_ = 0;
  int step_tokens_ = 0;
  FloatMatrix inputs_;
  FloatMatrix outputs_;
};

}  // namespace

std::unique_ptr<Backend> make_observer(std::unique_ptr<Backend> inner, Workers& workers,
                                       ObservedShares shares, LayerStatistics& statistics) {
  return std::make_unique<Observer>(std::move(inner), workers, shares, statistics);
}

}  // namespace octavo
