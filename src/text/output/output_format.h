// How a model writes its reasoning and its tool calls.
#pragma once

#include <optional>
#include <string_view>

namespace octavo {

enum class ToolFormat {
  // <tool_call>{"name": "f", "arguments": {...}}</tool_call>
  kHermes,
  // <tool_call><function=f><parameter=key>value</parameter></function></tool_call>
  kQwen3Xml,
  // {"name": "f", "parameters": {...}}, with a semicolon between calls.
  kLlama3Json,
  // [TOOL_CALLS][{"name": "f", "arguments": {...}}, ...], as Mistral NeMo writes it.
  kMistral,
  // The same list after <|tool_call|>.
  kGranite,
  // <tool_call>[{"name": "f", "arguments": {...}}, ...]</tool_call>. Octavo asks for it where a
  // template has no tools. It and kHermes are read alike.
  kTaggedList,
  // [TOOL_CALLS]f[ARGS]{...}, as Mistral's later models write it.
  kMistralArgs,
  // <|tool_call>call:f{key:<|"|>value<|"|>}<tool_call|>
  kGemma4,
  // <function_calls>f(key="value")</function_calls>, with a line for each call.
  kOlmo3,
};

// In these a tool's name stands bare before its arguments.
inline bool has_bare_name(ToolFormat format) { return format >= ToolFormat::kMistralArgs; }

inline bool is_bare_list(ToolFormat format) {
  return format == ToolFormat::kMistral || format == ToolFormat::kGranite;
}
inline bool has_tags(ToolFormat format) {
  return !is_bare_list(format) && format != ToolFormat::kLlama3Json;
}
// The token before a bare list.
inline std::string_view list_marker(ToolFormat format) {
  return format == ToolFormat::kGranite ? "<|tool_call|>" : "[TOOL_CALLS]";
}

enum class ReasoningFormat {
  kQwen3,
  kGemma4,
  kMistral,
};

struct Tags {
  std::string_view open;
  std::string_view close;

  // Without any words after it.
  std::string_view opening_token() const { return open.substr(0, open.find_first_of(">]") + 1); }
};

Tags tags_of(ReasoningFormat format);
// For a format that has tags. One has no closing tag.
Tags tags_of(ToolFormat format);

inline constexpr std::string_view kGemmaQuote = R"(<|"|>)";
inline constexpr std::string_view kGemmaNamePrefix = "call:";
inline constexpr std::string_view kMistralArguments = "[ARGS]";
inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kBlanks = " \t\r\n";

inline bool is_blank(char byte) { return kBlanks.find(byte) != std::string_view::npos; }

struct OutputFormat {
  std::optional<ToolFormat> tools;
  std::optional<ReasoningFormat> reasoning;
};

// These take vLLM's and SGLang's names of parsers, as model cards give them. For any other they
// throw an InputError.
ToolFormat tool_format_named(std::string_view name);
ReasoningFormat reasoning_format_named(std::string_view name);

std::string_view name_of(ToolFormat format);

}  // namespace octavo
