#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace octavo::jinja {

// Python's str(). An undefined value prints as nothing.
std::string to_text(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

// Python's json.dumps().
std::string to_json(const Value& value, const JsonStyle& style);

}  // namespace octavo::jinja
