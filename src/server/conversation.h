// From OpenAI's `messages` and `tools` to what chat templates expect.
#pragma once

#include <vector>

#include "base/json.h"
#include "base/token_id.h"
#include "server/json_field.h"

namespace octavo {

class Engine;

// These throw a RequestError that names the element at fault.
Json read_messages(const JsonField& messages);
// Null if the request has no tools.
Json read_tools(const JsonField& tools);
// `chat_template_kwargs`, and the fields that stand for template variables.
Json read_template_variables(const JsonField& body);

// Renders the body's conversation with the model's template, and tokenizes it.
std::vector<TokenId> encode_conversation(const JsonField& body, const Engine& engine);

}  // namespace octavo
