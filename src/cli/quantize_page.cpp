#include "cli/quantize_page.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/printable.h"
#include "base/version.h"
#include "bench/html.h"
#include "bench/html_report.h"
#include "bench/plots.h"

namespace octavo {
namespace {

using bench::element;
using bench::Table;

constexpr double kMegabyte = 1e6;

Table table_of(std::string title, TextRows rows) {
  Table::Row heading = rows.front();
  rows.erase(rows.begin());
  return {std::move(title), std::move(heading), std::move(rows)};
}

std::string candidates_plot(const QuantizeReport& report) {
  std::vector<bench::Point> points = {
      {"original", static_cast<double>(report.original_bytes) / kMegabyte, 0}};
  for (const TriedMix& mix : report.mixes) {
    points.push_back({mix.kept ? "kept" : "", static_cast<double>(mix.size_bytes) / kMegabyte,
                      mix.kl, mix.kept});
  }
  for (const Trial& trial : report.trials) {
    points.push_back({trial.kept ? "kept" : "",
                      static_cast<double>(report.quantized_bytes) / kMegabyte, trial.kl,
                      trial.kept});
  }
  return bench::point_plot("KL against size, for the candidates", "MB", points);
}

std::string layers_plot(std::span<const LayerLoss> layers) {
  const auto number = [](const LayerLoss& loss) {
    return std::stoi(loss.name.substr(loss.name.rfind('.') + 1));
  };
  std::vector<bench::Point> points;
  points.reserve(layers.size());
  for (const LayerLoss& loss : layers)
    points.push_back({"", 1.0 * number(loss), 100 * loss.relative_error});
  return bench::point_plot("Each layer's output error, %", "layer", points);
}

// A line's end is often the very token in question, so it must show.
std::string in_quotes(const std::string& text) {
  return "“" + escape_controls(boost::replace_all_copy(text, "\n", "↵")) + "”";
}

Table passages_table(std::span<const Passage> passages) {
  Table table = {"Where the two disagree most",
                 {"KL", "After", "The text has", "The original expects", "The checkpoint expects"}};
  for (const Passage& each : passages) {
    table.rows.push_back({fmt::format("{:.2g}", each.kl), in_quotes(each.text),
                          in_quotes(each.next), in_quotes(each.original),
                          in_quotes(each.quantized)});
  }
  return table;
}

Table groups_table(std::span<const GroupChoice> groups) {
  Table table = {"Each group's form", {"Layers", "Form", "Size", "Expected KL"}};
  for (const GroupChoice& group : groups) {
    table.rows.push_back({fmt::format("{}", fmt::join(group.modules, ", ")), group.form,
                          format_bytes(group.size_bytes),
                          fmt::format("{:.2g}", group.expected_kl)});
  }
  return table;
}

}  // namespace

std::string quantize_page(const QuantizeReport& report, std::span<const bench::SavedRecord> speeds,
                          std::span<const std::string> notes) {
  const Provenance& made = report.provenance;
  std::string html = bench::page_head("quantization", made.model + ", quantized");
  html += bench::paragraph(fmt::format("{}. {}", describe_scheme(report.options), report.loads_in));
  html += to_html(table_of("Size and quality", score_rows(report)));
  html += bench::paragraph(
      fmt::format("On {} held-out tokens. {}", report.held_out_tokens, kScoreTerms));
  for (const std::string& note : notes) html += bench::caution(note);
  html +=
      "<div class=\"plots\">\n" +
      bench::bar_plot("Size, MB",
                      {{"original", static_cast<double>(report.original_bytes) / kMegabyte, 0},
                       {"quantized", static_cast<double>(report.quantized_bytes) / kMegabyte, 1}}) +
      bench::speed_plots(speeds) + candidates_plot(report) + layers_plot(report.layers) +
      "</div>\n";
  html += to_html(table_of("Candidates", candidate_rows(report))) +
          to_html(passages_table(report.passages));
  if (!speeds.empty()) html += bench::speed_details(speeds);
  if (!report.groups.empty()) html += to_html(groups_table(report.groups));
  html += element("h2", "To make it again");
  html += element("p", fmt::format("Octavo {}. {}", kVersion, describe_data(report))) +
          element("code", made.command);
  return html + "\n</html>\n";
}

}  // namespace octavo
