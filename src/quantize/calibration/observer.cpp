#include "quantize/calibration/observer.h"

#include <array>
#include <utility>

#include "ops/forwarding_backend.h"
#include "quantize/calibration/watched_experts.h"

namespace octavo {
namespace {

struct WatchedLinear : LinearWeights {
  std::unique_ptr<LinearWeights> inner;
  // Empty for a gate.
  std::optional<InputRecorder> recorder;
};

class Observer final : public ForwardingBackend {
 public:
  Observer(std::unique_ptr<Backend> inner, Workers& workers, ObservedShares shares,
           LayerStatistics& statistics)
      : ForwardingBackend(std::move(inner)),
        workers_(workers),
        statistics_(statistics),
        tokens_{.shares = shares} {}

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    auto watched = std::make_unique<WatchedLinear>();
    watched->inner = inner().store_linear(spec);
    if (spec.role != LinearSpec::Role::kGate) {
      watched->recorder.emplace(workers_, spec, statistics_.inputs.emplace_back());
    }
    return watched;
  }

  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    heads_ = spec;
    const std::vector<float> zeros(spec.kv_heads * spec.head_dim);
    statistics_.attention = {zeros, zeros, zeros, zeros};
    return inner().store_attention(spec);
  }

  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    return std::make_unique<WatchedExperts>(inner(), workers_, spec, statistics_,
                                            tokens_.shares.is_thorough);
  }

  void begin_step(const Batch& batch) override {
    tokens_.first += tokens_.count;
    tokens_.count = batch.rows();
    tokens_.starts_sequence = batch.positions.front() == 0;
    inner().begin_step(batch);
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    const auto& watched = static_cast<const WatchedLinear&>(weights);
    inner().linear(in, *watched.inner, out, epilogue);
    if (!watched.recorder) return;
    const bool adds = epilogue != Epilogue::kStore;
    watched.recorder->record(in, tokens_.uses(workers_, adds ? &out : nullptr));
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    static_cast<const WatchedExperts&>(layer).run(in, scores, out, epilogue, tokens_);
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    inner().attention(batch, layer, angles, qkv, out);
    const std::vector<RowUse> uses = tokens_.uses(workers_, nullptr);
    std::vector<float> raw_maxima(heads_.kv_heads);
    workers_.pool.for_each(heads_.kv_heads, [&](int head, int /*thread*/) {
      raw_maxima[head] = observe_head(host(qkv), uses, head);
    });
    float& largest = statistics_.attention.key_maximum_before_norm;
    largest = std::max(largest, std::ranges::max(raw_maxima));
  }

 private:
  // Gives both values of each RoPE pair their sum.
  void join_pairs(std::span<float> head) const {
    const int pairs = heads_.rotary_dim / 2;
    for (int i = 0; i < pairs; ++i) head[i] = head[pairs + i] += head[i];
  }

  // Returns the largest magnitude of a key before its norm, if there is one.
  float observe_head(const cpu::HostActivations& qkv, std::span<const RowUse> uses, int kv_head) {
    AttentionStatistics& seen = statistics_.attention;
    const int size = heads_.head_dim;
    const int first = kv_head * size;
    const int group = heads_.heads / heads_.kv_heads;
    const std::vector<float> zeros(size);
    auto [room, query_energies, key_peaks, raw_maxima] = std::array{zeros, zeros, zeros, zeros};
    for (int row = 0; row < qkv.rows(); ++row) {
      const auto head = [&](int start) { return qkv.row(row).subspan(start, size); };
      // Energies count only relative to one another, so a share of the queries is enough.
      for (int index = kv_head * group; uses[row].gram && index < (kv_head + 1) * group; ++index) {
        const auto query =
            normalized(workers_, head(heads_.query_at(index)), heads_.query_norm, room);
        for (int i = 0; i < size; ++i) query_energies[i] += query[i] * query[i];
      }
      raise_maxima(normalized(workers_, head(heads_.value_at(kv_head)), heads_.value_norm, room),
                   &seen.value_maxima[first]);
      if (heads_.key_norm) raise_maxima(head(heads_.key_at(kv_head)), raw_maxima.data());
      const auto key = normalized(workers_, head(heads_.key_at(kv_head)), heads_.key_norm, room);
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
  LayerStatistics& statistics_;
  TokenChoice tokens_;
  AttentionSpec heads_;
};

}  // namespace

std::unique_ptr<Backend> make_observer(std::unique_ptr<Backend> inner, Workers& workers,
                                       ObservedShares shares, LayerStatistics& statistics) {
  return std::make_unique<Observer>(std::move(inner), workers, shares, statistics);
}

}  // namespace octavo
