#pragma once

#include "base/json_field.h"
#include "server/tool_list.h"

namespace octavo {

// From Anthropic's `system` and `messages`, whose blocks may change the tools. Throws a
// RequestError.
std::vector<ChatMessage> read_anthropic_history(const JsonField& body, ToolList& tools,
                                                ChatImages& images);

}  // namespace octavo
