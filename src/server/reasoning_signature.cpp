#include "server/reasoning_signature.h"

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json.h"
#include "text/base64.h"

namespace octavo {
namespace {

// Base64 follows it, and it is Base64 itself. What is encoded is a JSON string, so that reading it
// back checks that it is whole, and is text.
constexpr std::string_view kPrefix = "octavo01";

}  // namespace

std::string pack_reasoning(const std::string& reasoning) {
  return std::string(kPrefix) + to_base64(dump_json(reasoning));
}

std::optional<std::string> unpack_reasoning(const JsonField& signature) {
  const std::string text = signature.as_string().value_or("");
  if (!text.starts_with(kPrefix)) return std::nullopt;
  const std::string json = from_base64(std::string_view(text).substr(kPrefix.size())).value_or("");
  const Json reasoning = json.starts_with('"') ? Json::parse(json, nullptr, false) : Json();
  if (!reasoning.is_string()) signature.fail("is damaged. Send it as it came, or leave it out");
  return reasoning.get<std::string>();
}

}  // namespace octavo
