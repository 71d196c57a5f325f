#include "bench/plots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "bench/tables.h"

namespace octavo::bench {
namespace {

constexpr double kWidth = 440;

std::string figure(std::string_view title, double height, const std::string& shapes) {
  return fmt::format(
      "<figure><figcaption>{0}</figcaption>\n"
      "<svg viewBox=\"0 0 {1} {2}\" role=\"img\" aria-label=\"{0}\">\n{3}</svg></figure>\n",
      escape_html(title), kWidth, height, shapes);
}

std::string text_at(double x, double y, const char* anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     escape_html(text));
}

// 1, 2 or 5 times a power of ten, such that five steps at most reach `largest`.
double tick_step(double largest) {
  const double least = std::max(largest, 1e-3) / 5;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

constexpr double kLeft = 52;
constexpr double kTop = 10;
constexpr double kBottom = 185;

// Whole ticks from zero.
struct Scale {
  explicit Scale(double largest)
      : step(tick_step(largest)), steps(std::max(1, static_cast<int>(std::ceil(largest / step)))) {}

  double share(double value) const { return value / (steps * step); }
  double y(double value) const { return kBottom - (kBottom - kTop) * share(value); }

  std::string grid(std::string_view x_name) const {
    std::string shapes = text_at((kLeft + kWidth) / 2, kBottom + 34, "middle", x_name);
    for (int tick = 0; tick <= steps; ++tick) {
      const double value = tick * step;
      shapes += fmt::format("<path class=\"grid\" d=\"M{} {:.1f}H{}\"/>", kLeft, y(value), kWidth);
      shapes += text_at(kLeft - 6, y(value) + 4, "end", fmt::format("{:g}", value));
    }
    return shapes;
  }

  double step;
  int steps;
};

// Numbers of streams stand at equal distances, since they usually rise by factors.
class Axes {
 public:
  static constexpr double kHeight = 242;

  explicit Axes(const std::vector<Curve>& curves) {
    double largest = 0;
    for (const Curve& curve : curves) {
      for (const auto& [streams, value] : curve.values) {
        x_of_[streams] = 0;
        largest = std::max(largest, value);
      }
    }
    const double spacing = (kWidth - kLeft) / static_cast<double>(std::max<size_t>(columns(), 1));
    double place = 0.5;
    for (auto& [streams, x] : x_of_) x = kLeft + spacing * place++;
    up_ = Scale(largest);
  }

  size_t columns() const { return x_of_.size(); }
  double x(double streams) const { return x_of_.at(streams); }
  double y(double value) const { return up_.y(value); }

  std::string shapes() const {
    std::string shapes = up_.grid("streams");
    for (const auto& [streams, at] : x_of_) {
      shapes += text_at(at, kBottom + 18, "middle", fmt::format("{:g}", streams));
    }
    return shapes;
  }

 private:
  std::map<double, double> x_of_;
  Scale up_{0};
};

std::string curve_shapes(const Curve& curve, const Axes& axes, double legend_y) {
  std::string points;
  std::string dots;
  for (const auto& [streams, value] : curve.values) {
    points += fmt::format("{:.1f},{:.1f} ", axes.x(streams), axes.y(value));
    dots += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\"><title>{}</title></circle>",
                        axes.x(streams), axes.y(value), format_figure(value));
  }
  return fmt::format(
             "<g class=\"c{0}{1}\"><polyline points=\"{2}\"/>{3}"
             "<polyline points=\"0,{4} 28,{4}\"/></g>",
             curve.colour % kColours, curve.dashed ? " dashed" : "", points, dots, legend_y) +
         text_at(34, legend_y + 4, "start", curve.label);
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

std::string bar_plot(std::string_view title, const std::vector<Bar>& bars) {
  constexpr double kRowHeight = 38;
  constexpr double kLongestBar = kWidth - 56;
  if (bars.empty()) return "";
  const double largest = std::ranges::max(bars, {}, &Bar::value).value;
  std::string shapes;
  double top = 0;
  for (const Bar& bar : bars) {
    const double length = largest > 0 ? kLongestBar * bar.value / largest : 0;
    shapes += text_at(0, top + 13, "start", bar.label);
    shapes += fmt::format("<rect class=\"c{}\" y=\"{}\" width=\"{:.1f}\" height=\"14\"/>",
                          bar.colour % kColours, top + 18, length);
    shapes += text_at(length + 6, top + 29, "start", format_figure(bar.value));
    top += kRowHeight;
  }
  return figure(title, top, shapes);
}

std::string point_plot(std::string_view title, std::string_view x_name,
                       const std::vector<Point>& points) {
  constexpr double kRight = kWidth - 24;
  if (points.empty()) return "";
  const Scale across(std::ranges::max(points, {}, &Point::x).x);
  const Scale up(std::ranges::max(points, {}, &Point::y).y);
  const auto x_of = [&](double value) { return kLeft + (kRight - kLeft) * across.share(value); };
  std::string shapes = up.grid(x_name);
  for (int tick = 0; tick <= across.steps; ++tick) {
    shapes += text_at(x_of(tick * across.step), kBottom + 18, "middle",
                      fmt::format("{:g}", tick * across.step));
  }
  for (const Point& point : points) {
    shapes += fmt::format(
        "<circle class=\"c{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"4\"><title>{:.3g}</title></circle>",
        point.stands_out ? 1 : 0, x_of(point.x), up.y(point.y), point.y);
    if (!point.label.empty())
      shapes += text_at(x_of(point.x) - 8, up.y(point.y) - 2, "end", point.label);
  }
  return figure(title, kBottom + 40, shapes);
}

std::string curve_plot(std::string_view title, const std::vector<Curve>& curves) {
  constexpr double kLegendRowHeight = 18;
  const Axes axes(curves);
  if (axes.columns() < 2) return "";
  std::string shapes = axes.shapes();
  double legend_y = Axes::kHeight;
  for (const Curve& curve : curves) {
    shapes += curve_shapes(curve, axes, legend_y);
    legend_y += kLegendRowHeight;
  }
  return figure(title, legend_y, shapes);
}

}  // namespace octavo::bench
