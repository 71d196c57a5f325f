// The memory plan's figures against what the back end allocates. No kernel needs to run for that.
#include "backend/gpu/sizes.h"

#include "backend/conformance.h"
#include "backend/gpu/gpu_backend.h"

namespace octavo {
namespace {

constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere, .kv_cache = DType::kInt8};

// It only counts the bytes of its live buffers.
class CountingDevice : public gpu::Device {
 public:
  const gpu::DeviceInfo& info() const override { return info_; }
  std::unique_ptr<gpu::Buffer> allocate(size_t size_bytes) override {
    return std::make_unique<Counted>(live_bytes, size_bytes);
  }
  void upload(std::span<const std::byte>, const gpu::Buffer&, size_t) override {}
  void submit(std::span<const gpu::Launch>) override {}
  void download(const gpu::Buffer&, std::span<std::byte>) override {}

  uint64_t live_bytes = 0;

 private:
  struct Counted : gpu::Buffer {
    Counted(uint64_t& counter, size_t size) : total(counter), own(size) { total += own; }
    ~Counted() override { total -= own; }

    uint64_t& total;
    size_t own;
  };

  gpu::DeviceInfo info_ = {.max_buffer_bytes = uint64_t{4} << 30};
};

class GpuSizes : public testing::Test {
 protected:
  // The bound is worth little unless it is also close.
  template <class Step>
  void expect_scratch(const gpu::ScratchShape& shape, const Step& step) {
    const uint64_t before = device_->live_bytes;
    step();
    EXPECT_LE(device_->live_bytes - before, gpu::scratch_bytes(shape));
    EXPECT_GT(device_->live_bytes - before, gpu::scratch_bytes(shape) / 2);
  }

  std::unique_ptr<Activations> rows_of(int max_rows, int width) {
    auto rows = backend_->make_activations(max_rows, width);
    backend_->hand_over(*rows, gpu::kFewRows + 1);
    return rows;
  }

  std::shared_ptr<CountingDevice> device_ = std::make_shared<CountingDevice>();
  std::unique_ptr<GpuBackend> backend_ = make_gpu_backend(device_, kInt8, 1);
};

TEST_F(GpuSizes, OfWeightsAndPoolsAreExactAndATiedHeadSharesItsTable) {
  const StateShape state = {.layers = 2, .layer = {1, 2, 12, 21, 4}, .max_drafts = 3};
  const uint64_t before = device_->live_bytes;
  const QuantizedTensor table = random_matrix(300, 40, 1);
  const auto embedding = backend_->store_embedding(table);
  const auto head = backend_->store_linear({.parts = {table}, .role = LinearSpec::Role::kHead});
  backend_->allocate_cache({3, 2, 20}, 5);
  backend_->allocate_state(state, 7);
  EXPECT_EQ(device_->live_bytes - before, gpu::matrix_bytes(300, 40, gpu::table_dtype(table)) +
                                              gpu::matrix_bytes(300, 40, DType::kInt8) +
                                              5 * backend_->page_bytes({3, 2, 20}) +
                                              7 * backend_->slot_bytes(state));
}

TEST_F(GpuSizes, BoundAProductsScratch) {
  const auto weights = backend_->store_linear({.parts = {random_matrix(2, 5000, 1)}});
  const auto in = rows_of(4096, 5000);
  const auto out = rows_of(4096, 2);
  expect_scratch({.max_tokens = 4096, .widest_input = 5000},
                 [&] { backend_->linear(*in, *weights, *out, Epilogue::kStore); });
}

TEST_F(GpuSizes, BoundAttentionsScratchAtAnyLength) {
  const AttentionSpec spec = {.heads = 32, .kv_heads = 4, .head_dim = 128};
  const auto layer = backend_->store_attention(spec);
  backend_->allocate_cache({1, 4, 128}, 1);
  const auto angles = rows_of(2048, 2);
  const auto qkv = rows_of(2048, spec.qkv_width());
  const auto out = rows_of(2048, 32 * 128);
  Batch batch;
  for (int sequence = 0; sequence < 64; ++sequence) {
    batch.add_span(std::vector{1}, 30'000, std::vector<PageId>(1000), SlotId{});
  }
  expect_scratch({.max_tokens = 2048, .heads = 32, .head_dim = 128},
                 [&] { backend_->attention(batch, *layer, *angles, *qkv, *out); });
}

TEST_F(GpuSizes, BoundTheExpertsScratch) {
  const ExpertSpec expert = {
      .gate_up = {.parts = {random_matrix(2, 2048, 1), random_matrix(2, 2048, 2)},
                  .gate = Activation::kSilu},
      .down = {.parts = {random_matrix(2048, 2, 3)}}};
  const auto layer = backend_->store_experts({.input_norm = RmsNorm{Values(2048, 1), 1e-6F},
                                              .routed_count = 8,
                                              .chosen = 8,
                                              .routed = std::vector(8, expert),
                                              .shared = expert});
  const auto hidden = rows_of(4096, 2048);
  const auto scores = rows_of(4096, 9);
  expect_scratch({.max_tokens = 4096, .experts_per_token = 9, .widest_expert_input = 2048},
                 [&] { backend_->experts(*hidden, *scores, *layer, *hidden, Epilogue::kStore); });
}

TEST_F(GpuSizes, BoundTheSamplersScratch) {
  const auto logits = rows_of(32, 250'000);
  const SamplingParams params;
  const SampleRow row = {.params = &params};
  SampleResult result;
  expect_scratch({.logit_rows = 32, .vocab_size = 250'000},
                 [&] { backend_->sample(*logits, {&row, 1}, {&result, 1}); });
}

}  // namespace
}  // namespace octavo
