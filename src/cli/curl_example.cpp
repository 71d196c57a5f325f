#include "cli/curl_example.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/printable.h"

namespace octavo {

std::string curl_example(std::string_view url, const std::string& model_name, bool can_chat) {
  Json body;
  body["model"] = model_name;
  if (can_chat) {
    body["messages"][0] = {{"role", "user"}, {"content", "What is the capital of France?"}};
  } else {
    body["prompt"] = "The capital of France is";
  }
  body["temperature"] = 0;
  return fmt::format("curl {} -H 'Content-Type: application/json' -d {}",
                     shell_quote(fmt::format("{}/v1/{}completions", url, can_chat ? "chat/" : "")),
                     shell_quote(dump_json(body)));
}

}  // namespace octavo
