#include "bench/html.h"

#include <fmt/core.h>

#include <ranges>

#include "bench/plots.h"

namespace octavo::bench {
namespace {

constexpr std::string_view kStyle = R"(<style>
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin: 1.8rem 0 .5rem }
p { overflow-wrap: anywhere }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.4rem .2rem 0; text-align: left; border-bottom: 1px solid #8884 }
.caution { padding: .5rem .8rem; border-left: 4px solid #d55e00; background: #d55e0022 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 2rem }
figure { margin: 0 }
figcaption { font-weight: 600; margin-bottom: .4rem }
text { font-size: 15px; fill: CanvasText }
rect, circle { fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 2 }
.dashed { stroke-dasharray: 5 4 }
.grid { stroke: #8885 }
.c0 { color: #0072b2 } .c1 { color: #e69f00 } .c2 { color: #009e73 }
.c3 { color: #cc79a7 } .c4 { color: #56b4e9 } .c5 { color: #d55e00 }
</style>
)";

}  // namespace

std::string page_head(std::string_view kind, std::string_view heading) {
  return fmt::format("{}{}</title>\n{}{}\n", kPageOpening, kind, kStyle, element("h1", heading));
}

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escape_html(text));
}

std::string paragraph(std::string_view text) {
  std::string html;
  bool is_code = false;
  for (const auto part : std::views::split(text, '`')) {
    const std::string_view words(part.begin(), part.end());
    html += is_code ? element("code", words) : escape_html(words);
    is_code = !is_code;
  }
  return "<p>" + html + "</p>\n";
}

std::string caution(std::string_view text) {
  return fmt::format("<p class=\"caution\">{}</p>\n", escape_html(text));
}

std::string to_html(const Table& table) {
  const auto row_html = [](const Table::Row& row, std::string_view tag) {
    std::string cells;
    for (const std::string& cell : row) cells += element(tag, cell);
    return cells.empty() ? "" : "<tr>" + cells + "</tr>\n";
  };
  std::string html = element("h2", table.title) + "\n<section><table>\n";
  html += row_html(table.heading, "th");
  for (const Table::Row& row : table.rows) html += row_html(row, "td");
  html += "</table></section>\n";
  for (const std::string& note : table.notes) html += caution(note);
  return html;
}

}  // namespace octavo::bench
