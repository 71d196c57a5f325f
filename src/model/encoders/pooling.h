// How a model's rows become one vector for a text.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/json_object.h"

namespace octavo {

class ModelSource;

struct Pooling {
  enum class Rows { kFirst, kMean, kLargest, kLast };

  // Before `dimensions` and `normalizes`.
  std::vector<float> pool(std::span<const float> values, size_t width) const;

  // Such as "vectors by mean pooling, of length 1".
  std::string describe() const;

  Rows rows = Rows::kFirst;
  bool normalizes = true;
  // The start of a vector is a vector too: of any of these lengths, or of any if there are none.
  bool is_matryoshka = false;
  std::vector<int> dimensions;
};

// From sentence-transformers' files, or else `usual` with a unit length. `overrides` is
// --pooler-config. Throws an InputError.
Pooling read_pooling(ModelSource& source, Pooling::Rows usual, bool has_prompt,
                     const JsonObject& overrides);

// Whether those files say that the model is for vectors.
bool has_pooling_files(ModelSource& source);

}  // namespace octavo
