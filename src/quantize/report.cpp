#include "quantize/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/printable.h"

namespace octavo {
namespace {

constexpr size_t kShownLayers = 5;

const char* name_of(Steps steps) {
  if (steps.smoothing) return steps.error_feedback ? "smoothing and error feedback" : "smoothing";
  return steps.error_feedback ? "error feedback" : "plain rounding";
}

std::string_view name_of(Scheme scheme) {
  return std::ranges::find_if(kSchemeNames, [&](auto& entry) { return entry.second == scheme; })
      ->first;
}

std::string_view describe(Scheme scheme) {
  constexpr std::array kDescriptions = {
      "FP8 weights, inputs and KV cache, with one static scale for each tensor",
      "FP8 weights and inputs, with one static scale for each tensor",
      "FP8 weights per channel, and FP8 inputs per token",
      "FP8 weights in blocks of 128 x 128, and FP8 inputs in groups of 128",
      "INT8 weights per channel, and INT8 inputs per token"};
  return kDescriptions[static_cast<size_t>(scheme)];
}

// The first row is the heading. All columns but the first are set to the right.
std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("| {:<{}} |", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format(" {:>{}} |", row[i], widths[i]);
    text += '\n';
    if (&row != &rows.front()) continue;
    for (size_t i = 0; i < row.size(); ++i) {
      text += fmt::format("| {:-<{}}{} ", "", widths[i] - 1, i == 0 ? '-' : ':');
    }
    text += "|\n";
  }
  return text;
}

std::vector<std::string> score_row(const char* label, uint64_t bytes, const Score& score) {
  const Divergence divergence = score.divergence.value_or(Divergence{.top1 = 1});
  return {label, format_bytes(bytes), fmt::format("{:.3f}", score.perplexity),
          fmt::format("{:.4f}", divergence.kl), fmt::format("{:.1f}%", 100 * divergence.top1)};
}

Json score_json(const Score& score) {
  Json json;
  json["perplexity"] = score.perplexity;
  if (!score.divergence) return json;
  json["kl"] = score.divergence->kl;
  json["top1"] = score.divergence->top1;
  return json;
}

// A user's name or glob, as Markdown that shows it and does nothing else.
std::string code_span(std::string_view text) {
  std::string shown = escape_controls(text);
  std::ranges::replace(shown, '`', '\'');
  return '`' + shown + '`';
}

}  // namespace

std::string report_text(const QuantizeReport& report) {
  const uint64_t bytes = report.quantized_bytes;
  const std::string scores =
      table({{"Model", "Size", "Perplexity", "KL", "Top-1"},
             score_row("original", report.original_bytes, report.original),
             score_row("quantized, checkpoint's numerics", bytes, report.checkpoint_numerics),
             score_row("quantized, Octavo's numerics", bytes, report.octavo_numerics)});
  std::vector<std::vector<std::string>> steps = {{"Steps tried", "KL", "Kept"}};
  for (const Trial& trial : report.trials) {
    steps.push_back(
        {name_of(trial.steps), fmt::format("{:.4f}", trial.kl), trial.kept ? "yes" : "no"});
  }
  std::vector<std::vector<std::string>> layers = {{"Layers that lost most", "Output error"}};
  for (size_t i = 0; i < std::min(kShownLayers, report.layers.size()); ++i) {
    const LayerLoss& loss = report.layers[i];
    layers.push_back({loss.name, fmt::format("{:.2f}%", 100 * loss.relative_error)});
  }
  return fmt::format("On {} held-out tokens of the calibration text:\n\n{}\n{}\n{}",
                     report.held_out_tokens, scores, table(steps), table(layers));
}

// Scripts depend on these keys: add to them, but never rename one.
std::string report_json(const QuantizeReport& report) {
  Json json;
  json["model"] = report.model;
  json["output"] = report.options.output.string();
  json["scheme"] = name_of(report.options.scheme);
  json["format"] = name_of(report.options.format);
  json["held_out_tokens"] = report.held_out_tokens;
  json["original_bytes"] = report.original_bytes;
  json["quantized_bytes"] = report.quantized_bytes;
  json["original"] = score_json(report.original);
  json["checkpoint_numerics"] = score_json(report.checkpoint_numerics);
  json["octavo_numerics"] = score_json(report.octavo_numerics);
  for (const Trial& trial : report.trials) {
    json["trials"].push_back(
        {{"steps", name_of(trial.steps)}, {"kl", trial.kl}, {"kept", trial.kept}});
  }
  for (const LayerLoss& loss : report.layers) {
    json["layers"].push_back({{"name", loss.name}, {"relative_error", loss.relative_error}});
  }
  return dump_json(json) + '\n';
}

std::string model_card(const QuantizeReport& report) {
  const QuantizeOptions& options = report.options;
  std::string excluded = "`lm_head`";
  for (const std::string& glob : options.exclude) excluded += ", " + code_span(glob);
  const std::string relation =
      fmt::format("base_model: \"{}\"\nbase_model_relation: quantized\n", report.model);
  return fmt::format(
      "---\n{relation}tags: [octavo, {format}, {scheme}]\n---\n\n"
      "# {model} in 8 bits\n\n"
      "Made by `octavo quantize`. The original's licence applies, and its card, if it had one, is "
      "README.original.md.\n\n"
      "## Recipe\n\n"
      "- Scheme `{scheme}`: {description}.\n"
      "- Format: `{format}`. Every transform is folded into the weights.\n"
      "- Not quantized: the embedding, the norms, any routers, gates, vision tower and draft "
      "layers, {excluded}.\n"
      "- Calibration: {samples} samples of {tokens} tokens, {text}.\n\n"
      "## Loss\n\n{tables}\n"
      "KL is in nats, from the original. The checkpoint's numerics are the arithmetic that its "
      "config states, which other engines follow. Octavo's are what `octavo serve` runs.\n",
      fmt::arg("relation", report.from_hub ? relation : ""),
      fmt::arg("format", name_of(options.format)), fmt::arg("scheme", name_of(options.scheme)),
      fmt::arg("model", code_span(report.model)), fmt::arg("description", describe(options.scheme)),
      fmt::arg("excluded", excluded), fmt::arg("samples", options.samples),
      fmt::arg("tokens", options.sample_tokens),
      fmt::arg("text", options.calibration.empty() ? "written by the model" : "from a file"),
      fmt::arg("tables", report_text(report)));
}

}  // namespace octavo
