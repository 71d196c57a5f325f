#include "chat/messages.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/excerpt.h"

namespace octavo {
namespace {

// Nothing for a part of another kind.
std::optional<std::string> text_of_part(const JsonField& part) {
  if (part.is_string()) return part.required_string();
  const std::string type = part["type"].required_string();
  if (type == "text" || type == "input_text" || type == "output_text") {
    return part["text"].required_string();
  }
  if (type == "refusal") return part["refusal"].required_string();
  return std::nullopt;
}

// In the form of chat completions, or of responses. Nothing for a part of another kind.
std::optional<ImageSource> image_of_part(const JsonField& part) {
  const std::string type = part["type"].required_string();
  if (type != "image_url" && type != "input_image") return std::nullopt;
  const JsonField image = part["image_url"];
  const bool is_nested = image.present() && !image.is_string();
  const JsonField url = is_nested ? image["url"] : image;
  const std::string detail = (is_nested ? image : part)["detail"].as_string().value_or("auto");
  return ImageSource{
      .url = url.as_string().value_or(""), .field = url.path(), .has_detail = detail == "low"};
}

// A result stays in an agent's history, so refusing it would end the agent's work.
std::string read_part(const JsonField& part, bool is_tool_result, ChatImages& images) {
  if (std::optional<std::string> text = text_of_part(part)) return std::move(*text);
  if (auto image = images.are_accepted() ? image_of_part(part) : std::nullopt) {
    image->is_tool_result = is_tool_result;
    return images.add(*std::move(image));
  }
  const std::string type = part["type"].required_string();
  if (is_tool_result) return left_out_part(type, images);
  part.fail(fmt::format("has the type {}, but only {} supported", quoted_excerpt(type),
                        images.are_accepted() ? "text and images are" : "text is"));
}

// With `reasoning`, parts of the type `thinking` go there.
std::string join_parts(const JsonField& content, bool is_tool_result, ChatImages& images,
                       std::optional<std::string>* reasoning = nullptr) {
  if (content.is_string()) return content.required_string();
  if (content.present() && !content.is_array()) content.fail_type("a string or an array of parts");
  std::optional<std::string> text;
  for (size_t index = 0; index < content.size(); ++index) {
    const JsonField field = content.element(index);
    const bool is_thought =
        reasoning != nullptr && !field.is_string() && field["type"].as_string() == "thinking";
    std::string part =
        is_thought ? field["thinking"].required_string() : read_part(field, is_tool_result, images);
    std::optional<std::string>& joined = is_thought ? *reasoning : text;
    if (joined) {
      add_part(*joined, part);
    } else {
      joined = std::move(part);
    }
  }
  return std::move(text).value_or("");
}

PastCall read_past_call(const JsonField& field) {
  const JsonField function = function_of(field);
  return {field["id"].as_string(), function["name"].required_string(),
          read_arguments(function["arguments"])};
}

ChatMessage read_message(const JsonField& field, ChatImages& images) {
  ChatMessage message{.role = read_role(field["role"]),
                      .name = field["name"].as_string(),
                      .call_id = field["tool_call_id"].as_string(),
                      .reasoning = field["reasoning"].as_string()};
  for (const char* key : {"audio", "function_call"}) field[key].refuse_if_used();
  std::string& content = message.content;
  content = join_parts(field["content"], message.role == "tool", images,
                       message.role == "assistant" ? &message.reasoning : nullptr);
  if (!field["refusal"].unused()) {
    content.append(content.empty() ? "" : "\n").append(field["refusal"].required_string());
  }
  if (!message.reasoning) message.reasoning = field["reasoning_content"].as_string();
  for (const JsonField& call : field["tool_calls"].elements()) {
    message.calls.push_back(read_past_call(call));
  }
  return message;
}

}  // namespace

Conversation read_conversation(const JsonField& body, const JsonObject& default_variables,
                               bool takes_images) {
  Conversation conversation = {.images = ChatImages(takes_images)};
  if (body["messages"].required().size() == 0) body["messages"].fail("must not be empty");
  for (const JsonField& field : body["messages"].elements()) {
    conversation.messages.push_back(read_message(field, conversation.images));
  }
  for (const JsonField& field : body["tools"].elements(kMaxTools)) {
    const JsonField function = function_of(field);
    Tool& tool = conversation.tools.emplace_back(
        read_tool(function, function["name"].required_string(), function["parameters"]));
    // Some clients put it beside `function`.
    if (!function["strict"].present()) tool.strict = field["strict"].as_bool().value_or(false);
  }
  conversation.variables = read_template_variables(body, default_variables);
  set_effort(body["reasoning_effort"], body, conversation.variables);
  return conversation;
}

JsonField function_of(const JsonField& field) {
  if (field["type"].as_string().value_or("function") != "function") {
    field["type"].fail_type("'function'");
  }
  return field["function"].required();
}

std::string read_role(const JsonField& role) {
  const std::string name = role.required_string();
  if (name == "function") role.fail("is 'function', which is not supported. Use 'tool'");
  return name == "developer" ? "system" : name;
}

std::string read_content(const JsonField& content, ChatImages& images) {
  return join_parts(content, /*is_tool_result=*/false, images);
}

std::string read_tool_result(const JsonField& content, ChatImages& images) {
  return join_parts(content, /*is_tool_result=*/true, images);
}

std::string left_out_part(std::string_view type, const ChatImages& images) {
  return fmt::format("[{} was left out: this model reads only text{}.]",
                     type.find("image") != std::string_view::npos ? "An image" : "A file",
                     images.are_accepted() ? " and images" : "");
}

// Clients send back what the model wrote, also when it was cut off. That must not end their chat.
Json read_arguments(const JsonField& arguments) {
  if (!arguments.is_string()) return arguments.present() ? *arguments.as_object() : Json::object();
  try {
    Json parsed = parse_json(arguments.required_string(), "arguments");
    return parsed.is_object() ? std::move(parsed) : Json::object();
  } catch (const InputError&) {
    return Json::object();
  }
}

Tool read_tool(const JsonField& function, std::string name, const JsonField& parameters) {
  if (function["name"].present() && function["name"].unused()) {
    function["name"].fail("must not be empty");
  }
  const Json* schema = parameters.as_object();
  return {std::move(name), function["description"].as_string(),
          schema != nullptr ? *schema : Json(), function["strict"].as_bool().value_or(false)};
}

Json read_template_variables(const JsonField& body, const JsonObject& defaults) {
  const JsonField kwargs = body["chat_template_kwargs"];
  for (const char* key : {"messages", "tools", "add_generation_prompt", "chat_template"}) {
    if (kwargs[key].present()) kwargs[key].fail("is not a variable that a request may set here");
  }
  Json variables = *defaults;
  if (kwargs.present()) variables.update(*kwargs.as_object());
  if (body["documents"].size() > 0) variables["documents"] = *body["documents"].as_json();
  return variables;
}

void set_effort(const JsonField& effort, const JsonField& body, Json& variables) {
  const std::optional<std::string> level = effort.as_string();
  if (!level) return;
  variables["reasoning_effort"] = *level;
  if (body["chat_template_kwargs"]["enable_thinking"].present()) return;
  variables["enable_thinking"] = *level != "none";
}

}  // namespace octavo
