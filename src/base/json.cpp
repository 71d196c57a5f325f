#include "base/json.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/text_file.h"

namespace octavo {
namespace {

// A pass of its own, since the parser's callback rescans an array after each element.
void check_limits(std::string_view text, std::string_view origin) {
  std::vector<int> keys_per_level;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      if (keys_per_level.size() == kMaxJsonDepth) {
        throw_input_error("{}: JSON is nested more than {} levels deep.", origin, kMaxJsonDepth);
      }
      keys_per_level.push_back(0);
    } else if (keys_per_level.empty()) {
      continue;
    } else if (c == '}' || c == ']') {
      keys_per_level.pop_back();
    } else if (c == ':' && ++keys_per_level.back() > kMaxJsonObjectKeys) {
      throw_input_error("{}: a JSON object has more than {} keys.", origin, kMaxJsonObjectKeys);
    }
  }
}

// Drops the library's error code, and its copy of the input, which can be huge.
std::string_view plain_reason(std::string_view what) {
  constexpr size_t kMaxBytes = 200;
  what.remove_prefix(what.find("] ") + 2);
  return what.substr(0, std::min(what.find("; last read"), kMaxBytes));
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  check_limits(text, origin);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw_input_error("{}: not valid JSON ({}).", origin, plain_reason(error.what()));
  }
}

Json read_json_object(const std::filesystem::path& path) {
  Json value = parse_json(read_text_file(path), path.string());
  if (!value.is_object()) {
    throw_input_error("{}: expected a JSON object, but found {}.", path.string(),
                      value.type_name());
  }
  return value;
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace octavo
