#pragma once

#include <vector>

#include "engine/request.h"
#include "server/chat_request.h"
#include "server/route.h"

namespace octavo {

struct ChatPrompt {
  std::vector<TokenId> tokens;
  AnswerStart answer_start = AnswerStart::kContent;
  std::vector<PromptImage> images;
};

// Throws a RequestError that names the element at fault, also for one that the template would drop.
ChatPrompt encode_prompt(ChatRequest chat, const ServedModel& model);

}  // namespace octavo
