// Typed access to the parts of tokenizer.json. All of these throw an InputError.
#pragma once

#include <simdjson.h>

#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace octavo::bpe {

using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;
using std::string_view;

template <class T>
T as(element value, string_view what) {
  T result{};
  if (value.get(result) == simdjson::SUCCESS) return result;
  const char* wanted = std::is_same_v<T, object>     ? "an object"
                       : std::is_same_v<T, array>    ? "a list"
                       : std::is_same_v<T, bool>     ? "true or false"
                       : std::is_same_v<T, uint64_t> ? "a whole number, 0 or more"
                                                     : "a string";
  throw_input_error("\"{}\" must be {}, but it is {:.40}. Download the file again.", what, wanted,
                    simdjson::minify(value));
}

// Null counts as absent.
template <class T>
std::optional<T> optional_field(object parent, string_view name) {
  element value;
  if (parent[name].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return as<T>(value, name);
}

template <class T>
T field(object parent, string_view name) {
  if (const std::optional<T> value = optional_field<T>(parent, name)) return *value;
  throw_input_error("\"{}\" is missing. Download the file again.", name);
}

inline bool flag(object parent, string_view name, bool fallback = false) {
  return optional_field<bool>(parent, name).value_or(fallback);
}

[[noreturn]] inline void refuse_part(string_view part, string_view name) {
  throw_input_error(
      "the {} \"{}\" is not supported. Octavo reads BPE tokenizers that are byte-level, as Qwen's "
      "is, or have SentencePiece's byte fallback, as Gemma's does.",
      part, name);
}

inline string_view type_of(object step) { return field<string_view>(step, "type"); }

inline void append_steps(object step, string_view list_name, std::vector<object>& steps) {
  if (type_of(step) != "Sequence") return steps.push_back(step);
  for (const element inner : field<array>(step, list_name)) {
    append_steps(as<object>(inner, list_name), list_name, steps);
  }
}

// The steps of one stage, with each Sequence opened.
inline std::vector<object> steps_of(object root, string_view stage, string_view list_name) {
  std::vector<object> steps;
  if (const auto step = optional_field<object>(root, stage)) append_steps(*step, list_name, steps);
  return steps;
}

}  // namespace octavo::bpe
