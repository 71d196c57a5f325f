#pragma once

#include <memory>
#include <optional>

#include "loader/engine_options.h"
#include "model/encoders/bert.h"
#include "model/encoders/pooling.h"
#include "model/encoders/sentence_files.h"
#include "ops/numerics.h"

namespace octavo {

// How an encoder will run.
struct EncoderPlan {
  BertConfig config;
  Numerics numerics;
  DType weight_dtype = DType::kFloat32;
  // Without the table of words, which stays in its file.
  uint64_t weight_bytes = 0;
  int threads = 0;
};

// Every decision about a model that gives vectors or scores, before any weight is loaded.
struct EmbedderPlan {
  std::shared_ptr<ModelSource> source;
  // Empty for a decoder, which the engine plans.
  std::optional<EncoderPlan> encoder;
  SentenceSettings sentences;
  Pooling pooling;
  // A decoder's context may be shorter.
  int max_tokens = 0;

  // It takes two texts at once, and has no vectors.
  bool scores() const { return encoder && encoder->config.scores; }
};

// Nothing for a model that writes text. Throws an InputError.
std::optional<EmbedderPlan> plan_embedder(const EngineOptions& options);

// Under which a decoder gives its last token's state.
EngineOptions options_for_vectors(EngineOptions options);

// An encoder's tensors, which may be downloaded.
Bert open_bert(const EmbedderPlan& plan, LoadFormat format);

}  // namespace octavo
