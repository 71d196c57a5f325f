#include "cli/curl_example.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/printable.h"

namespace octavo {

std::string curl_example(std::string_view url, const std::string& model_name, ExampleKind kind) {
  constexpr const char* kQuestion = "What is the capital of France?";
  Json body;
  body["model"] = model_name;
  const char* path = nullptr;
  if (kind == ExampleKind::kEmbedding) {
    path = "embeddings";
    body["input"] = kQuestion;
  } else if (kind == ExampleKind::kRerank) {
    path = "rerank";
    body["query"] = kQuestion;
    body["documents"] = Json::array({"Rome is in Italy.", "Paris is the capital of France."});
  } else if (kind == ExampleKind::kChat) {
    path = "chat/completions";
    body["messages"][0] = {{"role", "user"}, {"content", kQuestion}};
    body["temperature"] = 0;
  } else {
    path = "completions";
    body["prompt"] = "The capital of France is";
    body["temperature"] = 0;
  }
  return fmt::format("curl {} -H 'Content-Type: application/json' -d {}",
                     shell_quote(fmt::format("{}/v1/{}", url, path)), shell_quote(dump_json(body)));
}

}  // namespace octavo
