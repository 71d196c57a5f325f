#include "model/model.h"

#include <map>
#include <optional>

#include "model/blocks/blocks.h"
#include "model/blocks/images.h"

namespace octavo {
namespace {

QuantizedTensor read_table(const ModelBuilder& builder, const std::string& module) {
  return builder.read_matrix(MatrixName::of_floats(module), builder.model.vocab_size,
                             builder.model.hidden_size);
}

LinearSpec read_head(const ModelBuilder& builder, const std::optional<QuantizedTensor>& embedding) {
  const Architecture& model = builder.model;
  QuantizedTensor table;
  // Transformers also takes a stored head over the embedding that the config ties it to.
  if (model.tie_word_embeddings && !builder.reader.contains(model.head + ".weight")) {
    builder.reader.skip(model.head);
    table = embedding ? *embedding : read_table(builder, model.embedding);
  } else {
    table = read_table(builder, model.head);
  }
  return {.parts = {table.slice(builder.shard.part_of(model.vocab_size), {0, model.hidden_size})},
          .role = LinearSpec::Role::kHead};
}

bool needs_embedding(const Architecture& model, ModelPart part) {
  return part.embedding || (model.layer_inputs && part.layers > 0);
}

void run(const BackendCalls& calls, Backend& backend, const Batch& batch, Scratch& s) {
  for (const BackendCall& call : calls) call(backend, batch, s);
}

}  // namespace

Model::Model(const Architecture& model, WeightReader& reader, WeightStore& store, Shard shard,
             bool with_draft_head, std::span<const Adapter> adapters)
    : Model(model, reader, store,
            {.embedding = true,
             .layers = model.layer_count(),
             .head = true,
             .draft_head = with_draft_head},
            shard, adapters) {
  for (const std::string& module : model.unused_modules) reader.skip(module);
  if (shard.count == 1) reader.check_all_read();
}

Model::Model(const Architecture& model, WeightReader& reader, WeightStore& store, ModelPart part,
             Shard shard, std::span<const Adapter> adapters)
    : logit_count_(shard.part_of(model.vocab_size).count) {
  check_shard_count(model, shard.count);
  ModelBuilder builder = {.model = model,
                          .reader = reader,
                          .store = store,
                          .shard = shard,
                          .part = part,
                          .adapters = adapters};
  builder.hidden();
  std::optional<QuantizedTensor> table;
  if (needs_embedding(model, part)) {
    table = read_table(builder, model.embedding);
    embedding_ = store.store_embedding(*table);
  }
  build_layers(builder);
  if (part.head) build_head(builder, table);
  if (part.draft_head) {
    const ScratchId embedded = builder.place("embedded", model.hidden_size);
    add_embedding(builder, embedded);
    add_draft_head(builder, *model.draft_head, embedded,
                   builder.place("outputs", model.hidden_size));
    draft_calls_ = builder.take_calls();
  }
  places_ = builder.places;
  looked_up_width_ = builder.looked_up_width;
  kv_cache_shape_ = builder.kv_cache;
  window_cache_shape_ = builder.window_cache;
  state_shape_ = builder.state;
}

void Model::add_embedding(ModelBuilder& builder, ScratchId out) const {
  builder.calls.emplace_back(
      [out, table = embedding_.get()](Backend& backend, const Batch& batch, Scratch& s) {
        backend.embed(batch, *table, s[out]);
      });
}

void Model::build_layers(ModelBuilder& builder) {
  const Architecture& model = builder.model;
  const ModelPart& part = builder.part;
  if (needs_embedding(model, part)) {
    const bool is_stream = part.embedding && model.streams == 1;
    const ScratchId embedded =
        is_stream ? builder.hidden() : builder.place("embedded", model.hidden_size);
    add_embedding(builder, embedded);
    if (model.may_see_images) add_image_values(builder, embedded);
    if (part.embedding && !is_stream) {
      builder.add_map(embedded,
                      {.groups = model.streams,
                       .width = model.hidden_size,
                       .in = {0, Operand::Spread::kPerColumn}},
                      builder.hidden());
    }
    if (model.layer_inputs && part.layers > 0)
      add_layer_inputs(builder, *model.layer_inputs, embedded);
  }
  for (int index = part.first_layer; index < part.first_layer + part.layers; ++index) {
    builder.store.begin_layer(model.layer_count() - index);
    add_layer(builder, model.layers[index]);
  }
  builder.store.begin_layer(0);
  calls_ = builder.take_calls();
}

void Model::build_head(ModelBuilder& builder, const std::optional<QuantizedTensor>& embedding) {
  const Architecture& model = builder.model;
  builder.for_logits = true;
  head_input_ = builder.place("selected", model.stream_width());
  if (model.final_gates) {
    head_input_ = add_stream_mean(builder, *model.final_gates, head_input_);
    head_calls_ = builder.take_calls();
  }
  builder.for_logits = false;
  if (!model.head.empty()) head_ = builder.store.store_linear(read_head(builder, embedding));
  if (!model.final_gates) {
    // It takes the logits' scale, so that the head can share the embedding's values.
    final_norm_ = builder.store.store_row_map(
        RowMapSpec::of(builder.read_stream_norm(model.final_norm, model.logit_scale)));
  }
  if (model.logit_cap == 0) return;
  logit_cap_ = builder.store.store_row_map({.width = model.vocab_size,
                                            .in_scale = static_cast<float>(1 / model.logit_cap),
                                            .activation = Activation::kTanh,
                                            .scale = static_cast<float>(model.logit_cap)});
}

void Model::allocate_caches(Backend& backend, int pages, int window_pages) const {
  backend.allocate_cache(kv_cache_shape_, pages);
  if (window_cache_shape_.window > 0) backend.allocate_cache(window_cache_shape_, window_pages);
}

Scratch Model::make_scratch(Backend& backend, int max_tokens) const {
  Scratch s;
  std::map<std::string, Activations*> named;
  for (const auto& [name, width, for_logits] : places_) {
    s.places.push_back(backend.make_activations(for_logits ? kMaxLogitRows : max_tokens, width));
    named[name] = s.places.back().get();
  }
  s.hidden = named["hidden"];
  s.selected = named["selected"];
  s.outputs = named["outputs"];
  s.lent = named["lent"];
  s.logits = backend.make_activations(kMaxLogitRows, logit_count_);
  s.looked_up.reserve(static_cast<size_t>(max_tokens) * looked_up_width_);
  return s;
}

uint64_t Model::scratch_bytes(int max_tokens) const {
  int64_t floats = int64_t{kMaxLogitRows} * logit_count_ + int64_t{max_tokens} * looked_up_width_;
  for (const PlaceShape& place : places_) {
    floats += int64_t{place.for_logits ? kMaxLogitRows : max_tokens} * place.width;
  }
  return sizeof(float) * floats;
}

void Model::forward(Backend& backend, const Batch& batch, Scratch& s) const {
  backend.begin_step(batch);
  run(calls_, backend, batch, s);
}

void Model::compute_logits(Backend& backend, std::span<const int32_t> rows, Scratch& s) const {
  backend.gather_rows(*s.hidden, rows, *s.selected);
  run(head_calls_, backend, {}, s);
  if (final_norm_) backend.map_rows(*s.selected, nullptr, *final_norm_, *s.selected);
  if (head_) backend.linear(s[head_input_], *head_, *s.logits, Epilogue::kStore);
  if (logit_cap_) backend.map_rows(*s.logits, nullptr, *logit_cap_, *s.logits);
}

void Model::keep_outputs(Backend& backend, std::span<const int32_t> rows, Scratch& s) const {
  backend.gather_rows(*s.hidden, rows, *s.outputs);
  backend.map_rows(*s.outputs, nullptr, *final_norm_, *s.outputs);
}

void Model::forward_draft(Backend& backend, const Batch& batch, Scratch& s) const {
  backend.begin_step(batch);
  run(draft_calls_, backend, batch, s);
}

void Model::compute_draft_logits(Backend& backend, std::span<const int32_t> rows,
                                 Scratch& s) const {
  backend.gather_rows(*s.outputs, rows, *s.selected);
  backend.linear(*s.selected, *head_, *s.logits, Epilogue::kStore);
}

}  // namespace octavo
