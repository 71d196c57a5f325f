#include "text/output/template_traits.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_template.h"

namespace octavo {
namespace {

constexpr std::string_view kQuestion = R"([{"role": "user", "content": "Q"}])";
constexpr std::string_view kRule =
    R"([{"role": "system", "content": "probe_rule"}, {"role": "user", "content": "Q"}])";
constexpr std::string_view kThought = R"([{"role": "user", "content": "Q"},
    {"role": "assistant", "content": "A", "reasoning_content": "R"}])";
constexpr std::string_view kCall = R"([{"role": "user", "content": "Q"},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "probe0001", "type": "function",
     "function": {"name": "probe_tool", "arguments": {"key": "probe_value"}}}]}])";
constexpr std::string_view kNoCall =
    R"([{"role": "user", "content": "Q"}, {"role": "assistant", "content": ""}])";
constexpr std::string_view kLastFrom = R"([{{"role": "user", "content": "Q"}},
    {{"role": "assistant", "content": "A"}}, {{"role": "{}", "content": "R"}}])";
constexpr std::string_view kTools = R"([{"type": "function", "function": {"name": "probe_tool",
    "description": "D", "parameters": {"type": "object", "required": ["key"],
    "properties": {"key": {"type": "string", "description": "D"}}}}}])";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool ends_with_marker(std::string_view text, std::string_view marker) {
  return text.substr(0, text.find_last_not_of(kBlanks) + 1).ends_with(marker);
}

// The format whose parser reads back the call that the template prints.
std::optional<ToolFormat> format_of_call(const std::string& text,
                                         const std::shared_ptr<const Json>& tools) {
  for (const ToolFormat format :
       {ToolFormat::kHermes, ToolFormat::kQwen3Xml, ToolFormat::kLlama3Json, ToolFormat::kMistral,
        ToolFormat::kMistralArgs, ToolFormat::kGemma4, ToolFormat::kOlmo3}) {
    // Other families wrap the same object, with "arguments", in markers of their own.
    if (format == ToolFormat::kLlama3Json && !contains(text, R"("parameters": {"key")")) continue;
    if (format == ToolFormat::kMistral && !contains(text, list_marker(format))) continue;
    OutputParser parser({.tools = ToolSet{format, tools}});
    std::vector<Segment> segments;
    parser.push(text, segments);
    for (const Segment& segment : segments) {
      if (segment.name == "probe_tool" && contains(segment.text, "probe_value")) return format;
    }
  }
  return std::nullopt;
}

// For a template that prints no calls, but tells the model how to write one.
std::optional<ToolFormat> format_asked_for(const std::string& prompt) {
  if (contains(prompt, list_marker(ToolFormat::kGranite))) return ToolFormat::kGranite;
  if (!contains(prompt, kCallOpen)) return std::nullopt;
  return contains(prompt, "<function=") ? ToolFormat::kQwen3Xml : ToolFormat::kHermes;
}

void find_tool_traits(const ChatTemplate& chat_template, TemplateTraits& traits) {
  const auto tools = std::make_shared<const Json>(parse_json(kTools, "probe"));
  const std::string offer = try_render(chat_template, kQuestion, {.tools = tools.get()});
  const std::string call =
      try_render(chat_template, kCall, {.add_generation_prompt = false, .tools = tools.get()});
  traits.shows_tools = contains(offer, "probe_tool");
  traits.shows_calls = call != try_render(chat_template, kNoCall,
                                          {.add_generation_prompt = false, .tools = tools.get()});
  Json undescribed = *tools;
  undescribed[0]["function"]["description"] = nullptr;
  const std::string bare = try_render(chat_template, kQuestion, {.tools = &undescribed});
  traits.needs_descriptions =
      traits.shows_tools && (bare.empty() || (contains(bare, "None") && !contains(offer, "None")));
  traits.has_system_turn = contains(try_render(chat_template, kRule, {}), "probe_rule");
  const auto after_answer = [&](std::string_view role) {
    return try_render(chat_template, fmt::format(kLastFrom, role), {});
  };
  const std::string result = after_answer("tool");
  traits.marks_results = !result.empty() && result != after_answer("user");
  std::optional<ToolFormat>& format = traits.format.tools;
  // One parser's name stands for both of Mistral's formats.
  if (format == ToolFormat::kMistral && contains(call, kMistralArguments))
    format = ToolFormat::kMistralArgs;
  if (!format) format = traits.shows_calls ? format_of_call(call, tools) : format_asked_for(offer);
  if (!format && !traits.shows_tools) {
    format = ToolFormat::kTaggedList;
    traits.shows_calls = false;
  }
}

std::string generation_prompt(const ChatTemplate& chat_template, bool enable_thinking) {
  const Json variables = {{"enable_thinking", enable_thinking}};
  return try_render(chat_template, kQuestion, {.variables = &variables});
}

std::optional<ReasoningFormat> find_reasoning(const ChatTemplate& chat_template) {
  using enum ReasoningFormat;
  const std::string prompt = generation_prompt(chat_template, true);
  if (ends_with_marker(prompt, tags_of(kQwen3).open) ||
      contains(try_render(chat_template, kThought, {.add_generation_prompt = false}),
               tags_of(kQwen3).close)) {
    return kQwen3;
  }
  // These two are asked for in the system turn.
  if (contains(prompt, "<|think|>")) return kGemma4;
  if (contains(prompt, tags_of(kMistral).close)) return kMistral;
  return std::nullopt;
}

}  // namespace

std::string try_render(const ChatTemplate& chat_template, std::string_view messages,
                       const ChatOptions& options) {
  try {
    return chat_template.render(parse_json(messages, "probe"), options).str();
  } catch (const InputError&) {
    return {};
  }
}

TemplateTraits find_traits(const ChatTemplate& chat_template, const OutputFormat& overrides) {
  TemplateTraits traits{
      .format = overrides,
      .reasons_by_default = overrides.reasoning
                                ? overrides.reasoning == ReasoningFormat::kQwen3
                                : ends_with_marker(generation_prompt(chat_template, false),
                                                   tags_of(ReasoningFormat::kQwen3).close)};
  find_tool_traits(chat_template, traits);
  if (!traits.format.reasoning) {
    traits.format.reasoning =
        traits.reasons_by_default ? ReasoningFormat::kQwen3 : find_reasoning(chat_template);
  }
  return traits;
}

// Only the prompt's end counts, since a user's message may mention the tags.
AnswerStart find_answer_start(const TemplateTraits& traits, const RenderedPrompt& prompt) {
  if (!traits.format.reasoning) return AnswerStart::kContent;
  const Tags tags = tags_of(*traits.format.reasoning);
  if (!prompt.continued.empty()) {
    const size_t open = prompt.continued.rfind(tags.open);
    const bool is_open =
        open != std::string_view::npos && !contains(prompt.continued.substr(open), tags.close);
    return is_open ? AnswerStart::kReasoning : AnswerStart::kContent;
  }
  if (ends_with_marker(prompt.text, tags.open)) return AnswerStart::kReasoning;
  if (ends_with_marker(prompt.text, tags.close)) return AnswerStart::kContent;
  return traits.reasons_by_default && !prompt.thinking_is_off ? AnswerStart::kReasoning
                                                              : AnswerStart::kEither;
}

}  // namespace octavo
