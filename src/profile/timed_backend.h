#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "ops/forwarding_backend.h"

namespace octavo {

// Passes every call on, and adds up the time of each operation.
class TimedBackend final : public ForwardingBackend {
 public:
  struct Total {
    std::string name;
    double seconds = 0;
  };

  // If `backend` only enqueues, each operation is waited for, and its time includes that round
  // trip.
  TimedBackend(std::unique_ptr<Backend> backend, bool only_enqueues)
      : ForwardingBackend(std::move(backend)) {
    if (!only_enqueues) return;
    marker_ = inner().make_activations(1, 1);
    inner().write(marker_value_, *marker_);
  }

  // In the order of their first calls.
  const std::vector<Total>& totals() const { return totals_; }
  void clear_totals() { totals_.clear(); }

  // A linear layer is named for the widths of its activations, which must be made here.
  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto made = ForwardingBackend::make_activations(max_rows, width);
    widths_[made.get()] = width;
    return made;
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    time("embed", [&] { ForwardingBackend::embed(batch, table, out); });
  }
  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    time(fmt::format("linear {} to {}", widths_.at(&in), widths_.at(&out)),
         [&] { ForwardingBackend::linear(in, weights, out, epilogue); });
  }
  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    time("rope_angles", [&] { ForwardingBackend::rope_angles(batch, rope, out); });
  }
  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    time("attention", [&] { ForwardingBackend::attention(batch, layer, angles, qkv, out); });
  }
  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    time("delta_net", [&] { ForwardingBackend::delta_net(batch, layer, qkvz, gates, out); });
  }
  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    time("experts", [&] { ForwardingBackend::experts(in, scores, layer, out, epilogue); });
  }
  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    time("gather_rows", [&] { ForwardingBackend::gather_rows(in, rows, out); });
  }
  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    time("map_rows", [&] { ForwardingBackend::map_rows(in, other, map, out); });
  }
  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    time("convolve", [&] { ForwardingBackend::convolve(batch, layer, in, out); });
  }
  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    time("choose_keys", [&] { ForwardingBackend::choose_keys(batch, layer, in); });
  }
  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    time("sample", [&] { ForwardingBackend::sample(logits, rows, results); });
  }

 private:
  template <class Operation>
  void time(const std::string& name, const Operation& operation) {
    const auto start = std::chrono::steady_clock::now();
    operation();
    if (marker_) inner().read(*marker_, marker_value_);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    const auto found = std::ranges::find(totals_, name, &Total::name);
    (found == totals_.end() ? totals_.emplace_back(Total{name}) : *found).seconds += taken.count();
  }

  // Reading it waits for all earlier work.
  std::unique_ptr<Activations> marker_;
  std::array<float, 1> marker_value_{};
  std::map<const Activations*, int> widths_;
  std::vector<Total> totals_;
};

}  // namespace octavo
