#include "embed/embedder.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "embed/encoder_engine.h"
#include "engine/engine.h"

namespace octavo {

Embedder::Embedder(const EngineOptions& options, const EmbedderPlan& plan)
    : pooling_(plan.pooling),
      scores_(plan.scores()),
      score_is_sigmoid_(plan.sentences.score_is_sigmoid.value_or(
          plan.encoder && plan.encoder->config.score_is_sigmoid)),
      kept_dimensions_(plan.sentences.kept_dimensions.value_or(INT_MAX)) {
  if (plan.encoder) {
    text_.emplace(options, plan);
    width_ = plan.encoder->config.shape.width;
    service_ = start_encoder(options, plan);
    return;
  }
  auto engine = std::make_unique<Engine>(options_for_vectors(options));
  text_.emplace(engine->tokenizer(), plan.sentences, engine->vocab_size(),
                std::min(plan.max_tokens, engine->max_model_len()));
  width_ = engine->hidden_size();
  service_ = std::move(engine);
}

void Embedder::check_dimensions(int dimensions) const {
  if (dimensions == width_ || dimensions == usual_dimensions()) return;
  if (!pooling_.is_matryoshka) {
    throw_input_error(
        "must be {}, since the model does not say that it was trained for shorter vectors. If it "
        R"(was, serve it with --hf-overrides '{{"is_matryoshka": true}}')",
        usual_dimensions());
  }
  if (dimensions > width_) throw_input_error("must be at most {}", width_);
  if (pooling_.dimensions.empty() || std::ranges::count(pooling_.dimensions, dimensions) > 0)
    return;
  throw_input_error("must be one of {}", fmt::join(pooling_.dimensions, ", "));
}

void normalize_vector(std::span<float> vector) {
  // As in PyTorch.
  constexpr double kLeastLength = 1e-12;
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace octavo
