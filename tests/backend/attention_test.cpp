#include <algorithm>

#include "backend/conformance.h"
#include "base/arithmetic.h"

namespace octavo {
namespace {

constexpr DType kCacheTypes[] = {DType::kFloat32, DType::kFloat16, DType::kFloat8, DType::kInt8};

// One sequence in one layer of a cache. Its pages run backwards, so that none is where a
// contiguous cache would have it.
class Sequence {
 public:
  Sequence(std::unique_ptr<Backend> backend, AttentionSpec spec, int max_tokens)
      : backend_(std::move(backend)), spec_(std::move(spec)) {
    spec_.cache_layer = 1;
    spec_.rotary_dim = 6;
    for (int page = divide_up(max_tokens, kPageTokens); page-- > 0;) {
      pages_.push_back(static_cast<PageId>(page));
    }
    backend_->allocate_cache({2, spec_.kv_heads, spec_.head_dim, 0, spec_.window},
                             static_cast<int>(pages_.size()));
    layer_ = backend_->store_attention(spec_);
    rope_ = backend_->store_rope({.frequencies = {1, 0.1F, 0.01F}, .gain = 1.1F});
  }

  // Attends with the rows of `qkv` from `position` on, `chunk` at a time.
  Values run(std::span<const float> qkv, int chunk, int position = 0) {
    const int width = spec_.qkv_width();
    const int out_width = spec_.heads * spec_.head_dim;
    const auto in = backend_->make_activations(chunk, width);
    const auto angles = backend_->make_activations(chunk, 6);
    const auto out = backend_->make_activations(chunk, out_width);
    Values all;
    while (!qkv.empty()) {
      const int count = std::min(chunk, static_cast<int>(qkv.size()) / width);
      Batch batch;
      batch.add_span(std::vector<TokenId>(count), position, pages_, SlotId{});
      std::vector<PageId> held = pages_;
      std::fill_n(held.begin(), spec_.first_visible(position) / kPageTokens, pages_.back());
      batch.set_window_pages(held);
      backend_->write(qkv.first(count * width), *in);
      backend_->rope_angles(batch, *rope_, *angles);
      backend_->attention(batch, *layer_, *angles, *in, *out);
      const Values values = download(*backend_, *out, count * out_width);
      all.insert(all.end(), values.begin(), values.end());
      qkv = qkv.subspan(count * width);
      position += count;
    }
    return all;
  }

 private:
  std::unique_ptr<Backend> backend_;
  AttentionSpec spec_;
  std::vector<PageId> pages_;
  std::unique_ptr<AttentionWeights> layer_;
  std::unique_ptr<RopeWeights> rope_;
};

using Attention = BackendTest;

TEST_P(Attention, MatchesTheReference) {
  const RmsNorm norm = {normal_values(40, 1), 1e-6F};
  const std::pair<AttentionSpec, int> cases[] = {
      {{.heads = 4, .kv_heads = 2, .head_dim = 40, .query_norm = norm, .key_norm = norm}, 140},
      {{.heads = 7, .kv_heads = 1, .head_dim = 96}, 20},
      {{.heads = 4, .kv_heads = 2, .head_dim = 20, .gated = true}, 20},
      {{.heads = 2, .kv_heads = 1, .head_dim = 40, .window = 7, .value_norm = norm}, 140},
      {{.heads = 50, .kv_heads = 1, .head_dim = 8}, 9}};
  for (const auto& [spec, tokens] : cases) {
    const Values qkv = normal_values(tokens * spec.qkv_width(), 2);
    for (const DType cache : kCacheTypes) {
      const Values got = Sequence(make_backend({.kv_cache = cache}), spec, tokens).run(qkv, 100);
      const Values wanted =
          Sequence(make_ref_backend({.kv_cache = cache}), spec, tokens).run(qkv, 100);
      // A value on the edge between two codes may round either way.
      EXPECT_LT(relative_error(got, wanted), cache == DType::kFloat32 ? 2e-5 : 5e-3)
          << name_of(cache) << ", " << spec.heads << " heads";
    }
  }
}

TEST_P(Attention, ChunksThreadsAndStaleMemoryLeaveTheBitsAlone) {
  constexpr int kTokens = 270;
  const AttentionSpec spec = {.heads = 2, .kv_heads = 1, .head_dim = 32};
  const Values qkv = normal_values(kTokens * spec.qkv_width(), 1, 2);
  for (const DType cache : kCacheTypes) {
    const Values whole =
        Sequence(make_backend({.kv_cache = cache}, 1), spec, kTokens).run(qkv, kTokens);
    for (const auto& [chunk, threads] : {std::pair{1, 2}, {5, 1}, {67, 3}}) {
      Sequence sequence(make_backend({.kv_cache = cache}, threads), spec, kTokens);
      const Values poisoned = sequence.run(Values(qkv.size(), NAN), kTokens);
      ASSERT_TRUE(std::ranges::all_of(poisoned, [](float value) { return std::isnan(value); }));
      EXPECT_TRUE(same_bits(sequence.run(qkv, chunk), whole)) << name_of(cache) << ", " << chunk;
    }
  }
}

// Pages that the window has left are replaced by one that holds NaN.
TEST_P(Attention, AWindowReadsNoEarlierPageAndKeepsItsBits) {
  constexpr int kTokens = 290;
  const AttentionSpec spec = {.heads = 2, .kv_heads = 1, .head_dim = 8, .window = 41};
  Values qkv = normal_values(kTokens * spec.qkv_width(), 1, 2);
  std::fill_n(&qkv[100 * spec.qkv_width() + spec.key_at(0)], spec.head_dim, 0.0F);
  for (const DType cache : {DType::kFloat16, DType::kInt8}) {
    const Values whole =
        Sequence(make_backend({.kv_cache = cache}, 1), spec, kTokens).run(qkv, kTokens);
    ASSERT_TRUE(std::ranges::all_of(whole, [](float value) { return std::isfinite(value); }));
    for (const auto& [chunk, threads] : {std::pair{1, 2}, {67, 3}}) {
      Sequence sequence(make_backend({.kv_cache = cache}, threads), spec,
                        kTokens + 2 * kPageTokens);
      sequence.run(Values((kTokens + 2 * kPageTokens) * spec.qkv_width(), NAN), kTokens);
      EXPECT_TRUE(same_bits(sequence.run(qkv, chunk), whole)) << name_of(cache) << ", " << chunk;
    }
  }
}

// Of five heads, threads take some whole and share the keys of the rest.
TEST_P(Attention, HeadsThatThreadsDoNotDivideKeepTheirBits) {
  constexpr int kTokens = 134;
  const AttentionSpec spec = {.heads = 5, .kv_heads = 5, .head_dim = 8};
  const Values qkv = normal_values(kTokens * spec.qkv_width(), 1, 2);
  const auto last_rows = [&](int threads) {
    Sequence sequence(make_backend({.kv_cache = DType::kInt8}, threads), spec, kTokens);
    const int first = kTokens - 8;
    sequence.run(std::span(qkv).first(first * spec.qkv_width()), first);
    return sequence.run(std::span(qkv).subspan(first * spec.qkv_width()), 1, first);
  };
  const Values alone = last_rows(1);
  for (const int threads : {2, 3}) EXPECT_TRUE(same_bits(last_rows(threads), alone)) << threads;
}

TEST_P(Attention, Float8ScalesReachTheCache) {
  AttentionSpec spec = {.heads = 2, .kv_heads = 2, .head_dim = 32};
  const Values qkv = normal_values(20 * spec.qkv_width(), 1);
  const Numerics fp8 = {.kv_cache = DType::kFloat8};
  const Values own_scales = Sequence(make_backend(fp8), spec, 20).run(qkv, 20);
  // Large scales flush small values, and small ones clip large values.
  spec.key_scales = {8, 0.002F};
  spec.value_scales = {0.03F, 100};
  const Values got = Sequence(make_backend(fp8), spec, 20).run(qkv, 20);
  EXPECT_LT(relative_error(got, Sequence(make_ref_backend(fp8), spec, 20).run(qkv, 20)), 1e-4);
  EXPECT_GT(relative_error(got, own_scales), 0.5);
}

TEST_P(Attention, OnlyCheckpointNumericsApplyAMisplacedKeyScale) {
  AttentionSpec spec = {
      .heads = 1, .kv_heads = 1, .head_dim = 32, .key_scales = {0.001F}, .value_scales = {0.03F}};
  const Values qkv = normal_values(20 * spec.qkv_width(), 1);
  const Numerics own = {.kv_cache = DType::kFloat8};
  const Numerics stated = {.mode = Numerics::Mode::kCheckpoint, .kv_cache = DType::kFloat8};
  const Values clipped = Sequence(make_ref_backend(own), spec, 20).run(qkv, 20);
  spec.key_scales_misplaced = true;
  EXPECT_LT(relative_error(Sequence(make_backend(stated), spec, 20).run(qkv, 20), clipped), 1e-4);
  EXPECT_GT(relative_error(Sequence(make_backend(own), spec, 20).run(qkv, 20), clipped), 0.5);
}

TEST_P(Attention, StaysAccurateOver100000Keys) {
  constexpr int kKeys = 100'000;
  const AttentionSpec spec = {.heads = 1, .kv_heads = 1, .head_dim = 8};
  const auto backend = make_backend({.kv_cache = DType::kFloat32});
  std::vector<PageId> pages(kKeys / kPageTokens);
  backend->allocate_cache({1, 1, 8}, 1);
  const auto layer = backend->store_attention(spec);
  const auto angles = upload(
      *backend,
      [] {
        Values unturned(2 * kPageTokens);
        for (int i = 0; i < kPageTokens; ++i) unturned[2 * i] = 1;
        return unturned;
      }(),
      2);
  Values qkv = normal_values(kPageTokens * spec.qkv_width(), 1);
  for (float& value : qkv) value += 1;
  const auto in = upload(*backend, qkv, spec.qkv_width());
  const auto out = backend->make_activations(kPageTokens, 8);
  const auto last_row_at = [&](int position) {
    Batch batch;
    batch.add_span(std::vector<TokenId>(kPageTokens), position, pages, SlotId{});
    backend->attention(batch, *layer, *angles, *in, *out);
    const Values all = download(*backend, *out, kPageTokens * 8);
    return Values(all.end() - 8, all.end());
  };
  // Every entry of the page table is one page, so the exact average is that of the page alone.
  EXPECT_LT(relative_error(last_row_at(kKeys - kPageTokens), last_row_at(0)), 5e-5);
}

TEST_P(Attention, EveryFloat8CodeComesBackFromTheCache) {
  const AttentionSpec spec = {
      .heads = 1, .kv_heads = 1, .head_dim = 256, .key_scales = {1}, .value_scales = {1}};
  Values values(spec.head_dim);
  for (int code = 0; code < 256; ++code) values[code] = code % 128 == 127 ? 0 : from_float8(code);
  Values qkv(2 * spec.head_dim);
  qkv.insert(qkv.end(), values.begin(), values.end());
  EXPECT_EQ(Sequence(make_backend({.kv_cache = DType::kFloat8}), spec, 1).run(qkv, 1), values);
}

TEST_P(Attention, ALaterNanLeavesEarlierTokensAlone) {
  const AttentionSpec spec = {.heads = 2, .kv_heads = 1, .head_dim = 160};
  const Values clean = normal_values(5 * spec.qkv_width(), 1);
  Values broken = clean;
  broken.back() = NAN;
  for (const DType cache : kCacheTypes) {
    const Values wanted = Sequence(make_ref_backend({.kv_cache = cache}), spec, 5).run(clean, 5);
    Values got = Sequence(make_backend({.kv_cache = cache}), spec, 5).run(broken, 5);
    EXPECT_TRUE(std::isnan(got.back()));
    std::copy(wanted.end() - 320, wanted.end(), got.end() - 320);
    EXPECT_LT(relative_error(got, wanted), 5e-3);
  }
}

OCTAVO_FOR_EACH_BACKEND(Attention);

}  // namespace
}  // namespace octavo
