#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "checkpoint/weight_reader.h"
#include "model/blocks/model_builder.h"

namespace octavo {

// A decoder-only language model: an embedding, residual blocks and a head.
class Model {
 public:
  // Reads the shard's tensors into `store`. Throws an InputError if one is missing or wrong, or,
  // with a single rank, left over.
  Model(const Architecture& model, WeightReader& reader, WeightStore& store, Shard shard = {},
        bool with_draft_head = false, std::span<const Adapter> adapters = {});
  // Reads only that part. Without the embedding, `forward` starts from what s.hidden holds.
  Model(const Architecture& model, WeightReader& reader, WeightStore& store, ModelPart part,
        Shard shard = {}, std::span<const Adapter> adapters = {});

  KvCacheShape kv_cache_shape() const { return kv_cache_shape_; }
  // Its window is 0 unless something in the model has one.
  KvCacheShape window_cache_shape() const { return window_cache_shape_; }
  void allocate_caches(Backend& backend, int pages, int window_pages) const;
  // It has no layers unless the model has recurrent state.
  StateShape state_shape() const { return state_shape_; }
  Scratch make_scratch(Backend& backend, int max_tokens) const;
  uint64_t scratch_bytes(int max_tokens) const;

  // Runs the batch through every block. `backend` is the one that stored the weights.
  void forward(Backend& backend, const Batch& batch, Scratch& s) const;
  // Whether `forward` looks the tokens up in a table that stays with the host.
  bool reads_tokens_on_host() const { return looked_up_width_ > 0; }
  // After forward, fills s.logits for up to kMaxLogitRows of the batch's rows, with the
  // shard's part of the vocabulary.
  void compute_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;
  // After that, what the head reads. A model without a head gives nothing else.
  const Activations& head_inputs(const Scratch& s) const { return s[head_input_]; }

  bool has_draft_head() const { return !draft_calls_.empty(); }
  // These three need the draft head. The first fills s.outputs from these rows of `forward`.
  void keep_outputs(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;
  // Each row of the batch has the position of its row of s.outputs, and the token after that. The
  // head's own outputs replace them, and predict the token after the next.
  void forward_draft(Backend& backend, const Batch& batch, Scratch& s) const;
  void compute_draft_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const;

 private:
  void add_embedding(ModelBuilder& builder, ScratchId out) const;
  void build_layers(ModelBuilder& builder);
  void build_head(ModelBuilder& builder, const std::optional<QuantizedTensor>& embedding);

  int logit_count_;
  std::vector<PlaceShape> places_;
  int looked_up_width_ = 0;
  KvCacheShape kv_cache_shape_;
  KvCacheShape window_cache_shape_;
  StateShape state_shape_;
  std::unique_ptr<EmbeddingWeights> embedding_;
  BackendCalls calls_;
  // With several streams, from s.selected to the head's input. Otherwise the final norm does that.
  BackendCalls head_calls_;
  std::unique_ptr<RowMapWeights> final_norm_;
  ScratchId head_input_{};
  std::unique_ptr<LinearWeights> head_;
  std::unique_ptr<RowMapWeights> logit_cap_;
  BackendCalls draft_calls_;
};

}  // namespace octavo
