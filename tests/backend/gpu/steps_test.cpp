// What holds for whole steps on a device.
#include <algorithm>
#include <cstdlib>

#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/opencl/opencl_device.h"
#include "backend/gpu/sizes.h"
#include "backend/gpu/small_model.h"
#include "backend/gpu/tested_device.h"
#include "backend/gpu/watched_device.h"
#include "support/input_error.h"

namespace octavo {
namespace {

constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere, .kv_cache = DType::kInt8};
constexpr Numerics kInt4 = {.mode = kInt8.mode, .kv_cache = DType::kInt8, .int4_experts = true};
constexpr Numerics kFloat32 = {.kv_cache = DType::kFloat32};
constexpr Numerics kCheckpoint = {.mode = Numerics::Mode::kCheckpoint, .kv_cache = DType::kFloat8};
constexpr int kPages = 60;
constexpr int kSlots = 20;

// Sequence 0 has the last slot and every ninth page from the last, so they lie in all pieces.
void add_tokens(Batch& batch, int sequence, int position, int count) {
  std::vector<TokenId> tokens(count);
  for (int i = 0; i < count; ++i) {
    tokens[i] = (position + i + 50 * sequence) * 37 % SmallModel::kVocabulary;
  }
  std::vector<PageId> pages;
  for (int page = kPages - 1 - sequence; page >= 0; page -= 9) {
    pages.push_back(static_cast<PageId>(page));
  }
  batch.add_span(tokens, position, pages, static_cast<SlotId>(kSlots - 1 - sequence));
}

// The logits after a prompt of 150 tokens, which has two segments of keys.
Values last_logits(std::unique_ptr<Backend> backend, int chunk, int neighbours = 0) {
  constexpr int kTokens = 150;
  SmallModel model(std::move(backend), kPages, kSlots);
  Batch batch;
  for (int done = 0, step = 0; done < kTokens; done += chunk, ++step) {
    batch.clear();
    for (int other = 1; other <= neighbours; ++other) add_tokens(batch, other, step, 1);
    add_tokens(batch, 0, done, std::min(chunk, kTokens - done));
    model.forward(batch);
  }
  return model.logits(batch.rows() - 1);
}

class BufferLimit {
 public:
  explicit BufferLimit(const char* bytes) { ::setenv(kName, bytes, 1); }
  ~BufferLimit() { ::unsetenv(kName); }
  BufferLimit(const BufferLimit&) = delete;
  BufferLimit& operator=(const BufferLimit&) = delete;

 private:
  static constexpr const char* kName = "OCTAVO_GPU_BUFFER_LIMIT";
};

class Steps : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (!IsSkipped()) device_ = std::make_shared<WatchedDevice>(tested_device());
  }

  std::unique_ptr<Backend> watched(const Numerics& numerics) const {
    return make_gpu_backend(device_, numerics, 1);
  }

  template <class Condition>
  bool launched(gpu::Kernel kernel, const Condition& condition) const {
    return std::ranges::any_of(device_->lists, [&](const auto& list) {
      return std::ranges::any_of(list, [&](const gpu::Launch& launch) {
        return launch.kernel == kernel && condition(launch);
      });
    });
  }

  std::shared_ptr<WatchedDevice> device_;
};

TEST_P(Steps, MatchTheReference) {
  EXPECT_LT(relative_error(last_logits(watched(kFloat32), 24),
                           last_logits(make_ref_backend(kFloat32), 24)),
            1e-4);
}

TEST_P(Steps, GiveTheSameBitsAloneAndBatched) {
  for (const Numerics& numerics : {kInt8, kInt4, kFloat32, kCheckpoint}) {
    const Values alone = last_logits(watched(numerics), 1);
    for (const auto& [chunk, neighbours] : {std::pair{2, 1}, {5, 3}, {19, 5}}) {
      EXPECT_TRUE(same_bits(last_logits(watched(numerics), chunk, neighbours), alone)) << chunk;
    }
  }
}

TEST_P(Steps, GiveTheSameBitsWhereWorkGroupsCannotMeet) {
  const Values usual = last_logits(watched(kInt8), 19, 2);
  device_->forbid_meetings();
  EXPECT_TRUE(same_bits(last_logits(watched(kInt8), 1), usual));
}

TEST_P(Steps, GiveTheSameBitsReplayed) {
  const std::shared_ptr<gpu::Device> device = tested_device();
  if (!device->gains_from(gpu::FastPath::kReplay))
    GTEST_SKIP() << "The driver has no command buffers";
  const Values usual = last_logits(watched(kInt8), 19);
  device->enable(gpu::FastPath::kReplay, true);
  EXPECT_TRUE(same_bits(last_logits(watched(kInt8), 1), usual));
  EXPECT_GT(device->uses(gpu::FastPath::kReplay), 0);
  device->enable(gpu::FastPath::kReplay, false);
}

TEST_P(Steps, GiveTheSameBitsWithMatricesAndPoolsInPieces) {
  for (const auto& [numerics, limit] :
       {std::pair{kInt8, "19000"}, {kInt4, "19000"}, {kFloat32, "70000"}}) {
    const Values whole = last_logits(watched(numerics), 19, 2);
    const BufferLimit lowered(limit);
    EXPECT_TRUE(same_bits(last_logits(watched(numerics), 19, 2), whole));
  }
  const auto later_piece = [](const gpu::Launch& launch) {
    return launch.arguments_as<gpu::MatrixPiece>().first_row > 0;
  };
  for (const gpu::Kernel kernel : {gpu::Kernel::kEmbed, gpu::Kernel::kRescore,
                                   gpu::Kernel::kMultiplyFewInt8, gpu::Kernel::kMultiplyFewFloat}) {
    EXPECT_TRUE(launched(kernel, later_piece));
  }
  const auto has_pieces = [](int count) {
    return [count](const gpu::Launch& launch) {
      return launch.buffers[launch.buffer_count - gpu::kPoolPieces + count - 1] != nullptr;
    };
  };
  EXPECT_TRUE(launched(gpu::Kernel::kAttend, has_pieces(gpu::kPoolPieces)));
  EXPECT_TRUE(launched(gpu::Kernel::kDeltaRecur, has_pieces(4)));
}

TEST_P(Steps, KeepToTheDevicesOwnLimit) {
  const LinearSpec spec = {.parts = {random_matrix(1600, 64, 1)}};
  const auto apply = [&](const std::unique_ptr<Backend>& backend) {
    const auto out = backend->make_activations(18, 1600);
    backend->linear(*upload(*backend, normal_values(18 * 64, 2), 64), *backend->store_linear(spec),
                    *out, Epilogue::kStore);
    return download(*backend, *out, 18 * 1600);
  };
  const Values whole = apply(watched({}));
  device_ = std::make_shared<WatchedDevice>(tested_device(), 160'000);
  EXPECT_TRUE(same_bits(apply(watched({})), whole));

  EXPECT_NE(input_error_of([&] { watched({})->make_activations(100, 1600); }).find("160 kB"),
            std::string::npos);
  EXPECT_NE(
      input_error_of([&] { watched({})->allocate_cache({1, 1, 64}, 160); }).find("160 KV pages"),
      std::string::npos);
  EXPECT_TRUE(input_error_of([&] {
                watched({})->store_linear({.parts = {random_matrix(1, 800, 1)}});
              }).starts_with("the test's matrix needs buffers of at least"));
}

TEST_P(Steps, RefuseALimitThatIsNoNumber) {
  for (const char* text : {"4GB", "-1", "0", "99999999999999999999"}) {
    const BufferLimit limit(text);
    EXPECT_TRUE(input_error_of([&] {
                  gpu::piece_limit_bytes(device_->info());
                }).starts_with("OCTAVO_GPU_BUFFER_LIMIT is '"));
  }
}

TEST_P(Steps, OfDecodeSubmitOneEqualListAndAllocateNothing) {
  SmallModel model(watched(kInt8), kPages, kSlots);
  const auto step = [&](int position) {
    const SamplingParams params = {.top_p = 0.9F, .seed = static_cast<uint64_t>(position)};
    Batch batch;
    add_tokens(batch, 0, position, 1);
    add_tokens(batch, 1, position, 1);
    model.forward(batch);
    EXPECT_TRUE(model.sample(1, {.params = &params}).finite);
  };
  step(0);
  device_->lists.clear();
  device_->allocated_bytes = device_->uploads = device_->downloads = 0;
  // Past the end of a page.
  for (int position = 1; position <= 40; ++position) step(position);
  EXPECT_EQ(device_->lists, std::vector(40, device_->lists.front()));
  EXPECT_EQ(device_->allocated_bytes, 0);
  // The batch, and the sampler's settings.
  EXPECT_EQ(device_->uploads, 2 * 40);
  EXPECT_EQ(device_->downloads, 40);
}

// Attention over a context whose every page is the same one, so that it is cheap to fill.
class RepeatedPage {
 public:
  explicit RepeatedPage(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {
    backend_->allocate_cache({1, 1, 8}, 1);
  }

  // The first of these tokens' results.
  Values attend(int position, int tokens) {
    const auto layer = backend_->store_attention({.heads = 1, .kv_heads = 1, .head_dim = 8});
    const auto angles = upload(*backend_, Values(2 * kPageTokens, 0.5F), 2);
    const auto qkv = upload(*backend_, normal_values(kPageTokens * 24, 1), 24);
    const auto out = backend_->make_activations(tokens, 8);
    Batch batch;
    batch.add_span(std::vector<TokenId>(tokens), position,
                   std::vector<PageId>(position / kPageTokens + 2), SlotId{});
    backend_->attention(batch, *layer, *angles, *qkv, *out);
    Values values = download(*backend_, *out, tokens * 8);
    values.resize(8);
    return values;
  }

 private:
  std::unique_ptr<Backend> backend_;
};

TEST_P(Steps, MergeSegmentsAlikeInOneGroupAndInMany) {
  RepeatedPage context(watched({}));
  const Values unsplit = context.attend(370, kPageTokens);
  EXPECT_TRUE(same_bits(context.attend(370, 16), unsplit));
}

TEST_P(Steps, SplitOnlyAsManyRowsAsTheyHaveRoomFor) {
  RepeatedPage context(watched(kFloat32));
  const Values wanted = context.attend(40'000, kPageTokens);
  for (const auto& [tokens, fits] : {std::pair{13, true}, {14, false}}) {
    device_->lists.clear();
    EXPECT_TRUE(same_bits(context.attend(40'000, tokens), wanted));
    EXPECT_EQ(launched(gpu::Kernel::kAttend, [](const auto& launch) { return launch.grid.z > 1; }),
              fits);
  }
}

TEST_P(Steps, NameADeviceThatIsNotThere) {
  EXPECT_TRUE(input_error_of([] {
                gpu::open_opencl_device(99);
              }).starts_with("There is no OpenCL device 99"));
}

// oclgrind.sh runs this, so it is as short as it can be.
TEST_P(Steps, ReachEveryKernel) {
  const SamplingParams params = {
      .top_k = 40, .top_p = 0.99F, .repetition_penalty = 1.1F, .seed = 1};
  const std::vector<TokenId> history = {1, 2};
  const std::vector<uint32_t> mask(10, 0xFFFF0FFF);
  const SampleRow row = {
      .params = &params, .history = history, .grammar_mask = mask, .top_logprobs = 3};
  for (const Numerics& numerics : {kInt8, kInt4, kCheckpoint}) {
    const BufferLimit lowered("19000");
    SmallModel model(watched(numerics), kPages, kSlots);
    Batch batch;
    add_tokens(batch, 0, 0, 18);
    add_tokens(batch, 1, 0, 3);
    batch.snapshot_slots[9] = SlotId{0};
    batch.spans[1].draft_count = 2;
    model.forward(batch);

    batch.clear();
    add_tokens(batch, 0, 10, 1);
    add_tokens(batch, 1, 2, 1);
    batch.spans[0].source_slot = SlotId{0};
    batch.spans[1].accepted_drafts = 1;
    model.forward(batch);
    EXPECT_EQ(model.sample(1, row).top_count, 3);
  }
  SmallModel model(watched(kInt8), kPages, kSlots);
  for (const int position : {0, 1}) {
    Batch batch;
    add_tokens(batch, 0, position, 1);
    model.forward(batch);
  }
  const SamplingParams plain;
  EXPECT_TRUE(model.sample(0, {.params = &plain}).finite);
  for (size_t kernel = 0; kernel < gpu::kKernels.size(); ++kernel) {
    EXPECT_TRUE(launched(static_cast<gpu::Kernel>(kernel), [](const auto&) { return true; }))
        << gpu::kKernels[kernel].name;
  }
}

// oclgrind.sh runs this to see that faults are reported. The second group reads the row that the
// first writes, and the third writes past the buffer's end.
TEST_P(Steps, DISABLED_WithARaceAndAnOverrun) {
  ASSERT_EQ(device_->info().vendor, "Oclgrind");
  const auto rows = device_->allocate(16 * sizeof(float));
  gpu::Launch launch = {.kernel = gpu::Kernel::kNormalizeRows,
                        .grid = {3},
                        .buffer_count = 4,
                        .argument_bytes = sizeof(gpu::PrepareArgs),
                        .buffers = {rows.get(), nullptr, nullptr, rows.get()}};
  const gpu::PrepareArgs args = {.width = 8, .padded_width = 8, .copies = 3};
  std::memcpy(launch.arguments.data(), &args, sizeof args);
  device_->submit({&launch, 1});
}

OCTAVO_FOR_EACH_BACKEND(Steps);

}  // namespace
}  // namespace octavo
