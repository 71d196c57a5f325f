#include "text/output/output_format.h"

#include "base/error.h"

namespace octavo {

ToolFormat tool_format_named(std::string_view name) {
  if (name == "hermes" || name == "qwen" || name == "qwen25") return ToolFormat::kHermes;
  if (name == "qwen3_coder" || name == "qwen3_xml") return ToolFormat::kQwen3Xml;
  if (name == "llama3_json" || name == "llama3") return ToolFormat::kLlama3Json;
  if (name == "mistral") return ToolFormat::kMistral;
  if (name == "granite") return ToolFormat::kGranite;
  if (name == "gemma4") return ToolFormat::kGemma4;
  if (name == "olmo3") return ToolFormat::kOlmo3;
  throw_input_error(
      "There is no tool call parser '{}'. Use hermes, qwen3_coder, qwen3_xml, llama3_json, "
      "mistral, granite, gemma4 or olmo3.",
      name);
}

std::string_view name_of(ToolFormat format) {
  constexpr std::string_view kNames[] = {"hermes", "qwen3_xml", "llama3_json", "mistral", "granite",
                                         "hermes", "mistral",   "gemma4",      "olmo3"};
  return kNames[static_cast<size_t>(format)];
}

ReasoningFormat reasoning_format_named(std::string_view name) {
  for (const std::string_view known :
       {"qwen3", "qwen3-thinking", "deepseek_r1", "deepseek-r1", "olmo3"}) {
    if (name == known) return ReasoningFormat::kQwen3;
  }
  if (name == "gemma4") return ReasoningFormat::kGemma4;
  if (name == "mistral") return ReasoningFormat::kMistral;
  throw_input_error(
      "There is no reasoning parser '{}'. Use qwen3, deepseek_r1, olmo3, gemma4 or mistral.", name);
}

Tags tags_of(ReasoningFormat format) {
  if (format == ReasoningFormat::kGemma4) return {"<|channel>thought\n", "<channel|>"};
  if (format == ReasoningFormat::kMistral) return {"[THINK]", "[/THINK]"};
  return {"<think>", "</think>"};
}

Tags tags_of(ToolFormat format) {
  if (format == ToolFormat::kMistralArgs) return {list_marker(format), ""};
  if (format == ToolFormat::kGemma4) return {"<|tool_call>", "<tool_call|>"};
  if (format == ToolFormat::kOlmo3) return {"<function_calls>", "</function_calls>"};
  return {kCallOpen, kCallClose};
}

}  // namespace octavo
