#include "server/anthropic/messages_history.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chat/messages.h"
#include "server/anthropic/messages_tools.h"
#include "server/left_out.h"
#include "server/reasoning_signature.h"

namespace octavo {
namespace {

// Blocks that are not text are refused, unless a tool gave them: an agent can't help that.
enum class Author { kClient, kTool };

using Lines = std::optional<std::string>;

void append_line(Lines& text, const std::string& line) {
  if (text) return add_part(*text, line);
  text = line;
}

bool has_failed(const JsonField& result) {
  const std::string status = result["status"].as_string().value_or("completed");
  if (status != "completed" && status != "failed") {
    result["status"].fail_type("'completed' or 'failed'");
  }
  return result["is_error"].as_bool().value_or(false) || status == "failed";
}

ImageSource image_of(const JsonField& source, Author author) {
  const bool is_inline = source["type"].required_string() == "base64";
  const JsonField field = source[is_inline ? "data" : "url"];
  return {(is_inline ? "data:;base64," : "") + field.as_string().value_or(""), field.path(),
          author == Author::kTool};
}

class HistoryReader {
 public:
  HistoryReader(ToolList& tools, ChatImages& images) : tools_(tools), images_(images) {}

  std::vector<ChatMessage> read(const JsonField& body) {
    const std::vector<JsonField> fields = body["messages"].required().elements();
    if (fields.empty()) body["messages"].fail("must not be empty");
    size_t last_user = 0;
    for (size_t index = 0; index < fields.size(); ++index) {
      if (fields[index]["role"].as_string() == "user") last_user = index;
    }
    add_system(system_text(body["system"]));
    for (size_t index = 0; index < fields.size(); ++index) {
      add_message(fields[index], index < last_user);
    }
    return std::move(messages_);
  }

 private:
  void add_message(const JsonField& field, bool user_follows) {
    const std::string role = field["role"].required_string();
    if (role == "system") {
      const Lines text = system_text(field["content"]);
      if (!user_follows || field["clear_at"].as_string() != "next_user_message") add_system(text);
      return;
    }
    if (role != "user" && role != "assistant") {
      field["role"].fail_type("'user', 'assistant' or 'system'");
    }
    const JsonField content = field["content"].required();
    if (content.is_string()) return messages_.push_back({role, *content.as_string()});
    ChatMessage message{.role = role};
    Lines text;
    const size_t earlier_messages = messages_.size();
    for (const JsonField& block : content.elements()) {
      // Claude Code puts a file that a tool has read after that tool's result.
      add_block(block, messages_.size() > earlier_messages ? Author::kTool : Author::kClient,
                message, text);
    }
    if (!text && !message.reasoning && message.calls.empty()) return;
    message.content = std::move(text).value_or("");
    messages_.push_back(std::move(message));
  }

  void add_system(const Lines& text) {
    if (text) messages_.push_back({"system", *text});
  }

  // Claude Code opens its system prompt with a block that differs in every
  // request, which would keep all that follows out of the prefix cache.
  Lines system_text(const JsonField& content) {
    if (content.is_string()) return content.as_string();
    Lines text;
    for (const JsonField& block : content.elements()) {
      const std::string line = block_text(block, Author::kClient);
      if (!line.starts_with("x-anthropic-billing-header")) append_line(text, line);
    }
    return text;
  }

  void add_block(const JsonField& block, Author author, ChatMessage& message, Lines& content) {
    const std::string type = block["type"].required_string();
    block["toolset_name"].refuse_if_used();
    if (type == "thinking") {
      std::string text = block["thinking"].as_string().value_or("");
      if (text.empty()) text = unpack_reasoning(block["signature"]).value_or("");
      if (!text.empty()) append_line(message.reasoning, text);
    } else if (type == "redacted_thinking") {
      leave_out_field(type);
    } else if (type == "tool_use") {
      const Json* input = block["input"].as_object();
      message.calls.push_back({block["id"].required_string(), block["name"].required_string(),
                               input != nullptr ? *input : Json::object()});
    } else if (type == "tool_result") {
      // Results follow their calls directly, so they come before the rest of their message.
      const std::string text = content_text(block["content"], Author::kTool);
      messages_.push_back({.role = "tool",
                           .content = has_failed(block) ? "Error: " + text : text,
                           .call_id = block["tool_use_id"].required_string()});
    } else {
      append_line(content, block_text(block, author));
    }
  }

  std::string content_text(const JsonField& content, Author author) {
    if (content.is_string()) return *content.as_string();
    Lines text;
    for (const JsonField& block : content.elements()) append_line(text, block_text(block, author));
    return std::move(text).value_or("");
  }

  std::string block_text(const JsonField& block, Author author) {
    if (block.is_string()) return *block.as_string();
    const std::string type = block["type"].as_string().value_or("text");
    if (type == "text") return block["text"].required_string();
    if (type == "tool_reference" || type == "tool_addition" || type == "tool_removal") {
      return change_tools(block, tools_);
    }
    if (type == "image" && images_.are_accepted())
      return images_.add(image_of(block["source"].required(), author));
    if (type == "search_result") return cited_text(block, "source", block["content"], author);
    if (type == "document") {
      const JsonField source = block["source"].required();
      const std::string form = source["type"].required_string();
      if (form == "text" || form == "content") {
        return cited_text(block, "context", source[form == "text" ? "data" : "content"], author);
      }
      if (author == Author::kClient) source["type"].fail_type("'text' or 'content'");
    }
    if (author == Author::kTool) return left_out_part(type, images_);
    if (type == "image") block.fail("is an image, and this model reads only text");
    block["type"].fail_type("that of text, reasoning, or a client's tool call or result");
  }

  // A document or a search result, under its title and the note that `note_key` names.
  std::string cited_text(const JsonField& block, const char* note_key, const JsonField& content,
                         Author author) {
    if (!block["citations"]["enabled"].unused()) leave_out_field("citations");
    Lines text;
    for (const char* key : {"title", note_key}) {
      if (const auto line = block[key].as_string()) append_line(text, *line);
    }
    append_line(text, content_text(content.required(), author));
    return std::move(*text);
  }

  ToolList& tools_;
  ChatImages& images_;
  std::vector<ChatMessage> messages_;
};

}  // namespace

std::vector<ChatMessage> read_anthropic_history(const JsonField& body, ToolList& tools,
                                                ChatImages& images) {
  return HistoryReader(tools, images).read(body);
}

}  // namespace octavo
