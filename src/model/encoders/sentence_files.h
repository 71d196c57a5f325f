// What sentence-transformers saves about the texts that go into a model, and the numbers that
// leave.
#pragma once

#include <optional>
#include <string>

namespace octavo {

class ModelSource;

inline constexpr const char* kModulesFile = "modules.json";

struct SentenceSettings {
  // The length that it was trained for.
  std::optional<int> max_tokens;
  // Of a text that has to be cut.
  bool keeps_end = false;
  bool lower_case = false;
  // Put before every text, or before the first of two.
  std::string prompt;
  // A vector is cut to this length, after it has been normalized.
  std::optional<int> kept_dimensions;
  // It outranks what config.json says.
  std::optional<bool> score_is_sigmoid;
};

// `scores` is true for a cross-encoder. Throws an InputError.
SentenceSettings read_sentence_settings(ModelSource& source, bool scores);

}  // namespace octavo
