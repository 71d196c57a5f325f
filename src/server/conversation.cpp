#include "server/conversation.h"

#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "engine/engine.h"
#include "engine/model_text.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

constexpr size_t kMaxTools = 1024;

template <class Read>
Json read_each(const JsonField& array, Read read) {
  if (array.size() == 0) array.fail("must not be empty");
  Json values = Json::array();
  for (size_t index = 0; index < array.size(); ++index) {
    values.push_back(read(array.element(index).required()));
  }
  return values;
}

std::string read_text_part(const JsonField& part) {
  if (part.is_string()) return part.required_string();
  const std::string type = part["type"].required_string();
  if (type == "text" || type == "input_text" || type == "output_text") {
    return part["text"].required_string();
  }
  if (type == "refusal") return part["refusal"].required_string();
  part.fail(fmt::format("has the type {}, but only text is supported", quoted_excerpt(type)));
}

// Clients send back what the model wrote, also when it was cut off. That must not end their chat.
Json read_arguments(const JsonField& field) {
  if (!field.is_string()) return field.present() ? *field.as_object() : Json::object();
  try {
    Json arguments = parse_json(field.required_string(), "arguments");
    return arguments.is_object() ? std::move(arguments) : Json::object();
  } catch (const InputError&) {
    return Json::object();
  }
}

Json read_tool_call(const JsonField& field) {
  const JsonField function = field["function"].required();
  Json call;
  if (const auto id = field["id"].as_string()) call["id"] = *id;
  call["type"] = "function";
  call["function"]["name"] = function["name"].required_string();
  call["function"]["arguments"] = read_arguments(function["arguments"]);
  return call;
}

Json read_message(const JsonField& field) {
  const std::string role = field["role"].required_string();
  Json message;
  message["role"] = role == "developer" ? "system" : role;
  message["content"] = read_content(field["content"]);
  for (const char* key : {"name", "tool_call_id"}) {
    if (const auto value = field[key].as_string()) message[key] = *value;
  }
  auto reasoning = field["reasoning"].as_string();
  if (!reasoning) reasoning = field["reasoning_content"].as_string();
  if (reasoning) {
    message["reasoning"] = *reasoning;
    message["reasoning_content"] = *reasoning;
  }
  // Templates test for the key, so an empty list is left out.
  if (field["tool_calls"].size() > 0) {
    message["tool_calls"] = read_each(field["tool_calls"], read_tool_call);
  }
  return message;
}

// Templates print a tool as JSON, so the keys have vLLM's order whatever the client's was.
Json read_tool(const JsonField& field) {
  if (field["type"].as_string().value_or("function") != "function") {
    field["type"].fail_type("'function'");
  }
  const JsonField function = field["function"].required();
  const auto description = function["description"].as_string();
  const Json* parameters = function["parameters"].as_object();
  Json tool;
  tool["type"] = "function";
  tool["function"]["name"] = function["name"].required_string();
  if (function["name"].unused()) function["name"].fail("must not be empty");
  tool["function"]["description"] = description ? Json(*description) : Json();
  tool["function"]["parameters"] = parameters != nullptr ? *parameters : Json();
  return tool;
}

ChatOptions read_chat_options(const JsonField& body) {
  if (!body["chat_template"].unused()) {
    body["chat_template"].fail("cannot be set by a request. Start the server with --chat-template");
  }
  const ChatOptions options{
      .add_generation_prompt = body["add_generation_prompt"].as_bool().value_or(true),
      .continue_final_message = body["continue_final_message"].as_bool().value_or(false)};
  if (options.continue_final_message && options.add_generation_prompt) {
    body["continue_final_message"].fail("needs `add_generation_prompt` to be false");
  }
  return options;
}

// `chat_template_kwargs`, and the fields that stand for template variables.
Json read_template_variables(const JsonField& body, const Json* defaults) {
  const JsonField kwargs = body["chat_template_kwargs"];
  for (const char* key : {"messages", "tools", "add_generation_prompt", "chat_template"}) {
    if (kwargs[key].present()) kwargs[key].fail("is not a variable that a request may set here");
  }
  Json variables = defaults != nullptr ? *defaults : Json::object();
  if (kwargs.present()) variables.update(*kwargs.as_object());
  if (body["documents"].size() > 0) variables["documents"] = *body["documents"].as_json();
  if (const auto effort = body["reasoning_effort"].as_string()) {
    variables["reasoning_effort"] = *effort;
    if (!kwargs["enable_thinking"].present()) variables["enable_thinking"] = *effort != "none";
  }
  return variables;
}

// For a template that takes a system message only as the first: those at the start become one, and
// later ones the user's. Moving these to the start would change the prefix that is cached.
Json fold_system_messages(Json messages) {
  Json folded = Json::array();
  for (Json& message : messages) {
    if (message["role"] == "system" && !folded.empty()) {
      if (folded.back()["role"] == "system") {
        folded.back()["content"].get_ref<std::string&>() +=
            "\n\n" + message["content"].get<std::string>();
        continue;
      }
      message["role"] = "user";
    }
    folded.push_back(std::move(message));
  }
  return folded;
}

}  // namespace

std::string read_content(const JsonField& content) {
  if (content.is_string()) return content.required_string();
  if (content.present() && !content.is_array()) content.fail_type("a string or an array of parts");
  std::string text;
  for (size_t index = 0; index < content.size(); ++index) {
    if (index > 0) text += '\n';
    text += read_text_part(content.element(index));
  }
  return text;
}

Json read_messages(const JsonField& messages) {
  return read_each(messages.required(), read_message);
}

TemplateHabits find_model_habits(const Engine& engine, const RouteSettings& settings) {
  if (!engine.text().has_chat_template()) return {};
  return find_habits(engine.chat_template(), settings.parsers);
}

Conversation read_conversation(const JsonField& body, const ServedModel& model) {
  Json messages = read_messages(body["messages"]);
  if (!model.habits.takes_late_system) messages = fold_system_messages(std::move(messages));
  const Json variables =
      read_template_variables(body, model.settings.default_chat_template_kwargs.get());
  Conversation conversation;
  if (const JsonField tools = body["tools"]; tools.present()) {
    tools.limit_elements(kMaxTools);
    conversation.tools = std::make_shared<const Json>(read_each(tools, read_tool));
  }
  ChatOptions options = read_chat_options(body);
  options.tools = conversation.tools.get();
  options.variables = &variables;
  const EncodeOptions encoding{body["add_special_tokens"].as_bool().value_or(false)};

  const std::string text = model.engine.chat_template().render(messages, options);
  const std::string continued = options.continue_final_message ? messages.back()["content"] : "";
  const bool thinking_is_off = variables.value("enable_thinking", Json()) == false;
  conversation.answer_start = find_answer_start(model.habits, {text, continued, thinking_is_off});
  conversation.tokens = model.engine.tokenizer().encode(text, encoding);
  return conversation;
}

}  // namespace octavo
