#pragma once

#include <string>
#include <string_view>

namespace octavo {

enum class ExampleKind { kChat, kCompletion, kEmbedding, kRerank };

// A command that asks the server one question.
std::string curl_example(std::string_view url, const std::string& model_name, ExampleKind kind);

}  // namespace octavo
