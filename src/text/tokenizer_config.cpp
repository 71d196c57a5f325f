#include "text/tokenizer_config.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text_file.h"

namespace octavo {
namespace {

using std::filesystem::path;

const std::string* string_field(const Json& object, const char* name) {
  const auto field = object.find(name);
  return field == object.end() ? nullptr : field->get_ptr<const std::string*>();
}

void read_special_tokens(const Json& object, const path& file, TokenizerConfig& config) {
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == "extra_special_tokens" && value.is_object()) {
      read_special_tokens(value, file, config);
    }
    // Switches such as "add_bos_token" have the same ending.
    if (!name.ends_with("_token") || value.is_boolean()) continue;
    if (value.is_null()) {
      config.special_tokens.erase(name);
      continue;
    }
    const std::string* text =
        value.is_object() ? string_field(value, "content") : value.get_ptr<const std::string*>();
    if (text == nullptr) {
      throw_input_error(
          "{}: \"{}\" must be a string or an object with a \"content\" string, but it is {}.",
          file.string(), name, value.type_name());
    }
    config.special_tokens[name] = *text;
  }
}

void read_stored_templates(const Json& stored, const path& file, TokenizerConfig& config) {
  // Base models say in both ways that they have none.
  if (stored.is_null() || (stored.is_string() && stored.get<std::string>().empty())) return;
  const std::string origin = file.string() + ": chat_template";
  if (stored.is_string()) {
    config.chat_template = {origin, stored.get<std::string>()};
    return;
  }
  if (!stored.is_array()) {
    throw_input_error("{} must be a string or a list of named templates, but it is {}.", origin,
                      stored.type_name());
  }
  for (const Json& entry : stored) {
    const std::string* name = string_field(entry, "name");
    const std::string* text = string_field(entry, "template");
    if (name == nullptr || text == nullptr) {
      throw_input_error("{}: each entry needs the strings \"name\" and \"template\".", origin);
    }
    const TemplateSource source{fmt::format("{} \"{}\"", origin, *name), *text};
    if (*name == "default") config.chat_template = source;
    if (*name == "tool_use") config.tool_use_template = source;
  }
}

// Line ends stay as they are: the template's lexer reads CRLF as LF.
std::optional<TemplateSource> read_template_file(const std::optional<path>& file) {
  if (!file) return std::nullopt;
  TemplateSource source{file->string(), read_text_file(*file)};
  if (source.text.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw_input_error("{}: the file is empty. Download it again, or remove it.", source.origin);
  }
  return source;
}

}  // namespace

TokenizerConfig read_tokenizer_config(const FileFinder& find_file) {
  TokenizerConfig config;
  config.chat_template = read_template_file(find_file("chat_template.jinja"));
  if (config.chat_template) {
    config.tool_use_template =
        read_template_file(find_file("additional_chat_templates/tool_use.jinja"));
  }

  bool is_legacy = true;
  if (const std::optional<path> file = find_file("tokenizer_config.json")) {
    const Json object = read_json_object(*file);
    read_special_tokens(object, *file, config);
    if (!config.chat_template && object.contains("chat_template")) {
      read_stored_templates(object["chat_template"], *file, config);
    }
    if (object.value("split_special_tokens", Json()) == true)
      log_warning("{}: 'split_special_tokens' has no effect.", file->string());
    is_legacy = !object.contains("added_tokens_decoder");
  }
  if (is_legacy) {
    if (const std::optional<path> file = find_file("special_tokens_map.json")) {
      read_special_tokens(read_json_object(*file), *file, config);
    }
  }
  return config;
}

}  // namespace octavo
