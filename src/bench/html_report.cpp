#include "bench/html_report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "bench/html.h"
#include "bench/plots.h"
#include "bench/tables.h"

namespace octavo::bench {
namespace {

using Records = std::span<const SavedRecord>;

constexpr std::string_view kRateTerms =
    "Prefill is the prompt's tokens over the time to the first token of the answer. Decode is the "
    "answer's later tokens over their time. Total is the tokens of both over the whole time.";

// A part of a plot names its record only where there are several.
std::string label_of(Records records, size_t index, const std::string& part) {
  if (records.size() == 1) return part;
  return records[index].label + (part.empty() ? "" : ", ") + part;
}

// Each record's mean, or the runs of a single record.
std::vector<Bar> speed_bars(Records records, const char* path) {
  std::vector<Bar> bars;
  for (size_t i = 0; i < records.size(); ++i) {
    const std::optional<double> mean = records[i].fields.number(path);
    if (mean) bars.push_back({records.size() == 1 ? "mean" : records[i].label, *mean, i});
  }
  if (records.size() > 1) return bars;
  int number = 0;
  for (const Fields& run : records.front().fields.list("runs")) {
    constexpr size_t kPaleColour = 4;
    bars.push_back({fmt::format("run {}", ++number), run.number(path).value_or(0), kPaleColour});
  }
  return bars;
}

std::vector<Bar> share_bars(Records records) {
  std::vector<Bar> bars;
  for (const auto& [part, path] : {std::pair{"decode, of bandwidth", "limits.decodeShare"},
                                   std::pair{"prefill, of arithmetic", "limits.prefillShare"}}) {
    for (size_t i = 0; i < records.size(); ++i) {
      const std::optional<double> share = records[i].fields.number(path);
      if (share) bars.push_back({label_of(records, i, part), 100 * *share, i});
    }
  }
  return bars;
}

std::vector<Bar> profile_bars(Records records, const char* path) {
  std::vector<Bar> bars;
  for (size_t i = 0; i < records.size(); ++i) {
    for (const Fields& time : records[i].fields.list("profile")) {
      bars.push_back(
          {label_of(records, i, time.text("operation")), time.number(path).value_or(0), i});
    }
  }
  return bars;
}

Curve level_curve(Records records, size_t index, const std::string& path, const std::string& part) {
  Curve curve{.label = label_of(records, index, part), .colour = index, .dashed = part == "p99"};
  for (const Fields& level : records[index].fields.list("levels")) {
    const std::optional<double> streams = level.number("concurrency");
    const std::optional<double> value = level.number(path);
    if (streams && value) curve.values[*streams] = *value;
  }
  return curve;
}

std::string level_plots(Records records) {
  std::vector<Curve> throughput;
  std::vector<Curve> first_token;
  std::vector<Curve> between_tokens;
  for (size_t i = 0; i < records.size(); ++i) {
    throughput.push_back(level_curve(records, i, "throughputOut", "all streams"));
    for (const std::string part : {"p50", "p99"}) {
      first_token.push_back(level_curve(records, i, "ttftMs." + part, part));
      between_tokens.push_back(level_curve(records, i, "itlMs." + part, part));
    }
  }
  return curve_plot("Output under load, tokens/s", throughput) +
         curve_plot("First token under load, ms", first_token) +
         curve_plot("Between tokens under load, ms", between_tokens);
}

std::string other_plots(Records records) {
  return bar_plot("Share of the machine's limit, %", share_bars(records)) + level_plots(records) +
         bar_plot("Prefill by operation, ms", profile_bars(records, "prefillMs")) +
         bar_plot("Decode by operation, ms a token", profile_bars(records, "decodeMsPerToken"));
}

std::set<std::string> failed_gates(const SavedRecord& record) {
  std::set<std::string> names;
  for (const Fields& gate : record.fields.list("gates.results")) {
    if (gate.text("status") == "failed") names.insert(gate.text("name"));
  }
  return names;
}

// The first record is the one that the others are held to.
std::string gate_notes(Records records) {
  std::string html;
  const std::set<std::string> shared = failed_gates(records.front());
  for (const SavedRecord& record : records) {
    const std::string status = record.fields.text("gates.status");
    if (status == "passed") continue;
    const std::set<std::string> failed = failed_gates(record);
    const bool is_first = &record == records.data();
    if (status != "failed") {
      html += caution(record.label + ": the quality gates were not run.");
    } else if (!is_first && std::ranges::includes(shared, failed)) {
      html += element("p", fmt::format("{} fails only gates that {} fails too: {}.", record.label,
                                       records.front().label, fmt::join(failed, ", ")));
    } else {
      const std::string text =
          fmt::format("{}: a quality gate failed: {}.", record.label, fmt::join(failed, ", "));
      html += is_first ? element("p", text + " A small model fails some on any engine.")
                       : caution(text);
    }
  }
  return html;
}

std::string models_of(Records records) {
  std::set<std::string> names;
  for (const SavedRecord& record : records) names.insert(record.fields.text("model.hfId"));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string_view report_opening() {
  static const std::string opening = fmt::format("{}benchmark</title>\n", kPageOpening);
  return opening;
}

std::string speed_plots(Records records) {
  if (records.empty()) return "";
  return bar_plot("Decode, tokens/s", speed_bars(records, "tokSOut")) +
         bar_plot("Prefill, tokens/s", speed_bars(records, "tokSPrefill"));
}

std::string speed_details(Records records) {
  std::string html = element("h2", "Speed") + element("p", kRateTerms) + gate_notes(records);
  for (const Table& table : make_tables(records)) html += to_html(table);
  html += element("h2", "Method") + '\n';
  for (const auto& [label, fields] : records) {
    html +=
        fmt::format("<p>{}: {} {}</p>\n", element("b", label), escape_html(fields.text("notes")),
                    element("code", fields.text("engineFlags.commandSnippet")));
  }
  return html;
}

std::string html_report(Records records) {
  return page_head("benchmark", "The speed of " + models_of(records)) + "<div class=\"plots\">\n" +
         speed_plots(records) + other_plots(records) + "</div>\n" + speed_details(records) +
         "</html>\n";
}

}  // namespace octavo::bench
