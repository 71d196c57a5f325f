// Json's own pointers throw, know no percent escapes and do not count their work.
#include "text/json_reference.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/strings.h"

namespace octavo {
namespace {

void replace_all(std::string& text, std::string_view from, char to) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const bool matches = text.compare(at, from.size(), from) == 0;
    result += matches ? to : text[at];
    at += matches ? from.size() : 1;
  }
  text = std::move(result);
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const char* digits = text.data() + at + 1;
    uint8_t byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return result;
}

const Json* find_child(const Json& parent, std::string key) {
  replace_all(key, "~1", '/');
  replace_all(key, "~0", '~');
  if (parent.is_object()) return parent.contains(key) ? &parent[key] : nullptr;
  const size_t index = parse_number<size_t>(key).value_or(parent.size());
  return parent.is_array() && index < parent.size() ? &parent[index] : nullptr;
}

}  // namespace

bool is_local_reference(std::string_view reference) {
  return reference == "#" || reference.starts_with("#/");
}

const Json* find_referenced(const Json& document, std::string_view reference,
                            const std::function<void(const Json&)>& on_search) {
  if (!is_local_reference(reference)) return nullptr;
  const std::string pointer = percent_decoded(reference);
  const Json* value = &document;
  for (size_t at = 1; value != nullptr && at < pointer.size();) {
    const size_t end = std::min(pointer.find('/', at + 1), pointer.size());
    if (on_search) on_search(*value);
    value = find_child(*value, pointer.substr(at + 1, end - at - 1));
    at = end;
  }
  return value;
}

}  // namespace octavo
