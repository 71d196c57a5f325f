#pragma once

#include <string>
#include <string_view>

namespace octavo {

// A command that asks the server one question: a chat if the model has a template.
std::string curl_example(std::string_view url, const std::string& model_name, bool can_chat);

}  // namespace octavo
