#include "text/output/parameter_schema.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/error.h"
#include "text/json_reference.h"
#include "text/output/tool_set.h"

namespace octavo {
namespace {

const Json* referenced(const Json& schema, const Json& root) {
  const Json* reference = find_member(schema, "$ref");
  if (reference == nullptr || !reference->is_string()) return nullptr;
  return find_referenced(root, reference->get_ref<const std::string&>());
}

bool has_only(const Json& schema, std::initializer_list<std::string_view> keywords) {
  return schema.is_object() &&
         std::ranges::all_of(schema.get_ref<const Json::object_t&>(), [&](const auto& member) {
           return is_annotation(member.first) || std::ranges::count(keywords, member.first) > 0;
         });
}

void add_type_names(const Json& type, std::set<std::string>& types) {
  // A value that is not an array iterates over itself.
  for (const Json& name : type) {
    if (name.is_string()) types.insert(name == "integer" ? "number" : name.get<std::string>());
  }
}

// The types that a schema or any of its branches names. Empty if it names none.
std::set<std::string> named_types(const Json& schema, const Json& root) {
  std::set<std::string> types;
  std::set<const Json*> seen;
  for (std::vector open = {&schema}; !open.empty();) {
    const Json* next = open.back();
    open.pop_back();
    if (next == nullptr || !next->is_object() || !seen.insert(next).second) continue;
    open.push_back(referenced(*next, root));
    for (const auto& [keyword, value] : next->get_ref<const Json::object_t&>()) {
      if (keyword == "type") add_type_names(value, types);
      if (keyword == "const") types.insert(value.type_name());
      if (keyword == "enum") {
        for (const Json& listed : value) types.insert(listed.type_name());
      }
      if (keyword == "anyOf" || keyword == "oneOf" || keyword == "allOf") {
        for (const Json& branch : value) open.push_back(&branch);
      }
    }
  }
  return types;
}

// Templates print past calls with Python's words, and models copy them.
std::string_view as_json_text(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

// The name of the value's type, or "string" for text that is not JSON.
std::string type_of(std::string_view text) {
  // The library would skip a BOM, and stop at a NUL.
  if (text.starts_with('\xEF') || text.find('\0') != std::string_view::npos) return "string";
  try {
    return parse_json(text, "value").type_name();
  } catch (const InputError&) {
    return "string";
  }
}

}  // namespace

const Json* find_member(const Json& value, std::string_view key) {
  const auto found = value.find(std::string(key));
  return found == value.end() ? nullptr : &*found;
}

const Json* find_parameters(const ToolSet& tools, std::string_view name) {
  for (const Json& tool : *tools.definitions) {
    const Json& function = tool.at("function");
    if (function.at("name").get_ref<const std::string&>() == name) {
      return &function.at("parameters");
    }
  }
  return nullptr;
}

const Json& follow_references(const Json& schema, const Json& root) {
  // A longer chain is taken for a cycle.
  constexpr int kMaxSteps = 32;
  const Json* current = &schema;
  for (int step = 0; step < kMaxSteps && has_only(*current, {"$ref"}); ++step) {
    const Json* next = referenced(*current, root);
    if (next == nullptr) break;
    current = next;
  }
  return *current;
}

const Json* find_parameter(const Json& parameters, std::string_view key) {
  const Json& object = follow_references(parameters, parameters);
  const Json* properties = find_member(object, "properties");
  const Json* schema = properties != nullptr ? find_member(*properties, key) : nullptr;
  return schema != nullptr ? schema : find_member(object, "additionalProperties");
}

bool is_annotation(std::string_view keyword) {
  constexpr auto kAnnotations = std::to_array<std::string_view>(
      {"$comment", "$defs", "$id", "$schema", "default", "definitions", "deprecated", "description",
       "examples", "readOnly", "title", "writeOnly"});
  return std::ranges::count(kAnnotations, keyword) > 0;
}

ValueSpelling forced_spelling(const Json* schema, const Json& root) {
  if (schema == nullptr) return ValueSpelling::kAnyText;
  const Json& own = follow_references(*schema, root);
  const Json* type = find_member(own, "type");
  if (!has_only(own, {"type", "enum"}) || (type != nullptr && *type != "string")) {
    return ValueSpelling::kJson;
  }
  const Json* listed = find_member(own, "enum");
  if (listed == nullptr) return type != nullptr ? ValueSpelling::kAnyText : ValueSpelling::kJson;
  const auto is_one_line = [](const Json& value) {
    return value.is_string() && value.get_ref<const std::string&>().find('\n') == std::string::npos;
  };
  const bool is_list_of_lines = listed->is_array() && !listed->empty() &&
                                std::all_of(listed->begin(), listed->end(), is_one_line);
  return is_list_of_lines ? ValueSpelling::kListedText : ValueSpelling::kJson;
}

std::string escape_json(std::string_view text) {
  const std::string quoted = dump_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string typed_value(std::string_view text, const Json* schema, const Json& root) {
  const std::string_view json = as_json_text(text);
  const std::string type = type_of(json);
  if (schema != nullptr && type != "string") {
    const std::set<std::string> types = named_types(*schema, root);
    if (types.empty() || types.contains(type)) return std::string(json);
  }
  return dump_json(text);
}

}  // namespace octavo
