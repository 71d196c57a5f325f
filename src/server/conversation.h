// From OpenAI's `messages` and `tools` to what chat templates expect.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token_id.h"
#include "server/json_field.h"
#include "server/route.h"

namespace octavo {

struct Conversation {
  std::vector<TokenId> tokens;
  // As the template saw them. Null if the request has none.
  std::shared_ptr<const Json> tools;
  AnswerStart answer_start = AnswerStart::kContent;
};

// These throw a RequestError that names the element at fault.

// A string, or parts of text, which are joined with a newline.
std::string read_content(const JsonField& content);
Json read_messages(const JsonField& messages);
// Renders the body's conversation with the model's template, and tokenizes it.
Conversation read_conversation(const JsonField& body, const ServedModel& model);

}  // namespace octavo
