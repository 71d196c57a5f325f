#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/error.h"
#include "ops/batch.h"
#include "ops/sampling.h"
#include "ops/weights.h"

namespace octavo {

// FP32 rows of one width, one for each token. An operation sets the row count of its output.
class Activations : public DeviceObject {};

// The last two end a block, whose result is the sum over all ranks.
enum class Epilogue { kStore, kAddResidual, kStoreSum };

// A back end has two caches, each with pages of its own: one for what sees a window, and one for
// what sees all of a sequence.
struct KvCacheShape {
  int layers = 0;
  int kv_heads = 0;
  int head_dim = 0;
  // Other FP32 values that it keeps for each token.
  int row_floats = 0;
  // 0 in the cache without one.
  int window = 0;
};

// What one slot of recurrent state holds.
struct StateShape {
  int layers = 0;
  DeltaNetShape layer;
  int max_drafts = 0;
};

// What to do with one row of logits.
struct SampleRow {
  // If set, this token is scored and none is drawn.
  std::optional<TokenId> given_token;
  const SamplingParams* params = nullptr;
  // The sequence so far. Its length is the counter of the random draw.
  std::span<const TokenId> history;
  int prompt_tokens = 0;
  // If not empty, bit t % 32 of word t / 32 says whether token t may be chosen. Logprobs are
  // those of the tokens that it leaves.
  std::span<const uint32_t> grammar_mask;
  // These two act after logprobs are taken. `allowed` is sorted, and empty for no limit.
  std::span<const TokenId> allowed;
  std::span<const TokenId> banned;
  // If set, the token is scored, and so are this many of the most likely ones.
  std::optional<int> top_logprobs;
  // Which row of the logits this is about, if not the one at its own place in the list.
  std::optional<int> logits_row;
};

// Chosen when the masks leave nothing.
inline constexpr TokenId kNoTokenLeft = -1;

// In a batch that runs ahead: the token that is being sampled for the row with the same index.
inline constexpr TokenId kTokenInFlight = -1;

struct SampleResult {
  // False if the logits hold a NaN or an infinity. Nothing else is then set.
  bool finite = true;
  TokenLogprob chosen;
  std::array<TokenLogprob, kMaxTopLogprobs> top{};
  int top_count = 0;
};

// The operations of a forward pass. backend/ref is their specification.
//
// Each row's result depends on that row's sequence alone, to the bit: not on the other rows, the
// length of its span or the number of threads. Operations allocate nothing, and may only enqueue
// their work: `sample` and `read` are the ones that wait. One thread at a time calls a back end.
class Backend : public WeightStore {
 public:
  virtual std::unique_ptr<Activations> make_activations(int max_rows, int width) = 0;
  virtual uint64_t page_bytes(const KvCacheShape& shape) const = 0;
  virtual void allocate_cache(const KvCacheShape& shape, int pages) = 0;
  virtual uint64_t slot_bytes(const StateShape& shape) const = 0;
  virtual void allocate_state(const StateShape& shape, int slots) = 0;

  // Until the next call, the rows of `linear` and `experts` are this batch's. Those at position 0
  // reach int8 layers unrounded; Numerics::spares_first_rows gives the reason.
  virtual void begin_step(const Batch& batch) = 0;
  virtual void embed(const Batch& batch, const EmbeddingWeights& table, Activations& out) = 0;
  virtual void linear(const Activations& in, const LinearWeights& weights, Activations& out,
                      Epilogue epilogue) = 0;
  // Each row of `out` gets its position's cosines, then its sines. All layers share them.
  virtual void rope_angles(const Batch& batch, const RopeWeights& rope, Activations& out) = 0;
  // For a layer with a key choice, right before its `attention`.
  virtual void choose_keys(const Batch& batch, const AttentionWeights& layer,
                           const Activations& in) = 0;
  // A row of `qkv` is all queries, all keys, all values. Applies the head norms and RoPE, stores
  // keys and values, and attends causally to what the cache then holds, as it is stored.
  virtual void attention(const Batch& batch, const AttentionWeights& layer,
                         const Activations& angles, const Activations& qkv, Activations& out) = 0;
  // A row of `qkvz` is all queries, keys, values and output gates. A row of `gates` is each value
  // head's `a`, then each one's `b`. Each span goes on from the state in its source slot, or from
  // zeros at position 0, and leaves its state in its own slot and in its rows' snapshot slots.
  virtual void delta_net(const Batch& batch, const DeltaNetWeights& layer, const Activations& qkvz,
                         const Activations& gates, Activations& out) = 0;
  // A row of `scores` is the router's logits, then the shared expert's if there is one. The result
  // is the weighted sum of the chosen experts that this rank holds. `out` may be `in`.
  virtual void experts(const Activations& in, const Activations& scores,
                       const ExpertsWeights& layer, Activations& out, Epilogue epilogue) = 0;
  virtual void gather_rows(const Activations& in, std::span<const int32_t> rows,
                           Activations& out) = 0;
  // `other` is null if there is none. `out` may be `in`, if both have the same places.
  virtual void map_rows(const Activations& in, const Activations* other, const RowMapWeights& map,
                        Activations& out) = 0;
  // Adds the SiLU of the result to `out`.
  virtual void convolve(const Batch& batch, const ConvolutionWeights& layer, const Activations& in,
                        Activations& out) = 0;
  // Overwrites those rows of the logits.
  virtual void sample(Activations& logits, std::span<const SampleRow> rows,
                      std::span<SampleResult> results) = 0;
  // Whether it has the next, which is `sample`, but queues `next_step` before it waits. That is a
  // forward pass over tokens in flight, which keeps the device busy while the host takes them in.
  virtual bool runs_ahead() const { return false; }
  virtual void sample_and_run_ahead(Activations& /*logits*/, std::span<const SampleRow> /*rows*/,
                                    std::span<SampleResult> /*results*/,
                                    const std::function<void()>& /*next_step*/) {
    OCTAVO_CHECK(runs_ahead());
  }

  // Whole rows, one after another.
  virtual void write(std::span<const float> values, Activations& out) = 0;
  virtual void read(const Activations& in, std::span<float> values) = 0;
};

}  // namespace octavo
