#include "server/chat_prompt.h"

#include <algorithm>
#include <utility>

#include "base/excerpt.h"
#include "engine/engine.h"
#include "engine/vision.h"
#include "loader/model_text.h"
#include "server/chat_images.h"

namespace octavo {
namespace {

// Every string in the value.
void change_text(Json& value) {
  if (value.is_string()) value.get_ref<std::string&>() += '?';
  if (!value.is_structured()) return;
  for (Json& part : value) change_text(part);
}

// A template ignores what it has no place for, and the model would then make it up. So each part of
// a request that not every template knows is changed, and the prompt must change with it.
void refuse_dropped_parts(const ChatRequest& chat, const ChatTemplate& chat_template,
                          const std::string& prompt) {
  const auto is_dropped = [&](const auto& change) {
    Conversation changed = chat.conversation;
    change(changed);
    try {
      return render(chat_template, changed).str() == prompt;
    } catch (const InputError&) {
      return false;
    }
  };
  constexpr std::string_view kNotShown =
      "would not reach the model, since its chat template does not show them. Leave them out, or "
      "serve a model whose template does";

  const auto rename_tools = [](Conversation& changed) {
    for (Tool& tool : changed.tools) tool.name += '?';
  };
  if (!chat.conversation.tools.empty() && chat.tool_choice.mode != ToolChoice::Mode::kNone &&
      is_dropped(rename_tools)) {
    chat.body["tools"].fail(kNotShown);
  }

  const auto change_documents = [](Conversation& changed) {
    change_text(changed.variables["documents"]);
  };
  const JsonField documents = chat.body["documents"];
  if (documents.size() > 0 && is_dropped(change_documents)) documents.fail(kNotShown);

  const auto change_unusual = [](Conversation& changed) {
    for (ChatMessage& message : changed.messages) {
      if (!is_usual_role(message.role)) message.content += '?';
    }
  };
  const std::vector<ChatMessage>& messages = chat.conversation.messages;
  const auto unusual = std::ranges::find_if_not(messages, is_usual_role, &ChatMessage::role);
  if (unusual != messages.end() && is_dropped(change_unusual)) {
    chat.messages.fail(
        fmt::format("has the role {}, which the model's chat template leaves out. Use system, "
                    "user, assistant or tool",
                    quoted_excerpt(unusual->role)));
  }
}

}  // namespace

TemplateTraits find_model_traits(const Engine& engine, const RouteSettings& settings) {
  if (!engine.text().has_chat_template()) return {};
  return find_traits(engine.chat_template(), settings.parsers);
}

ChatPrompt encode_prompt(ChatRequest chat, const ServedModel& model) {
  const ModelText& text = model.engine.text();
  Conversation& conversation = chat.conversation;
  if (conversation.messages.empty()) chat.messages.fail("must not be empty");
  if (!chat.body["chat_template"].unused()) {
    chat.body["chat_template"].fail(
        "cannot be set by a request. Start the server with --chat-template");
  }
  if (!model.traits.shows_tools && chat.tool_choice.mode == ToolChoice::Mode::kNone) {
    conversation.tools.clear();
  }
  text.fit(conversation, model.traits);
  // Only now, since fitting may move messages.
  auto images = load_images(conversation, model);
  const MarkedText prompt = render(text.chat_template(), conversation);
  refuse_dropped_parts(chat, text.chat_template(), prompt.str());

  RenderedPrompt rendered{.text = prompt.str(), .thinking_is_off = conversation.thinking_is_off()};
  if (conversation.continue_final_message)
    rendered.continued = conversation.messages.back().content;
  ChatPrompt encoded = {text.tokenizer().encode(prompt, {chat.add_special_tokens}),
                        find_answer_start(model.traits, rendered)};
  if (!images.empty())
    encoded.images = model.engine.vision()->place(std::move(images), encoded.tokens);
  return encoded;
}

}  // namespace octavo
