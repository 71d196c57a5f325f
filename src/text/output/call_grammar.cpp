#include "text/output/call_grammar.h"

#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/strings.h"
#include "text/grammar/spec_parts.h"
#include "text/output/parameter_grammar.h"

namespace octavo {
namespace {

using namespace spec_parts;

constexpr std::string_view kPythonTag = "<|python_tag|>";
// A regex for what comes before a tool's name in JSON.
constexpr std::string_view kNameKey = R"("name"[ \t\r\n]*:[ \t\r\n]*)";

// A call in JSON from its name on.
GrammarSpec json_call(const std::string& name, Json parameters, const ToolSet& tools) {
  GrammarSpec arguments = literal("{}");
  if (!tools.holds(name) || !parameters.empty()) {
    if (!tools.holds(name)) parameters.clear();
    parameters["type"] = "object";
    arguments = {Kind::kJsonSchema, dump_json(parameters)};
  }
  if (tools.format == ToolFormat::kMistralArgs) {
    return sequence({literal(bare_name(name)), marker(kMistralArguments), std::move(arguments)});
  }
  const char* key = tools.format == ToolFormat::kLlama3Json ? "parameters" : "arguments";
  return sequence({literal(fmt::format(R"({}, "{}": )", dump_json(name), key)),
                   std::move(arguments), literal("}")});
}

// What differs from tool to tool.
GrammarSpec any_body(const ToolSet& tools, std::string_view only_name) {
  CallWriter writer(tools.format);
  const auto body_of = [&](const std::string& name, const Json& parameters) {
    const bool is_json = tools.format == ToolFormat::kMistralArgs ||
                         (tools.format != ToolFormat::kQwen3Xml && !has_bare_name(tools.format));
    if (is_json) return json_call(name, parameters, tools);
    return tools.holds(name) ? writer.held_call(name, parameters) : writer.free_call(name);
  };
  std::vector<GrammarSpec> bodies;
  std::set<std::string> names;
  for (const Json& tool : *tools.definitions) {
    const std::string name = tool.at("function").at("name");
    if ((!only_name.empty() && name != only_name) || !names.insert(name).second) continue;
    const std::string origin = "tool " + quoted_excerpt(name);
    try {
      bodies.push_back(body_of(name, tool.at("function").at("parameters")));
    } catch (const InputError& error) {
      throw_input_error("{}: {}", origin, error.what());
    }
    bodies.back().origin = origin;
  }
  return any_of(std::move(bodies));
}

GrammarSpec any_call(const ToolSet& tools, std::string_view only_name) {
  GrammarSpec call = any_body(tools, only_name);
  if (has_bare_name(tools.format)) {
    const Tags tags = tags_of(tools.format);
    if (tools.format == ToolFormat::kOlmo3 && tools.parallel && only_name.empty()) {
      call = sequence({call, repeat({literal("\n"), call})});
    }
    return sequence({marker(tags.open), std::move(call),
                     tags.close.empty() ? literal("") : marker(tags.close)});
  }
  if (tools.format != ToolFormat::kQwen3Xml) {
    call = sequence({literal(R"({"name": )"), std::move(call)});
  }
  if (!has_tags(tools.format)) return call;
  if (tools.format == ToolFormat::kTaggedList) {
    if (tools.parallel && only_name.empty()) call = sequence({call, repeat({literal(", "), call})});
    return sequence(
        {marker(kCallOpen), literal("["), std::move(call), literal("]"), marker(kCallClose)});
  }
  return sequence(
      {marker(kCallOpen), literal("\n"), std::move(call), literal("\n"), marker(kCallClose)});
}

// Without tags, it is a tool's name under the key "name" that makes an object a call.
std::string regex_of_naming(const ToolSet& tools) {
  std::string names;
  for (const Json& tool : *tools.definitions) {
    if (!names.empty()) names += '|';
    names += regex_of_text(dump_json(tool.at("function").at("name")));
  }
  return fmt::format("{}({})", kNameKey, names);
}

}  // namespace

GrammarSpec call_grammar(const ToolSet& tools, std::string_view only_name) {
  const GrammarSpec call = any_call(tools, only_name);
  GrammarSpec calls = call;
  const bool tags_hold_all =
      tools.format == ToolFormat::kTaggedList || tools.format == ToolFormat::kOlmo3;
  if (tools.parallel && only_name.empty() && !tags_hold_all) {
    const char* separator = tools.format == ToolFormat::kLlama3Json ? "; " : ", ";
    if (has_tags(tools.format)) separator = has_bare_name(tools.format) ? "" : "\n";
    calls = sequence({call, repeat({literal(separator), call})});
  }
  if (is_bare_list(tools.format)) {
    calls = sequence(
        {maybe(marker(list_marker(tools.format))), literal("["), std::move(calls), literal("]")});
  }
  // Models leave a blank line after their reasoning.
  return sequence({maybe(literal("\n\n")), std::move(calls)});
}

GrammarSpec strict_call_grammar(const ToolSet& tools) {
  GrammarSpec text{Kind::kTextWithout, regex_of_text(tags_of(tools.format).open)};
  // What free text leaves out: calls, and the special tokens that a model may need.
  std::vector<GrammarSpec> others;
  for (const ReasoningFormat format :
       {ReasoningFormat::kQwen3, ReasoningFormat::kGemma4, ReasoningFormat::kMistral}) {
    others.insert(others.end(),
                  {marker(tags_of(format).opening_token()), marker(tags_of(format).close)});
  }
  if (has_tags(tools.format)) {
    others.push_back(any_call(tools, {}));
  } else {
    text.text = regex_of_naming(tools);
    others.push_back(sequence({{Kind::kRegex, std::string(kNameKey)}, any_body(tools, {})}));
    others.push_back(is_bare_list(tools.format)
                         ? sequence({marker(list_marker(tools.format)), literal("[")})
                         : sequence({marker(kPythonTag), literal("{")}));
  }
  return sequence({text, repeat({any_of(std::move(others)), text})});
}

}  // namespace octavo
