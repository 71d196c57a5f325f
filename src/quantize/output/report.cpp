#include "quantize/output/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "base/json.h"
#include "base/printable.h"

namespace octavo {
namespace {

constexpr size_t kShownLayers = 5;

const char* name_of(Steps steps) {
  if (steps.smoothing) return steps.error_feedback ? "smoothing and error feedback" : "smoothing";
  return steps.error_feedback ? "error feedback" : "plain rounding";
}

// The first row is the heading. All columns but the first are set to the right.
std::string table(const TextRows& rows) {
  // A character, whatever its bytes.
  const auto width_of = [](const std::string& cell) {
    return cell.size() - (cell.find("±") != std::string::npos ? 1 : 0);
  };
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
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

std::string with_error(double kl, double error) {
  return fmt::format("{:.4f} ± {:.4f}", kl, error);
}

std::vector<std::string> score_row(const char* label, uint64_t bytes, const Score& score) {
  const Divergence divergence = score.divergence.value_or(Divergence{.top1 = 1});
  return {label, format_bytes(bytes),
          fmt::format("{:.3f} ± {:.3f}", score.perplexity, score.perplexity_standard_error),
          score.divergence ? with_error(divergence.kl, divergence.kl_standard_error) : "0",
          fmt::format("{:.1f}%", 100 * divergence.top1)};
}

Json score_json(const Score& score) {
  Json json;
  json["perplexity"] = score.perplexity;
  json["perplexity_stderr"] = score.perplexity_standard_error;
  if (!score.divergence) return json;
  json["kl"] = score.divergence->kl;
  json["kl_stderr"] = score.divergence->kl_standard_error;
  json["top1"] = score.divergence->top1;
  return json;
}

// A layer's experts are hundreds of names, and a folder may hold thousands.
std::string some_of(std::span<const std::string> names) {
  constexpr size_t kMostShown = 24;
  const size_t shown = std::min(kMostShown, names.size());
  std::string text = fmt::format("{}", fmt::join(names.first(shown), ", "));
  if (shown < names.size()) text += fmt::format(" and {} more", names.size() - shown);
  return escape_controls(text);
}

std::string first_token_text(const FirstTokenLoss& loss) {
  std::string text = fmt::format(
      "After a text's first token, over {} different ones, the KL in the checkpoint's numerics is "
      "{:.4f}.\n",
      loss.tokens, loss.kl);
  if (loss.in_16_bits.empty()) return text;
  return fmt::format("{}It would be {:.4f} if these had not stayed in 16 bits: {}.\n", text,
                     loss.kl_in_8_bits, some_of(loss.in_16_bits));
}

std::string forms_table(std::span<const GroupChoice> groups) {
  std::map<std::string, std::pair<int, uint64_t>> totals;
  for (const GroupChoice& group : groups) {
    ++totals[group.form].first;
    totals[group.form].second += group.size_bytes;
  }
  TextRows rows = {{"Form", "Groups of layers", "Size"}};
  for (const auto& [form, total] : totals)
    rows.push_back({form, std::to_string(total.first), format_bytes(total.second)});
  return groups.empty() ? "" : '\n' + table(rows);
}

}  // namespace

std::string_view name_of(Scheme scheme) {
  return std::ranges::find_if(kSchemeNames, [&](auto& entry) { return entry.second == scheme; })
      ->first;
}

std::string_view scheme_name(const QuantizeOptions& options) {
  return options.scheme ? name_of(*options.scheme) : "mixed";
}

std::string describe_scheme(const QuantizeOptions& options) {
  constexpr std::array kDescriptions = {
      "FP8 weights, inputs and KV cache, with one static scale for each tensor",
      "FP8 weights and inputs, with one static scale for each tensor",
      "FP8 weights per channel, and FP8 inputs per token",
      "FP8 weights in blocks of 128 x 128, and FP8 inputs in groups of 128",
      "INT8 weights per channel, and INT8 inputs per token"};
  if (options.scheme) return kDescriptions[static_cast<size_t>(*options.scheme)];
  return fmt::format("Weights in 4, 8 or 16 bits with unrounded inputs, for {}",
                     options.target_kl
                         ? fmt::format("a KL of at most {}", *options.target_kl)
                         : "a size of at most " + format_bytes(*options.max_size_bytes));
}

std::string describe_data(const QuantizeReport& report) {
  const Provenance& made = report.provenance;
  return fmt::format("Calibrated on {} samples of {} tokens, {}.", report.options.samples,
                     report.options.sample_tokens,
                     made.data_name.empty() ? "written by the model"
                                            : "from a file with the SHA-256 " + made.data_sha256);
}

TextRows score_rows(const QuantizeReport& report) {
  const uint64_t bytes = report.quantized_bytes;
  return {{"Model", "Size", "Perplexity", "KL", "Top-1"},
          score_row("original", report.original_bytes, report.original),
          score_row("quantized, checkpoint's numerics", bytes, report.checkpoint_numerics),
          score_row("quantized, Octavo's numerics", bytes, report.octavo_numerics)};
}

TextRows candidate_rows(const QuantizeReport& report) {
  TextRows rows = {{"Steps tried", "KL, later tokens", "Kept"}};
  if (report.trials.empty())
    rows = {{"Mixes tried, as whole folders", "KL, Octavo's numerics", "Kept"}};
  for (const Trial& trial : report.trials) {
    rows.push_back(
        {name_of(trial.steps), fmt::format("{:.4f}", trial.kl), trial.kept ? "yes" : "no"});
  }
  for (const TriedMix& mix : report.mixes) {
    rows.push_back({format_bytes(mix.size_bytes), with_error(mix.kl, mix.kl_standard_error),
                    mix.kept ? "yes" : "no"});
  }
  return rows;
}

std::string loss_tables(const QuantizeReport& report) {
  std::vector<std::vector<std::string>> layers = {{"Layers that lost most", "Output error"}};
  for (size_t i = 0; i < std::min(kShownLayers, report.layers.size()); ++i) {
    const LayerLoss& loss = report.layers[i];
    layers.push_back({loss.name, fmt::format("{:.2f}%", 100 * loss.relative_error)});
  }
  return fmt::format("On {} held-out tokens of the calibration text:\n\n{}\n{}\n{}\n{}",
                     report.held_out_tokens, table(score_rows(report)),
                     table(candidate_rows(report)) + forms_table(report.groups), table(layers),
                     first_token_text(report.first_token));
}

std::string report_text(const QuantizeReport& report) {
  std::string text = fmt::format("{}\n{}\n", loss_tables(report), report.loads_in);
  if (report.left_out.empty()) return text;
  return fmt::format("{}Not copied from the model's folder: {}.\n", text, some_of(report.left_out));
}

// Scripts depend on these keys: add to them, but never rename one.
std::string report_json(const QuantizeReport& report) {
  Json json;
  json["model"] = report.provenance.model;
  json["commit"] = report.provenance.commit;
  json["command"] = report.provenance.command;
  json["calibration_sha256"] = report.provenance.data_sha256;
  json["output"] = report.options.output.string();
  json["scheme"] = scheme_name(report.options);
  json["format"] = name_of(report.format);
  json["not_copied"] = report.left_out;
  json["held_out_tokens"] = report.held_out_tokens;
  json["original_bytes"] = report.original_bytes;
  json["quantized_bytes"] = report.quantized_bytes;
  json["original"] = score_json(report.original);
  json["checkpoint_numerics"] = score_json(report.checkpoint_numerics);
  json["octavo_numerics"] = score_json(report.octavo_numerics);
  json["first_token"] = {{"tokens", report.first_token.tokens},
                         {"kl", report.first_token.kl},
                         {"kl_in_8_bits", report.first_token.kl_in_8_bits},
                         {"in_16_bits", report.first_token.in_16_bits}};
  for (const Trial& trial : report.trials) {
    json["trials"].push_back(
        {{"steps", name_of(trial.steps)}, {"kl", trial.kl}, {"kept", trial.kept}});
  }
  for (const TriedMix& mix : report.mixes) {
    json["mixes"].push_back({{"bytes", mix.size_bytes}, {"kl", mix.kl}, {"kept", mix.kept}});
  }
  for (const GroupChoice& group : report.groups) {
    json["groups"].push_back({{"modules", group.modules},
                              {"form", group.form},
                              {"bytes", group.size_bytes},
                              {"expected_kl", group.expected_kl}});
  }
  for (const LayerLoss& loss : report.layers) {
    json["layers"].push_back({{"name", loss.name}, {"relative_error", loss.relative_error}});
  }
  return dump_json(json) + '\n';
}

}  // namespace octavo
