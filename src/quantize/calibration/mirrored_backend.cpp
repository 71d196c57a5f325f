#include "quantize/calibration/mirrored_backend.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/context.h"
#include "ops/forwarding_backend.h"

namespace octavo {
namespace {

struct Mirror final : cpu::HostActivations {
  using HostActivations::HostActivations;
  std::unique_ptr<Activations> original;
};

const Mirror& mirror(const Activations& activations) {
  return static_cast<const Mirror&>(activations);
}

Activations& original(const Activations& activations) { return *mirror(activations).original; }

class MirroredBackend final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    auto made = std::make_unique<Mirror>(max_rows, width);
    made->original = inner().make_activations(max_rows, width);
    return made;
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    inner().embed(batch, table, original(out));
    copy_back(batch.rows(), out);
  }
  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    inner().linear(original(in), weights, original(out), epilogue);
    copy_back(mirror(in).rows(), out);
  }
  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    inner().rope_angles(batch, rope, original(out));
    copy_back(batch.rows(), out);
  }
  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    inner().attention(batch, layer, original(angles), original(qkv), original(out));
    copy_back(batch.rows(), out);
  }
  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    inner().delta_net(batch, layer, original(qkvz), original(gates), original(out));
    copy_back(batch.rows(), out);
  }
  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    inner().experts(original(in), original(scores), layer, original(out), epilogue);
    copy_back(mirror(in).rows(), out);
  }
  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    inner().gather_rows(original(in), rows, original(out));
    copy_back(rows.size(), out);
  }
  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    inner().map_rows(original(in), other != nullptr ? &original(*other) : nullptr, map,
                     original(out));
    copy_back(mirror(in).rows(), out);
  }
  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    inner().convolve(batch, layer, original(in), original(out));
    copy_back(batch.rows(), out);
  }
  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    inner().choose_keys(batch, layer, original(in));
  }
  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    inner().sample(original(logits), rows, results);
    copy_back(mirror(logits).rows(), logits);
  }
  void write(std::span<const float> values, Activations& out) override {
    inner().write(values, original(out));
    keep(values, out);
  }
  void read(const Activations& in, std::span<float> values) override {
    inner().read(original(in), values);
  }

 private:
  static void keep(std::span<const float> values, Activations& out) {
    auto& copy = static_cast<Mirror&>(out);
    const size_t width = copy.width();
    copy.set_rows(static_cast<int>(values.size() / width));
    for (int row = 0; row < copy.rows(); ++row) {
      std::ranges::copy(values.subspan(row * width, width), copy.data(row));
    }
  }

  void copy_back(size_t rows, Activations& out) {
    staging_.resize(rows * mirror(out).width());
    inner().read(original(out), staging_);
    keep(staging_, out);
  }

  std::vector<float> staging_;
};

}  // namespace

std::unique_ptr<Backend> make_mirrored_backend(std::unique_ptr<Backend> inner) {
  return std::make_unique<MirroredBackend>(std::move(inner));
}

}  // namespace octavo
