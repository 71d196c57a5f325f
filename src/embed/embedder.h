#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>

#include "embed/embedder_text.h"
#include "engine/service.h"

namespace octavo {

// A model that gives a vector for a text, or a score for two: an encoder, or a decoder.
class Embedder {
 public:
  // Loads it. Throws an InputError.
  Embedder(const EngineOptions& options, const EmbedderPlan& plan);

  // It takes the requests that `text` makes.
  Service& service() const { return *service_; }
  const EmbedderText& text() const { return text_.value(); }

  bool scores() const { return scores_; }
  bool score_is_sigmoid() const { return score_is_sigmoid_; }
  int width() const { return width_; }
  // Fewer if the model's files cut its vectors.
  int usual_dimensions() const { return std::min(kept_dimensions_, width_); }
  bool normalizes() const { return pooling_.normalizes; }
  // Throws an InputError, whose message goes on from the field's name, unless the model was trained
  // to give vectors of this length.
  void check_dimensions(int dimensions) const;

 private:
  Pooling pooling_;
  bool scores_;
  bool score_is_sigmoid_;
  int kept_dimensions_;
  int width_ = 0;
  std::unique_ptr<Service> service_;
  std::optional<EmbedderText> text_;
};

// Scales it to a length of 1.
void normalize_vector(std::span<float> vector);

}  // namespace octavo
