// Plots as inline SVG. Their look comes from the report's style sheet.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace octavo::bench {

// The style sheet has the classes c0 and up.
inline constexpr size_t kColours = 6;

std::string escape_html(std::string_view text);

struct Bar {
  std::string label;
  double value = 0;
  size_t colour = 0;
};

struct Curve {
  std::string label;
  // By the number of streams.
  std::map<double, double> values;
  size_t colour = 0;
  bool dashed = false;
};

struct Point {
  std::string label;
  double x = 0;
  double y = 0;
  bool stands_out = false;
};

// Each gives a <figure> whose axis starts at zero, or nothing if there is too little to draw.
std::string bar_plot(std::string_view title, const std::vector<Bar>& bars);
std::string curve_plot(std::string_view title, const std::vector<Curve>& curves);
std::string point_plot(std::string_view title, std::string_view x_name,
                       const std::vector<Point>& points);

}  // namespace octavo::bench
