#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "checkpoint/weight_reader.h"
#include "model/blocks/draft_head.h"

namespace octavo {

// Logits are made for this many rows at a time, since a row can take a megabyte.
inline constexpr int kMaxLogitRows = 32;

// A piece of a model, for work that holds one piece in memory at a time.
struct ModelPart {
  bool embedding = false;
  int first_layer = 0;
  int layers = 0;
  bool head = false;
  bool draft_head = false;
};

// A decoder-only language model: an embedding, residual blocks and a head.
class Model {
 public:
  // Reads the shard's tensors into `store`. Throws an InputError if one is missing or wrong, or,
  // with a single rank, left over.
  Model(const Architecture& model, WeightReader& reader, WeightStore& store, Shard shard = {},
        bool with_draft_head = false);
  // Reads only that part. Without the embedding, `forward` starts from what s.hidden holds.
  Model(const Architecture& model, WeightReader& reader, WeightStore& store, ModelPart part,
        Shard shard = {});

  KvCacheShape kv_cache_shape() const { return kv_cache_shape_; }
  // It has no layers unless the model has recurrent state.
  StateShape state_shape() const { return state_shape_; }
  Scratch make_scratch(Backend& backend, int max_tokens) const;
  uint64_t scratch_bytes(int max_tokens) const;

  // Runs the batch through every block. `backend` is the one that stored the weights.
  void forward(Backend& backend, const Batch& batch, Scratch& s) const;
  // After forward, fills s.logits for up to kMaxLogitRows of the batch's rows, with the
  // shard's part of the vocabulary.
  void compute_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;

  bool has_draft_head() const { return draft_head_ != nullptr; }
  // These three need the draft head. The first fills s.outputs from these rows of `forward`.
  void keep_outputs(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;
  // Each row of the batch has the position of its row of s.outputs, and the token after that. The
  // head's own outputs replace them, and predict the token after the next.
  void forward_draft(Backend& backend, const Batch& batch, Scratch& s) const;
  void compute_draft_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;

 private:
  // Calls visit(activations, rows, width) for each that the model uses.
  template <class Visit>
  void for_each_activation(Scratch& s, int max_tokens, Visit visit) const;
  void start_step(Backend& backend, const Batch& batch, Activations& embedded, Scratch& s) const;

  ScratchWidths widths_;
  int logit_count_;
  KvCacheShape kv_cache_shape_;
  StateShape state_shape_;
  std::unique_ptr<EmbeddingWeights> embedding_;
  std::vector<std::unique_ptr<RopeWeights>> ropes_;
  std::vector<int> rope_widths_;
  Blocks blocks_;
  std::unique_ptr<NormWeights> final_norm_;
  std::unique_ptr<LinearWeights> head_;
  std::unique_ptr<DraftHead> draft_head_;
};

}  // namespace octavo
