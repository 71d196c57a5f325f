#include "chat/conversation.h"

#include "base/strings.h"
#include "text/chat_template.h"

namespace octavo {
namespace {

// Around an image's number.
constexpr char kImageEdge = '\xFF';

// Texts and numbers take turns, and a text is first and last.
std::vector<std::string_view> cut_at_images(std::string_view content) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0; (at = content.find(kImageEdge)) != content.npos;) {
    pieces.push_back(content.substr(0, at));
    content.remove_prefix(at + 1);
  }
  pieces.push_back(content);
  return pieces;
}

Json content_json(const std::string& content, bool has_marks) {
  if (!has_marks || content.find(kImageEdge) == content.npos) return content;
  Json parts = Json::array();
  bool is_image = true;
  for (const std::string_view piece : cut_at_images(content)) {
    is_image = !is_image;
    if (is_image) {
      parts.push_back({{"type", "image"}});
    } else if (!piece.empty()) {
      parts.push_back({{"type", "text"}, {"text", piece}});
    }
  }
  return parts;
}

}  // namespace

std::string ChatImages::add(ImageSource source) {
  sources_.push_back(std::move(source));
  return kImageEdge + std::to_string(sources_.size() - 1) + kImageEdge;
}

void ChatImages::for_each(
    std::span<ChatMessage> messages,
    const std::function<std::optional<std::string>(const ImageSource&)>& visit) const {
  if (sources_.empty()) return;
  for (ChatMessage& message : messages) {
    const std::vector<std::string_view> pieces = cut_at_images(message.content);
    std::string content(pieces.front());
    for (size_t i = 1; i + 1 < pieces.size(); i += 2) {
      const ImageSource& source = sources_.at(parse_number<size_t>(pieces[i]).value());
      content += visit(source).value_or(kImageEdge + std::string(pieces[i]) + kImageEdge);
      content += pieces[i + 1];
    }
    message.content = std::move(content);
  }
}

void add_part(std::string& content, std::string_view part) {
  if (!content.ends_with(kImageEdge) && !part.starts_with(kImageEdge)) content += '\n';
  content += part;
}

void add_paragraph(std::string& text, std::string_view paragraph) {
  text.append(text.empty() ? "" : "\n\n").append(paragraph);
}

// Templates test for keys, so what a message lacks is left out.
Json messages_json(std::span<const ChatMessage> messages, bool has_images) {
  Json list = Json::array();
  for (const ChatMessage& message : messages) {
    Json& json = list.emplace_back();
    json["role"] = message.role;
    json["content"] = content_json(message.content, has_images);
    if (message.has_thinking_part) {
      json["content"] = Json::array({{{"type", "thinking"}, {"thinking", *message.reasoning}}});
      if (!message.content.empty())
        json["content"].push_back({{"type", "text"}, {"text", message.content}});
    }
    if (message.name) json["name"] = *message.name;
    if (message.call_id) json["tool_call_id"] = *message.call_id;
    for (const char* key : {"reasoning", "reasoning_content"}) {
      if (message.reasoning) json[key] = *message.reasoning;
    }
    for (const PastCall& call : message.calls) {
      Json& entry = json["tool_calls"].emplace_back();
      if (call.id) entry["id"] = *call.id;
      entry["type"] = "function";
      entry["function"]["name"] = call.name;
      entry["function"]["arguments"] = call.arguments;
    }
  }
  return list;
}

// Templates print a tool as JSON, so the keys have vLLM's order whatever the client's was.
Json tools_json(std::span<const Tool> tools) {
  Json list = Json::array();
  for (const Tool& tool : tools) {
    Json& json = list.emplace_back();
    json["type"] = "function";
    json["function"]["name"] = tool.name;
    json["function"]["description"] = tool.description ? Json(*tool.description) : Json();
    json["function"]["parameters"] = tool.parameters;
  }
  return list;
}

MarkedText render(const ChatTemplate& chat_template, const Conversation& conversation) {
  const Json tools = tools_json(conversation.tools);
  return chat_template.render(messages_json(conversation.messages, !conversation.images.empty()),
                              {.add_generation_prompt = conversation.add_generation_prompt,
                               .continue_final_message = conversation.continue_final_message,
                               .tools = tools.empty() ? nullptr : &tools,
                               .variables = &conversation.variables});
}

}  // namespace octavo
