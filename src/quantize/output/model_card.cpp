#include "quantize/output/model_card.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.h"
#include "base/version.h"

namespace octavo {
namespace {

// A user's name or glob, as Markdown that shows it and does nothing else.
std::string code_span(std::string_view text) {
  std::string shown = escape_controls(text);
  std::ranges::replace(shown, '`', '\'');
  return '`' + shown + '`';
}

std::string loading_commands(const QuantizeReport& report) {
  std::string text =
      "`MODEL` is this checkpoint's folder or hub id.\n\n```sh\noctavo serve MODEL\n";
  const bool is_quark = report.format == Dialect::kQuark;
  text +=
      fmt::format("pip install vllm{} && vllm serve MODEL\n```\n", is_quark ? " amd-quark" : "");
  if (report.auto_class.empty()) return text;
  return fmt::format(
      "{0}\n```python\n# pip install torch transformers accelerate {1}\n"
      "from transformers import {2}, AutoTokenizer\n\n"
      "tokenizer = AutoTokenizer.from_pretrained(MODEL)\n"
      "model = {2}.from_pretrained(MODEL)\n```\n",
      text, is_quark ? "amd-quark" : "compressed-tensors", report.auto_class);
}

}  // namespace

std::string model_card(const QuantizeReport& report, CardMetadata metadata) {
  const QuantizeOptions& options = report.options;
  const Provenance& made = report.provenance;
  std::string excluded = "the head";
  for (const std::string& glob : options.exclude) excluded += ", " + code_span(glob);
  if (!report.first_token.in_16_bits.empty()) excluded += ", and the layers named under Loss";
  for (const std::string_view tag :
       {std::string_view("octavo"), name_of(report.format), scheme_name(options)}) {
    metadata.tags.emplace_back(tag);
  }
  return fmt::format(
      "{metadata}\n"
      "# {model} in {bits}\n\n"
      "Made by `octavo quantize`. The original's licence applies, and its card, if it had one, is "
      "README.original.md.\n\n"
      "## Use\n\n{loads_in} {commands}\n"
      "## Recipe\n\n"
      "- Scheme `{scheme}`: {description}.\n"
      "- Format: `{format}`. Every transform is folded into the weights.\n"
      "- Not quantized: the embedding, the norms, any routers, gates, vision tower and draft "
      "layers, {excluded}.\n"
      "- {data}\n"
      "- Made by Octavo {version}{commit}, with:\n\n      {command}\n\n"
      "## Loss\n\n{tables}\n{terms}\n",
      fmt::arg("metadata", front_matter(metadata, made.from_hub ? made.model : "")),
      fmt::arg("bits", options.scheme ? "8 bits" : "mixed precision"),
      fmt::arg("loads_in", report.loads_in), fmt::arg("commands", loading_commands(report)),
      fmt::arg("format", name_of(report.format)), fmt::arg("scheme", scheme_name(options)),
      fmt::arg("model", code_span(made.model)), fmt::arg("description", describe_scheme(options)),
      fmt::arg("excluded", excluded), fmt::arg("data", describe_data(report)),
      fmt::arg("version", kVersion),
      fmt::arg("commit", made.commit.empty() ? "" : " from the original's commit " + made.commit),
      fmt::arg("command", escape_controls(made.command)), fmt::arg("tables", loss_tables(report)),
      fmt::arg("terms", kScoreTerms));
}

}  // namespace octavo
