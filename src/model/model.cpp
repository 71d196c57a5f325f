#include "model/model.h"

#include <optional>

#include "model/rope.h"

namespace octavo {
namespace {

QuantizedTensor read_table(const ModelBuilder& builder, const std::string& module) {
  return builder.reader.matrix(module, builder.config.vocab_size, builder.config.hidden_size);
}

QuantizedTensor read_embedding(const ModelBuilder& builder) {
  return read_table(builder, "model.embed_tokens");
}

LinearSpec read_head(const ModelBuilder& builder, const std::optional<QuantizedTensor>& embedding) {
  LinearSpec spec = {.role = LinearSpec::Role::kHead};
  // Transformers also takes a stored head over the embedding that the config ties it to.
  if (builder.config.tie_word_embeddings && !builder.reader.contains("lm_head.weight")) {
    builder.reader.skip("lm_head");
    spec.parts = {embedding ? *embedding : read_embedding(builder)};
  } else {
    spec.parts = {read_table(builder, "lm_head")};
  }
  spec.input_norm = builder.read_norm("model.norm", builder.config.hidden_size);
  return spec;
}

}  // namespace

std::string layer_name(int layer) { return "model.layers." + std::to_string(layer); }

Model::Model(const ModelConfig& config, WeightReader& reader, WeightStore& store)
    : Model(config, reader, store,
            {.embedding = true, .layers = config.num_hidden_layers, .head = true}) {
  reader.check_all_read();
}

Model::Model(const ModelConfig& config, WeightReader& reader, WeightStore& store, ModelPart part)
    : config_(config) {
  ModelBuilder builder = {.config = config, .reader = reader, .store = store};
  std::optional<QuantizedTensor> table;
  if (part.embedding) {
    table = read_embedding(builder);
    embedding_ = store.store_embedding(*table);
  }
  rope_ = store.store_rope(make_rope_spec(config.rope));
  for (int i = 0; i < part.layers; ++i) {
    add_layer(builder, layer_name(part.first_layer + i), blocks_);
  }
  if (part.head) head_ = store.store_linear(read_head(builder, table));

  kv_cache_shape_ = {.layers = builder.attention_layers,
                     .kv_heads = config.num_key_value_heads,
                     .head_dim = config.head_dim};
}

template <class Visit>
void Model::for_each_activation(int max_tokens, Visit visit) const {
  const int heads = config_.num_attention_heads;
  visit(&Scratch::hidden, max_tokens, config_.hidden_size);
  visit(&Scratch::rope_angles, max_tokens, config_.rope.rotary_dim);
  visit(&Scratch::qkv, max_tokens, (heads + 2 * config_.num_key_value_heads) * config_.head_dim);
  visit(&Scratch::attended, max_tokens, heads * config_.head_dim);
  visit(&Scratch::mlp, max_tokens, config_.intermediate_size);
  visit(&Scratch::selected, kMaxLogitRows, config_.hidden_size);
  visit(&Scratch::logits, kMaxLogitRows, config_.vocab_size);
}

Scratch Model::make_scratch(Backend& backend, int max_tokens) const {
  Scratch scratch;
  for_each_activation(max_tokens, [&](auto member, int rows, int width) {
    scratch.*member = backend.make_activations(rows, width);
  });
  return scratch;
}

uint64_t Model::scratch_bytes(int max_tokens) const {
  uint64_t bytes = 0;
  for_each_activation(max_tokens, [&](auto /*member*/, int rows, int width) {
    bytes += sizeof(float) * rows * width;
  });
  return bytes;
}

void Model::forward(Backend& backend, const Batch& batch, Scratch& s) const {
  if (embedding_) backend.embed(batch, *embedding_, *s.hidden);
  backend.rope_angles(batch, *rope_, *s.rope_angles);
  for (const auto& block : blocks_) block->forward(backend, batch, s);
}

void Model::compute_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const {
  backend.gather_rows(*s.hidden, rows, *s.selected);
  backend.linear(*s.selected, *head_, *s.logits, Epilogue::kStore);
}

}  // namespace octavo
