#include "quantize/observer.h"

#include <bit>
#include <utility>

#include "backend/cpu/context.h"
#include "base/random.h"
#include "ops/forwarding_backend.h"

namespace octavo {
namespace {

constexpr uint64_t kTokenChoiceSeed = 1;

const cpu::HostActivations& host(const Activations& activations) {
  return static_cast<const cpu::HostActivations&>(activations);
}

// Magnitudes are compared by their bits, so that a NaN wins.
void raise_maxima(std::span<const float> values, float* maxima) {
  for (size_t i = 0; i < values.size(); ++i) {
    maxima[i] = std::bit_cast<float>(
        std::max(std::bit_cast<int32_t>(maxima[i]), std::bit_cast<int32_t>(std::abs(values[i]))));
  }
}

struct WatchedLinear : LinearWeights {
  std::unique_ptr<LinearWeights> inner;
  InputStatistics* statistics = nullptr;
  std::optional<RmsNorm> norm;
  int outputs = 0;
  std::string origin;
};

class Observer final : public ForwardingBackend {
 public:
  Observer(std::unique_ptr<Backend> inner, Workers& workers, ObservedShares shares,
           LayerStatistics& statistics)
      : ForwardingBackend(std::move(inner)),
        workers_(workers),
        shares_(shares),
        statistics_(statistics) {}

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    auto watched = std::make_unique<WatchedLinear>();
    watched->inner = inner().store_linear(spec);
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
    return inner().store_attention(spec);
  }

  // Each step starts with this call.
  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    earlier_tokens_ += step_tokens_;
    step_tokens_ = batch.rows();
    inner().rope_angles(batch, rope, out);
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    const auto& watched = static_cast<const WatchedLinear&>(weights);
    inner().linear(in, *watched.inner, out, epilogue);
    add_maxima(watched, host(in));
    add_chosen_tokens(watched, host(in), epilogue == Epilogue::kAddResidual ? &host(out) : nullptr);
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    inner().attention(batch, layer, angles, qkv, out);
    std::vector<float> raw_maxima(heads_.kv_heads);
    workers_.pool.for_each(heads_.kv_heads, [&](int head, int /*thread*/) {
      raw_maxima[head] = observe_head(host(qkv), head);
    });
    float& largest = statistics_.attention.key_maximum_before_norm;
    largest = std::max(largest, std::ranges::max(raw_maxima));
  }

 private:
  // Returns `values`, or `room` with their norm in it.
  std::span<const float> normalized(std::span<const float> values,
                                    const std::optional<RmsNorm>& norm,
                                    std::span<float> room) const {
    if (!norm) return values;
    workers_.vectors.rms_norm(values, norm->gains.data(), norm->epsilon, room.data());
    return room;
  }

  // A maximum is the same in any order, so threads can split the tokens.
  void add_maxima(const WatchedLinear& watched, const cpu::HostActivations& in) {
    std::vector<float>& maxima = watched.statistics->maxima;
    FloatMatrix own = {.columns = in.width()};
    own.resize(2 * workers_.pool.threads());
    workers_.pool.for_each(in.rows(), [&](int row, int thread) {
      raise_maxima(normalized(in.row(row), watched.norm, own.row(2 * thread + 1)),
                   own.row(2 * thread).data());
    });
    for (int row = 0; row < own.rows(); row += 2) raise_maxima(own.row(row), maxima.data());
    if (workers_.vectors.all_finite(maxima)) return;
    throw_input_error("{}: the activations there overflow. The checkpoint may be damaged.",
                      watched.origin);
  }

  // Later layers normalise the residual stream, so an error that is added to it counts relative to
  // its size. Otherwise a few tokens with huge activations would decide everything.
  float importance(std::span<const float> residual) const {
    const float energy = workers_.vectors.dot(residual, residual.data());
    return std::isnormal(energy) ? 1 / std::sqrt(energy) : 0;
  }

  // `residual` is null unless the layer adds to the residual stream.
  void add_chosen_tokens(const WatchedLinear& watched, const cpu::HostActivations& in,
                         const cpu::HostActivations* residual) {
    InputStatistics& statistics = *watched.statistics;
    chosen_.columns = in.width();
    chosen_.resize(0);
    for (int row = 0; row < in.rows(); ++row) {
      const double draw = random_fraction(kTokenChoiceSeed, earlier_tokens_ + row);
      if (draw >= shares_.gram) continue;
      chosen_.resize(chosen_.rows() + 1);
      const std::span<float> kept = chosen_.row(chosen_.rows() - 1);
      const float factor = residual != nullptr ? importance(residual->row(row)) : 1;
      std::ranges::transform(normalized(in.row(row), watched.norm, kept), kept.begin(),
                             [=](float value) { return value * factor; });
      std::vector<float>& examples = statistics.examples.values;
      if (draw < shares_.examples) examples.insert(examples.end(), kept.begin(), kept.end());
    }
    statistics.add_products(workers_, chosen_);
  }

  // Gives both values of each RoPE pair their sum.
  void join_pairs(std::span<float> head) const {
    const int pairs = heads_.rotary_dim / 2;
    for (int i = 0; i < pairs; ++i) head[i] = head[pairs + i] += head[i];
  }

  // Returns the largest magnitude of a key before its norm, if there is one.
  float observe_head(const cpu::HostActivations& qkv, int kv_head) {
    AttentionStatistics& seen = statistics_.attention;
    const int size = heads_.head_dim;
    const int first = kv_head * size;
    const int group = heads_.heads / heads_.kv_heads;
    const std::vector<float> zeros(size);
    auto [room, query_energies, key_peaks, raw_maxima] = std::array{zeros, zeros, zeros, zeros};
    for (int row = 0; row < qkv.rows(); ++row) {
      const auto head = [&](int index) { return qkv.row(row).subspan(index * size, size); };
      for (int member = 0; member < group; ++member) {
        const auto query = normalized(head(kv_head * group + member), heads_.query_norm, room);
        for (int i = 0; i < size; ++i) query_energies[i] += query[i] * query[i];
      }
      raise_maxima(head(heads_.heads + heads_.kv_heads + kv_head), &seen.value_maxima[first]);
      if (heads_.key_norm) raise_maxima(head(heads_.heads + kv_head), raw_maxima.data());
      const auto key = normalized(head(heads_.heads + kv_head), heads_.key_norm, room);
      for (int i = 0; i < size; ++i) room[i] = key[i] * key[i];
      join_pairs(room);
      for (int i = 0; i < size; ++i) seen.key_energies[first + i] += room[i];
      raise_maxima(room, key_peaks.data());
    }
    join_pairs(query_energies);
    for (int i = 0; i < size; ++i) {
      seen.query_energies[first + i] += query_energies[i];
      seen.key_maxima[first + i] = std::max(seen.key_maxima[first + i], std::sqrt(key_peaks[i]));
    }
    return std::ranges::max(raw_maxima);
  }

  Workers& workers_;
  ObservedShares shares_;
  LayerStatistics& statistics_;
  AttentionSpec heads_;
  size_t stored_sites_ = 0;

  uint64_t earlier_tokens_ = 0;
  int step_tokens_ = 0;
  FloatMatrix chosen_;
};

}  // namespace

std::unique_ptr<Backend> make_observer(std::unique_ptr<Backend> inner, Workers& workers,
                                       ObservedShares shares, LayerStatistics& statistics) {
  return std::make_unique<Observer>(std::move(inner), workers, shares, statistics);
}

}  // namespace octavo
