// Reads a chat in OpenAI's form, which data sets have too. Each function throws a RequestError that
// names the element at fault.
#pragma once

#include <string>
#include <string_view>

#include "base/json_field.h"
#include "base/json_object.h"
#include "chat/conversation.h"

namespace octavo {

inline constexpr size_t kMaxTools = 1024;

// From `messages`, `tools`, `reasoning_effort` and what `read_template_variables` reads.
Conversation read_conversation(const JsonField& body, const JsonObject& default_variables = {},
                               bool takes_images = false);

// The `function` of a tool, a call or a tool choice.
JsonField function_of(const JsonField& field);

// The rest are parts that other APIs share.

std::string read_role(const JsonField& role);
// A string, or parts of text and images.
std::string read_content(const JsonField& content, ChatImages& images);
// The same, but any other part becomes a note that it was left out.
std::string read_tool_result(const JsonField& content, ChatImages& images);
// That note, for a part of this type.
std::string left_out_part(std::string_view type, const ChatImages& images);
// An object, or its text.
Json read_arguments(const JsonField& arguments);
// `function` has the name and the description.
Tool read_tool(const JsonField& function, std::string name, const JsonField& parameters);

// The body's `chat_template_kwargs` and `documents`, over `defaults`.
Json read_template_variables(const JsonField& body, const JsonObject& defaults);
// It also turns reasoning on or off, unless the body's own variables do.
void set_effort(const JsonField& effort, const JsonField& body, Json& variables);

}  // namespace octavo
