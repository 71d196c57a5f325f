#include "backend/gpu/gpu_backend.h"

#include <utility>
#include <vector>

#include "backend/gpu/attention.h"
#include "backend/gpu/delta_net.h"
#include "backend/gpu/experts.h"
#include "backend/gpu/linear.h"
#include "backend/gpu/row_maps.h"
#include "backend/gpu/sampler.h"
#include "backend/gpu/sizes.h"

namespace octavo::gpu {
namespace {

struct DeviceRope {
  Memory frequencies;
  RopeArgs args;
};

using StoredEmbedding = Kept<EmbeddingWeights, std::shared_ptr<const Matrix>>;
using StoredRope = Kept<RopeWeights, DeviceRope>;

const DeviceActivations& on_device(const Activations& activations) {
  return static_cast<const DeviceActivations&>(activations);
}

DeviceActivations& on_device(Activations& activations) {
  return static_cast<DeviceActivations&>(activations);
}

class RecordingBackend final : public GpuBackend {
 public:
  RecordingBackend(std::shared_ptr<Device> device, const Numerics& numerics, int threads)
      : numerics_(numerics),
        queue_(std::make_shared<Queue>(std::move(device))),
        packer_(*queue_, threads) {}

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) override {
    return std::make_unique<StoredEmbedding>(packer_.table(table));
  }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    OCTAVO_CHECK(spec.adapters.empty());
    return std::make_unique<DeviceLinear>(spec, numerics_, packer_, *queue_);
  }

  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    return std::make_unique<DeviceAttention>(spec, numerics_, *queue_);
  }

  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) override {
    return std::make_unique<DeviceRowMap>(spec, *queue_);
  }

  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) override {
    return std::make_unique<DeviceConvolution>(spec, *queue_);
  }

  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) override {
    std::vector<float> frequencies = spec.frequencies;
    frequencies.insert(frequencies.end(), spec.long_frequencies.begin(),
                       spec.long_frequencies.end());
    return std::make_unique<StoredRope>(
        DeviceRope{queue_->store(frequencies),
                   {static_cast<int>(spec.frequencies.size()), spec.gain, spec.long_after}});
  }

  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    return std::make_unique<DeviceDeltaNet>(spec, *queue_);
  }

  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    return std::make_unique<DeviceExperts>(spec, numerics_, packer_, *queue_);
  }

  std::unique_ptr<Activations> make_activations(int max_rows, int width) override {
    return std::make_unique<DeviceActivations>(*queue_, max_rows, width);
  }

  uint64_t page_bytes(const KvCacheShape& shape) const override {
    return gpu::page_bytes(shape, numerics_.kv_cache);
  }

  void allocate_cache(const KvCacheShape& shape, int pages) override {
    Cache& cache = shape.window > 0 ? window_cache_ : cache_;
    cache = {};
    cache = Cache(*queue_, shape, numerics_.kv_cache, pages);
  }

  uint64_t slot_bytes(const StateShape& shape) const override {
    return shape.layers * layer_slot_bytes(shape);
  }

  void allocate_state(const StateShape& shape, int slots) override {
    delta_net_.allocate(shape, slots);
  }

  void begin_step(const Batch& batch) override {
    batch.list_first_rows(first_rows_);
    context_.first_rows.set(first_rows_);
  }

  void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) override {
    on_device(out).set_rows(batch.rows());
    batch_.set(batch);
    for (const Matrix::Piece& piece : StoredEmbedding::of(table)->pieces) {
      queue_->launch(
          Kernel::kEmbed, {batch.rows()},
          {batch_.buffer(), piece.values.get(), sampler_.outcomes(), on_device(out).buffer()},
          TableArgs{piece.shape, on_device(out).width()});
    }
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    gpu::linear(context_, on_device(in), static_cast<const DeviceLinear&>(weights), on_device(out),
                epilogue);
  }

  void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) override {
    const DeviceRope& stored = StoredRope::of(rope);
    on_device(out).set_rows(batch.rows());
    batch_.set(batch);
    queue_->launch(Kernel::kRopeAngles, {batch.rows()},
                   {batch_.buffer(), stored.frequencies.get(), on_device(out).buffer()},
                   stored.args);
  }

  void attention(const Batch& batch, const AttentionWeights& layer, const Activations& angles,
                 const Activations& qkv, Activations& out) override {
    const auto& own = static_cast<const DeviceAttention&>(layer);
    attention_.run(batch, own, own.args.shape.window > 0 ? window_cache_ : cache_,
                   on_device(angles), on_device(qkv), on_device(out));
  }

  void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                 const Activations& gates, Activations& out) override {
    delta_net_.run(batch, static_cast<const DeviceDeltaNet&>(layer), on_device(qkvz),
                   on_device(gates), on_device(out));
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    run_experts(context_, on_device(in), on_device(scores),
                static_cast<const DeviceExperts&>(layer), on_device(out), epilogue);
  }

  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    on_device(out).set_rows(static_cast<int>(rows.size()));
    gathered_rows_.set(rows);
    queue_->launch(Kernel::kGatherRows, {on_device(out).rows()},
                   {gathered_rows_.buffer(), on_device(in).buffer(), on_device(out).buffer()},
                   WidthArgs{on_device(in).width()});
  }

  void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                Activations& out) override {
    static_cast<const DeviceRowMap&>(map).run(
        *queue_, on_device(in), static_cast<const DeviceActivations*>(other), on_device(out));
  }

  void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                Activations& out) override {
    batch_.set(batch);
    static_cast<const DeviceConvolution&>(layer).run(*queue_, batch_, window_cache_, on_device(in),
                                                     on_device(out));
  }

  void choose_keys(const Batch& batch, const AttentionWeights& layer,
                   const Activations& in) override {
    attention_.choose_keys(batch, static_cast<const DeviceAttention&>(layer), cache_,
                           on_device(in));
  }

  void sample(Activations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results) override {
    sampler_.sample(on_device(logits), rows, results);
  }

  bool runs_ahead() const override { return true; }

  void sample_and_run_ahead(Activations& logits, std::span<const SampleRow> rows,
                            std::span<SampleResult> results,
                            const std::function<void()>& next_step) override {
    sampler_.sample(on_device(logits), rows, results, next_step);
  }

  void write(std::span<const float> values, Activations& out) override {
    on_device(out).set_rows(static_cast<int>(values.size() / on_device(out).width()));
    queue_->upload(std::as_bytes(values), *on_device(out).buffer());
  }

  void read(const Activations& in, std::span<float> values) override {
    const size_t rows = on_device(in).rows();
    OCTAVO_CHECK(values.size() == rows * on_device(in).width());
    queue_->download(*on_device(in).buffer(), std::as_writable_bytes(values));
  }

  const Buffer& hand_over(Activations& activations, int rows) override {
    on_device(activations).set_rows(rows);
    queue_->submit();
    return *on_device(activations).buffer();
  }

 private:
  Numerics numerics_;
  // Each Memory holds on to it too, so handles may outlive the back end.
  std::shared_ptr<Queue> queue_;
  MatrixPacker packer_;
  Context context_{*queue_};
  DeviceBatch batch_{*queue_};
  std::vector<int32_t> first_rows_;
  StepInput gathered_rows_{*queue_};
  Cache cache_;
  Cache window_cache_;
  AttentionOp attention_{context_, batch_};
  DeltaNetOp delta_net_{context_, batch_};
  Sampler sampler_{context_};
};

}  // namespace
}  // namespace octavo::gpu

namespace octavo {

std::unique_ptr<GpuBackend> make_gpu_backend(std::shared_ptr<gpu::Device> device,
                                             const Numerics& numerics, int threads) {
  return std::make_unique<gpu::RecordingBackend>(std::move(device), numerics, threads);
}

}  // namespace octavo
