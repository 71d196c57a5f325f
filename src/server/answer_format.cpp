#include "server/answer_format.h"

#include <vector>

#include "engine/engine.h"

namespace octavo {
namespace {

using Kind = GrammarSpec::Kind;

GrammarSpec any_object() { return {Kind::kJsonSchema, R"({"type": "object"})"}; }

GrammarSpec read_schema(const JsonField& field) {
  return {Kind::kJsonSchema,
          field.is_string() ? *field.as_string() : dump_json(*field.as_object())};
}

GrammarSpec read_choices(const JsonField& field) {
  if (field.size() == 0) field.fail("must not be empty");
  GrammarSpec spec{Kind::kAnyOf};
  for (const JsonField& choice : field.elements()) {
    spec.parts.push_back({Kind::kLiteral, choice.required_string()});
  }
  return spec;
}

std::optional<AnswerFormat> read_response_format(const JsonField& field) {
  const std::string type = field.present() ? field["type"].required_string() : "text";
  if (type == "text") return std::nullopt;
  if (type == "json_object") return AnswerFormat{any_object(), field.path()};
  if (type != "json_schema") field["type"].fail_type("'text', 'json_object' or 'json_schema'");
  return AnswerFormat{read_schema(field["json_schema"].required()["schema"].required()),
                      field.path()};
}

std::optional<AnswerFormat> read_structured_outputs(const JsonField& field) {
  if (field.unused()) return std::nullopt;
  for (const char* name : {"structural_tag", "disable_any_whitespace",
                           "disable_additional_properties", "whitespace_pattern"}) {
    field[name].refuse_if_used();
  }
  std::vector<AnswerFormat> found;
  for (const auto& [name, value] : field.members()) {
    if (!value.present()) continue;
    if (name == "json") found.push_back({read_schema(value), value.path()});
    if (name == "choice") found.push_back({read_choices(value), value.path()});
    if (name == "regex") found.push_back({{Kind::kRegex, *value.as_string()}, value.path()});
    if (name == "grammar") found.push_back({{Kind::kEbnf, *value.as_string()}, value.path()});
    if (name == "json_object" && *value.as_bool()) found.push_back({any_object(), value.path()});
  }
  if (found.size() != 1) {
    field.fail("must have exactly one of `json`, `json_object`, `choice`, `regex` and `grammar`");
  }
  return std::move(found.front());
}

}  // namespace

std::optional<AnswerFormat> read_answer_format(const JsonField& body) {
  std::optional<AnswerFormat> openai = read_response_format(body["response_format"]);
  std::optional<AnswerFormat> vllm = read_structured_outputs(body["structured_outputs"]);
  if (openai && vllm) {
    body["structured_outputs"].fail("and a JSON response format are both set. Leave one out");
  }
  return openai ? std::move(openai) : std::move(vllm);
}

std::shared_ptr<const Grammar> compile(const AnswerFormat& format, const Engine& engine) {
  try {
    return engine.compile_grammar(format.spec);
  } catch (const InputError& error) {
    refuse_format(format.field, error);
  }
}

void refuse_format(const std::string& field, const std::exception& why) {
  throw RequestError(field, fmt::format("`{}` cannot be followed: {}", field, why.what()));
}

}  // namespace octavo
