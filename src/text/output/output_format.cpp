#include "text/output/output_format.h"

#include "base/error.h"

namespace octavo {

ToolFormat tool_format_named(std::string_view name) {
  if (name == "hermes") return ToolFormat::kHermes;
  if (name == "qwen3_coder" || name == "qwen3_xml") return ToolFormat::kQwen3Xml;
  if (name == "llama3_json") return ToolFormat::kLlama3Json;
  throw_input_error(
      "There is no tool call parser '{}'. Use hermes, qwen3_coder, qwen3_xml or llama3_json.",
      name);
}

ReasoningFormat reasoning_format_named(std::string_view name) {
  if (name == "qwen3") return ReasoningFormat::kQwen3;
  throw_input_error("There is no reasoning parser '{}'. Use qwen3.", name);
}

}  // namespace octavo
