#include "text/output/parameter_grammar.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/strings.h"
#include "text/grammar/limits.h"
#include "text/output/parameter_schema.h"

namespace octavo {
namespace {

using namespace spec_parts;

[[noreturn]] void refuse(std::string_view keyword) {
  throw_input_error(
      "schema at #: this model writes each argument by itself, and so cannot follow '{}' at the "
      "top of the "
      "parameters. Use an object of `properties` and a list of `required` names.",
      keyword);
}

void refuse_other_keywords(const Json& object) {
  if (!object.is_object()) return;
  for (const auto& [keyword, value] : object.get_ref<const Json::object_t&>()) {
    if (!is_annotation(keyword) && keyword != "type" && keyword != "properties" &&
        keyword != "required" && keyword != "additionalProperties") {
      refuse(keyword);
    }
  }
}

std::set<std::string> required_keys(const Json& object) {
  std::set<std::string> keys;
  const Json* required = find_member(object, "required");
  if (required == nullptr) return keys;
  for (const Json& key : *required) {
    if (!required->is_array() || !key.is_string()) refuse("required");
    keys.insert(key.get<std::string>());
  }
  return keys;
}

GrammarSpec opening_tag(std::string_view tag, const std::string& name) {
  if (name.empty() || name.find_first_of(">\n") != std::string::npos) {
    throw_input_error("the {} name {} does not fit in this model's XML tags. Rename it.", tag,
                      dump_json(name));
  }
  return literal(fmt::format("<{}={}>\n", tag, name));
}

GrammarSpec listed_text(const Json& schema, const Json& root) {
  std::vector<GrammarSpec> texts;
  for (const Json& text : follow_references(schema, root).at("enum")) {
    texts.push_back(literal(text));
  }
  return any_of(std::move(texts));
}

bool has_reference(const Json& value) {
  return value.is_structured() &&
         (value.contains("$ref") || std::any_of(value.begin(), value.end(), has_reference));
}

bool is_bare(std::string_view word) {
  return !word.empty() && word.find_first_of("{}[]()<:=,\"' \t\r\n") == std::string_view::npos;
}

GrammarSpec text_without(std::string_view text) {
  return {Kind::kTextWithout, regex_of_text(text)};
}

struct Parameter {
  std::string key;
  const Json* schema = nullptr;
  bool is_required = false;
  GrammarSpec spec;

  GrammarSpec if_wanted(GrammarSpec part) const {
    if (!is_required) part = maybe(std::move(part));
    if (schema != nullptr) part.origin = "parameter " + quoted_excerpt(key);
    return part;
  }
};

std::vector<Parameter> list_parameters(const Json& parameters) {
  const Json& object = follow_references(parameters, parameters);
  refuse_other_keywords(object);
  std::set<std::string> required = required_keys(object);
  std::vector<Parameter> all;
  if (const Json* properties = find_member(object, "properties")) {
    if (!properties->is_object()) refuse("properties");
    for (const auto& [key, schema] : properties->get_ref<const Json::object_t&>()) {
      all.push_back({key, &schema, required.erase(key) > 0});
    }
  }
  for (const std::string& key : required)
    all.push_back({key, find_member(object, "additionalProperties"), true});
  return all;
}

// At least one of them, with commas between. Where all are optional, halving the list keeps the
// copies of each few.
GrammarSpec some_of(std::span<const Parameter> all, const GrammarSpec& comma) {
  const size_t anchor = std::ranges::find_if(all, &Parameter::is_required) - all.begin();
  const bool has_anchor = anchor < all.size() || all.size() == 1;
  const size_t rest = has_anchor ? std::min(anchor + 1, all.size()) : all.size() / 2;
  std::vector<GrammarSpec> parts;
  if (has_anchor) {
    for (const Parameter& each : all.first(rest - 1))
      parts.push_back(each.if_wanted(sequence({each.spec, comma})));
    parts.push_back(all[rest - 1].spec);
    parts.back().origin = "parameter " + quoted_excerpt(all[rest - 1].key);
  } else {
    parts.push_back(some_of(all.first(rest), comma));
  }
  for (const Parameter& each : all.subspan(rest))
    parts.push_back(each.if_wanted(sequence({comma, each.spec})));
  if (has_anchor) return sequence(std::move(parts));
  return any_of({sequence(std::move(parts)), some_of(all.subspan(rest), comma)});
}

}  // namespace

std::string bare_name(const std::string& name) {
  if (!name.empty() && name.find_first_of("{[(<\n") == std::string::npos) return name;
  throw_input_error("the function name {} does not fit in this model's calls. Rename it.",
                    dump_json(name));
}

GrammarSpec CallWriter::opening(const std::string& name) const {
  if (format_ == ToolFormat::kQwen3Xml) return opening_tag("function", name);
  if (format_ == ToolFormat::kOlmo3) return literal(bare_name(name) + "(");
  return literal(fmt::format("{}{}{{", kGemmaNamePrefix, bare_name(name)));
}

GrammarSpec CallWriter::held_call(const std::string& name, const Json& parameters) {
  std::vector<GrammarSpec> parts = {opening(name)};
  std::vector<Parameter> all = list_parameters(parameters);
  if (format_ == ToolFormat::kQwen3Xml) {
    for (const Parameter& each : all)
      parts.push_back(each.if_wanted(xml_parameter(each.key, each.schema, parameters)));
    parts.push_back(literal("</function>"));
    return sequence(std::move(parts));
  }
  const bool is_gemma = format_ == ToolFormat::kGemma4;
  // Gemma has only ever seen them sorted.
  if (is_gemma) std::ranges::sort(all, {}, &Parameter::key);
  for (Parameter& each : all) each.spec = keyword_parameter(each.key, each.schema, parameters);
  if (!all.empty()) {
    GrammarSpec some = some_of(all, literal(is_gemma ? "," : ", "));
    parts.push_back(std::ranges::any_of(all, &Parameter::is_required) ? std::move(some)
                                                                      : maybe(std::move(some)));
  }
  parts.push_back(literal(is_gemma ? "}" : ")"));
  return sequence(std::move(parts));
}

GrammarSpec CallWriter::free_call(const std::string& name) const {
  if (format_ == ToolFormat::kQwen3Xml) {
    return sequence({opening(name),
                     repeat({{Kind::kRegex, R"(<parameter=[^>\n]+>)"},
                             {Kind::kTextThrough, "</parameter>"},
                             literal("\n")}),
                     literal("</function>")});
  }
  const bool is_gemma = format_ == ToolFormat::kGemma4;
  GrammarSpec value = {Kind::kJsonSchema, "{}"};
  if (is_gemma)
    value = any_of(
        {value, sequence({marker(kGemmaQuote), text_without(kGemmaQuote), marker(kGemmaQuote)})});
  const GrammarSpec parameter =
      sequence({{Kind::kRegex, is_gemma ? R"([\w.$-]+:)" : R"([\w.$-]+=)"}, value});
  return sequence(
      {opening(name),
       maybe(sequence({parameter, repeat({literal(is_gemma ? "," : ", "), parameter})})),
       literal(is_gemma ? "}" : ")")});
}

GrammarSpec CallWriter::xml_parameter(const std::string& key, const Json* schema,
                                      const Json& root) {
  const GrammarSpec open = opening_tag("parameter", key);
  const ValueSpelling spelling = forced_spelling(schema, root);
  if (spelling == ValueSpelling::kAnyText) {
    return sequence({open, {Kind::kTextThrough, "\n</parameter>"}, literal("\n")});
  }
  return sequence(
      {open,
       spelling == ValueSpelling::kJson ? json_value(*schema, root) : listed_text(*schema, root),
       literal("\n</parameter>\n")});
}

// Values that are not plain strings are JSON, which both formats' readers take.
GrammarSpec CallWriter::keyword_parameter(const std::string& key, const Json* schema,
                                          const Json& root) {
  const bool is_gemma = format_ == ToolFormat::kGemma4;
  const GrammarSpec open = literal((is_bare(key) ? key : dump_json(key)) + (is_gemma ? ":" : "="));
  if (schema == nullptr) return sequence({open, json_value(Json::object(), root)});
  const ValueSpelling spelling = forced_spelling(schema, root);
  if (!is_gemma || spelling == ValueSpelling::kJson)
    return sequence({open, json_value(*schema, root)});
  return sequence(
      {open, marker(kGemmaQuote),
       spelling == ValueSpelling::kAnyText ? text_without(kGemmaQuote) : listed_text(*schema, root),
       marker(kGemmaQuote)});
}

GrammarSpec CallWriter::json_value(const Json& schema, const Json& root) {
  GrammarSpec spec{Kind::kJsonSchema, dump_json(schema)};
  // A reference can lead anywhere in the tool's schema, so that comes along.
  if (has_reference(schema)) {
    Json document = root;
    document["x-parameter"] = schema;
    spec = {.kind = Kind::kJsonSchema, .text = dump_json(document), .start = "#/x-parameter"};
  }
  // Checked early, since the copies can add up to far more than the request.
  schema_bytes_ += spec.text.size();
  if (schema_bytes_ > grammar::kMaxSpecBytes) {
    throw_input_error("the schemas of the tools take more than {} bytes. Use smaller ones.",
                      grammar::kMaxSpecBytes);
  }
  return spec;
}

}  // namespace octavo
