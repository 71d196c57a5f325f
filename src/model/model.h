#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "checkpoint/model_config.h"
#include "checkpoint/weight_reader.h"
#include "model/families.h"

namespace octavo {

// Logits are made for this many rows at a time, since a row can take a megabyte.
inline constexpr int kMaxLogitRows = 32;

// A piece of a model, for work that holds one piece in memory at a time.
struct ModelPart {
  bool embedding = false;
  int first_layer = 0;
  int layers = 0;
  bool head = false;
};

// "model.layers.N".
std::string layer_name(int layer);

// A decoder-only language model: an embedding, residual blocks and a head.
class Model {
 public:
  // Reads the shard's tensors into `store`. Throws an InputError if one is missing or wrong, or,
  // with a single rank, left over.
  Model(const ModelConfig& config, WeightReader& reader, WeightStore& store, Shard shard = {});
  // Reads only that part. Without the embedding, `forward` starts from what s.hidden holds.
  Model(const ModelConfig& config, WeightReader& reader, WeightStore& store, ModelPart part,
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

 private:
  // Calls visit(member of Scratch, rows, width) for each member.
  template <class Visit>
  void for_each_activation(int max_tokens, Visit visit) const;

  ScratchWidths widths_;
  int logit_count_;
  KvCacheShape kv_cache_shape_;
  StateShape state_shape_;
  std::unique_ptr<EmbeddingWeights> embedding_;
  std::unique_ptr<RopeWeights> rope_;
  Blocks blocks_;
  std::unique_ptr<LinearWeights> head_;
};

}  // namespace octavo
