// A chat as every API, command and library call builds it, and as it goes to the template.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/marked_text.h"

namespace octavo {

class ChatTemplate;

// One that the model made in an earlier turn.
struct PastCall {
  std::optional<std::string> id;
  std::string name;
  Json arguments = Json::object();
};

struct ChatMessage {
  std::string role;
  std::string content;
  std::optional<std::string> name;
  // Of the call that a tool's result answers.
  std::optional<std::string> call_id;
  std::optional<std::string> reasoning;
  std::vector<PastCall> calls;
  // The template gets the reasoning as a part of the content.
  bool has_thinking_part = false;
};

struct Tool {
  std::string name;
  std::optional<std::string> description;
  // A JSON schema, or null.
  Json parameters;
  // Its calls are held to the schema. The template does not see this.
  bool strict = false;
};

// As a request names it.
struct ImageSource {
  std::string url;
  // The part of the request, for messages.
  std::string field;
  // It stays in an agent's history, so refusing it would end the agent's work.
  bool is_tool_result = false;
  // The client has asked for another level of detail than the model's own.
  bool has_detail = false;
};

// An image stands in a message's content as a mark, so that it moves with the text around it. Marks
// are not UTF-8, so no text can spell one.
class ChatImages {
 public:
  ChatImages() = default;
  explicit ChatImages(bool are_accepted) : are_accepted_(are_accepted) {}

  bool are_accepted() const { return are_accepted_; }
  bool empty() const { return sources_.empty(); }
  // Returns its mark.
  std::string add(ImageSource source);
  // Goes through the marks in order. Where `visit` returns a text, that replaces the mark.
  void for_each(std::span<ChatMessage> messages,
                const std::function<std::optional<std::string>(const ImageSource&)>& visit) const;

 private:
  bool are_accepted_ = false;
  std::vector<ImageSource> sources_;
};

struct Conversation {
  std::vector<ChatMessage> messages;
  std::vector<Tool> tools;
  ChatImages images;
  // Further variables of the template, such as `enable_thinking`.
  Json variables = Json::object();
  bool add_generation_prompt = true;
  // The answer continues the last message.
  bool continue_final_message = false;

  bool thinking_is_off() const { return variables.value("enable_thinking", Json()) == false; }
};

// Adds to the text, after a blank line unless it is empty.
void add_paragraph(std::string& text, std::string_view paragraph);
// Adds the next part of a content: on a new line, unless an image parts the two.
void add_part(std::string& content, std::string_view part);

// These give the arrays that templates expect.
Json messages_json(std::span<const ChatMessage> messages, bool has_images = false);
Json tools_json(std::span<const Tool> tools);

// Throws an InputError if the template refuses the conversation.
MarkedText render(const ChatTemplate& chat_template, const Conversation& conversation);

}  // namespace octavo
