// What a chat template shows about its model, found by rendering small conversations with it.
#pragma once

#include <string>
#include <string_view>

#include "text/output/output_format.h"
#include "text/output/output_parser.h"

namespace octavo {

class ChatTemplate;
struct ChatOptions;

// The prompt for the JSON of some messages. Empty if the template refuses them.
std::string try_render(const ChatTemplate& chat_template, std::string_view messages,
                       const ChatOptions& options);

struct TemplateTraits {
  OutputFormat format;
  // The model reasons unless the prompt closes its reasoning for it. Others reason only when the
  // prompt opens it, or have merely inherited a template that prints past reasoning.
  bool reasons_by_default = false;
  // Whether it prints the list of tools, the calls of earlier turns, and a system message.
  bool shows_tools = true;
  bool shows_calls = true;
  bool has_system_turn = true;
  // It fails on a tool without a description, or prints Python's None.
  bool needs_descriptions = false;
  // Whether a tool's result looks any different from a user's message.
  bool marks_results = true;
};

// Each part of `overrides` that is set wins over the template.
TemplateTraits find_traits(const ChatTemplate& chat_template, const OutputFormat& overrides = {});

struct RenderedPrompt {
  std::string_view text;
  // The text of the last message, if the answer continues it.
  std::string_view continued;
  bool thinking_is_off = false;
};

AnswerStart find_answer_start(const TemplateTraits& traits, const RenderedPrompt& prompt);

}  // namespace octavo
