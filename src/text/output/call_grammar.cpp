#include "text/output/call_grammar.h"

#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "text/grammar/limits.h"
#include "text/output/parameter_schema.h"

namespace octavo {
namespace {

using Kind = GrammarSpec::Kind;

GrammarSpec literal(std::string text) { return {Kind::kLiteral, std::move(text)}; }
GrammarSpec sequence(std::vector<GrammarSpec> parts) {
  return {Kind::kSequence, {}, std::move(parts)};
}
GrammarSpec any_of(std::vector<GrammarSpec> parts) { return {Kind::kAnyOf, {}, std::move(parts)}; }

GrammarSpec json_call(const std::string& name, Json parameters, std::string_view arguments_key) {
  GrammarSpec arguments = literal("{}");
  if (!parameters.empty()) {
    parameters["type"] = "object";
    arguments = {Kind::kJsonSchema, dump_json(parameters)};
  }
  return sequence({literal(fmt::format(R"({{"name": {}, "{}": )", dump_json(name), arguments_key)),
                   std::move(arguments), literal("}")});
}

// Points each local reference into `$defs/tool`. Says whether there was one.
bool move_references(Json& value) {
  if (!value.is_structured()) return false;
  bool found = false;
  for (Json& child : value) found = move_references(child) || found;
  const auto reference = value.find("$ref");
  if (reference == value.end() || !reference->is_string()) return found;
  auto& text = reference->get_ref<std::string&>();
  if (text.starts_with('#')) text.insert(1, "/$defs/tool");
  return true;
}

class XmlCallWriter {
 public:
  GrammarSpec call(const std::string& name, const Json& parameters) {
    std::vector<GrammarSpec> parts = {literal(opening_tag("function", name))};
    const Json& object = follow_references(parameters, parameters);
    refuse_other_keywords(name, object);
    std::set<std::string> required = required_keys(name, object);
    if (const Json* properties = find_member(object, "properties")) {
      if (!properties->is_object()) refuse(name, "properties");
      for (const auto& [key, schema] : properties->get_ref<const Json::object_t&>()) {
        const bool is_required = required.erase(key) > 0;
        if (!is_required && schema == false) continue;
        GrammarSpec part = parameter(key, &schema, parameters);
        parts.push_back(is_required ? std::move(part) : any_of({std::move(part), literal("")}));
      }
    }
    for (const std::string& key : required) {
      parts.push_back(parameter(key, find_member(object, "additionalProperties"), parameters));
    }
    parts.push_back(literal("</function>"));
    return sequence(std::move(parts));
  }

 private:
  [[noreturn]] static void refuse(const std::string& name, std::string_view keyword) {
    throw_input_error(
        "A forced call in this model's XML format cannot follow '{}' at the top of the parameters "
        "of '{}'. Use an object of `properties` and a list of `required` names.",
        keyword, name);
  }

  static void refuse_other_keywords(const std::string& name, const Json& object) {
    if (!object.is_object()) return;
    for (const auto& [keyword, value] : object.get_ref<const Json::object_t&>()) {
      if (!is_annotation(keyword) && keyword != "type" && keyword != "properties" &&
          keyword != "required" && keyword != "additionalProperties") {
        refuse(name, keyword);
      }
    }
  }

  static std::set<std::string> required_keys(const std::string& name, const Json& object) {
    std::set<std::string> keys;
    const Json* required = find_member(object, "required");
    if (required == nullptr) return keys;
    for (const Json& key : *required) {
      if (!required->is_array() || !key.is_string()) refuse(name, "required");
      keys.insert(key.get<std::string>());
    }
    return keys;
  }

  static std::string opening_tag(std::string_view tag, const std::string& name) {
    if (name.empty() || name.find_first_of(">\n") != std::string::npos) {
      throw_input_error("The {} name {} does not fit in this model's XML tags. Rename it.", tag,
                        dump_json(name));
    }
    return fmt::format("<{}={}>\n", tag, name);
  }

  GrammarSpec parameter(const std::string& key, const Json* schema, const Json& root) {
    const GrammarSpec open = literal(opening_tag("parameter", key));
    const ValueSpelling spelling = forced_spelling(schema, root);
    if (spelling == ValueSpelling::kAnyText) {
      return sequence({open, {Kind::kTextThrough, "\n</parameter>"}, literal("\n")});
    }
    return sequence(
        {open,
         spelling == ValueSpelling::kJson ? json_value(*schema, root) : listed_text(*schema, root),
         literal("\n</parameter>\n")});
  }

  static GrammarSpec listed_text(const Json& schema, const Json& root) {
    std::vector<GrammarSpec> texts;
    for (const Json& text : follow_references(schema, root).at("enum")) {
      texts.push_back(literal(text));
    }
    return any_of(std::move(texts));
  }

  GrammarSpec json_value(Json schema, const Json& root) {
    if (move_references(schema) && schema.is_object()) {
      move_references((schema["$defs"] = Json::object())["tool"] = root);
    }
    GrammarSpec spec{Kind::kJsonSchema, dump_json(schema)};
    // Checked early, since each parameter with a `$ref` holds a copy of its tool's schema.
    schema_bytes_ += spec.text.size();
    if (schema_bytes_ > grammar::kMaxSpecBytes) {
      throw_input_error("The schemas of a forced call take more than {} bytes. Use smaller ones.",
                        grammar::kMaxSpecBytes);
    }
    return spec;
  }

  size_t schema_bytes_ = 0;
};

GrammarSpec any_call(const ToolSet& tools, std::string_view only_name) {
  XmlCallWriter xml;
  std::vector<GrammarSpec> bodies;
  std::set<std::string> names;
  for (const Json& tool : *tools.definitions) {
    const std::string name = tool.at("function").at("name");
    if ((!only_name.empty() && name != only_name) || !names.insert(name).second) continue;
    const Json& parameters = tool.at("function").at("parameters");
    const char* key = tools.format == ToolFormat::kHermes ? "arguments" : "parameters";
    bodies.push_back(tools.format == ToolFormat::kQwen3Xml ? xml.call(name, parameters)
                                                           : json_call(name, parameters, key));
  }
  if (tools.format == ToolFormat::kLlama3Json) return any_of(std::move(bodies));
  return sequence({literal(fmt::format("{}\n", kCallOpen)), any_of(std::move(bodies)),
                   literal(fmt::format("\n{}", kCallClose))});
}

}  // namespace

GrammarSpec call_grammar(const ToolSet& tools, std::string_view only_name) {
  const GrammarSpec call = any_call(tools, only_name);
  // Models leave a blank line after their reasoning.
  std::vector<GrammarSpec> parts = {any_of({literal(""), literal("\n\n")}), call};
  if (tools.parallel && only_name.empty()) {
    const char* separator = tools.format == ToolFormat::kLlama3Json ? "; " : "\n";
    parts.push_back({Kind::kRepeat, {}, {literal(separator), call}});
  }
  return sequence(std::move(parts));
}

}  // namespace octavo
