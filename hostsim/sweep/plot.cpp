#include "hostsim/sweep/plot.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iomanip>
#include <sstream>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::sweep {
namespace {

constexpr double kWidth = 960;
constexpr double kHeight = 440;
constexpr double kPanelWidth = 380;
constexpr double kTop = 110;
constexpr double kBottom = 385;

/// Okabe and Ito's colours, which colour-blind readers can tell apart. The classic policies are
/// dashed.
constexpr const char* kHeuristicColours[] = {"#0072B2", "#E69F00", "#777777",
                                             "#009E73", "#CC79A7", "#56B4E9"};
constexpr const char* kFamilyColours[] = {"#D55E00", "#999999", "#009E73", "#000000"};

std::string colour_of(const Policy& policy) {
  return policy.family == Policy::Family::hotrow
             ? kHeuristicColours[static_cast<std::size_t>(policy.heuristic.kind) %
                                 std::size(kHeuristicColours)]
             : kFamilyColours[static_cast<std::size_t>(policy.family)];
}

std::string stroke_of(const Policy& policy) {
  return concat("fill='none' stroke='", colour_of(policy),
                policy.family == Policy::Family::hotrow
                    ? "' stroke-width='2.5'"
                    : "' stroke-width='1.5' stroke-dasharray='6 3'");
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool special = letter == '<' || letter == '>' || letter == '&';
    result += special ? concat("&#", int{letter}, ';') : std::string(1, letter);
  }
  return result;
}

/// `25k`, `1.25M`.
std::string short_count(double count) {
  const char* suffixes[] = {"", "k", "M", "G", "T"};
  std::size_t power = 0;
  for (; count >= 999.5 && power + 1 < std::size(suffixes); ++power) count /= 1000;
  return concat(std::setprecision(3), count, suffixes[power]);
}

/// The least of 1, 2, 5, 10, 20... or their tenths that is not below `value`.
double round_up(double value) {
  const double decade = std::pow(10, std::floor(std::log10(value)));
  for (const double digit : {1, 2, 5}) {
    if (digit * decade >= value * (1 - 1e-9)) return digit * decade;
  }
  return 10 * decade;
}

class Drawing {
 public:
  explicit Drawing(const Curves& curves) : curves_(curves) {
    const auto [least, most] = std::ranges::minmax(
        curves.points, {}, [](const Point& point) { return point.run.capacity; });
    const double margin = least.run.capacity * 3 > most.run.capacity ? 2 : 1.2;
    left_rows_ = static_cast<double>(least.run.capacity) / margin;
    right_rows_ = static_cast<double>(most.run.capacity) * margin;
    svg_ << std::fixed << std::setprecision(1) << "<svg xmlns='http://www.w3.org/2000/svg' width='"
         << kWidth << "' height='" << kHeight << "' viewBox='0 0 " << kWidth << ' ' << kHeight
         << "' font-family='sans-serif' font-size='12'>\n"
         << "<rect width='100%' height='100%' fill='white'/>\n";
  }

  void text(double x, double y, std::string_view words, std::string_view style = "") {
    svg_ << "<text x='" << x << "' y='" << y << "' " << style << '>' << escaped(words)
         << "</text>\n";
  }

  void line(double x1, double y1, double x2, double y2,
            std::string_view stroke = "stroke='#e0e0e0'") {
    svg_ << "<path d='M" << x1 << ' ' << y1 << 'L' << x2 << ' ' << y2 << "' " << stroke << "/>\n";
  }

  void legend() {
    double x = 20;
    for (const Policy& policy : policies_of(curves_)) {
      line(x, 68, x + 24, 68, stroke_of(policy));
      text(x + 29, 72, name_of(policy));
      x += 44 + 7 * static_cast<double>(name_of(policy).size());
    }
  }

  /// Counts start at zero, and percentages near the least.
  void panel(double left, std::string_view name,
             const std::function<double(const Point&)>& value_of, bool percent,
             std::optional<double> target) {
    const auto [lowest, highest] = std::ranges::minmax(curves_.points, {}, value_of);
    const double least = percent ? std::min(value_of(lowest), target.value_or(100)) : 0;
    const double most = std::max(value_of(highest), target.value_or(0));
    const double step = round_up(std::max(most - least, percent ? 0.6 : 6) / 6);
    const double base = std::floor(least / step) * step;
    const int steps = std::max(1, static_cast<int>(std::ceil((most - base) / step)));
    const auto y_of = [&](double value) {
      return kBottom - (value - base) / (steps * step) * (kBottom - kTop);
    };

    text(left, kTop - 12, name, "font-weight='bold'");
    for (int tick = 0; tick <= steps; ++tick) {
      const double value = base + tick * step;
      line(left, y_of(value), left + kPanelWidth, y_of(value));
      text(left - 6, y_of(value) + 4, short_count(value) + (percent ? "%" : ""),
           "text-anchor='end'");
    }
    capacity_axis(left);
    if (target) {
      line(left, y_of(*target), left + kPanelWidth, y_of(*target),
           "stroke='#444' stroke-dasharray='1 3'");
      text(left + 4, y_of(*target) + 14, "target");
    }
    for (const Policy& policy : policies_of(curves_)) {
      std::string corners;
      for (const Point& point : curves_.points) {
        if (point.run.policy != policy) continue;
        const double x = left + x_of(static_cast<double>(point.run.capacity));
        corners += concat(std::fixed, std::setprecision(1), x, ',', y_of(value_of(point)), ' ');
        svg_ << "<circle cx='" << x << "' cy='" << y_of(value_of(point)) << "' r='2.5' fill='"
             << colour_of(policy) << "'/>\n";
      }
      svg_ << "<polyline points='" << corners << "' " << stroke_of(policy) << "/>\n";
    }
  }

  std::string finish() { return svg_.str() + "</svg>\n"; }

 private:
  double x_of(double rows) const {
    return kPanelWidth * std::log(rows / left_rows_) / std::log(right_rows_ / left_rows_);
  }

  void capacity_axis(double left) {
    const double least_ratio = right_rows_ / left_rows_ > 2000 ? 9 : 1.5;
    double rows = round_up(std::max(left_rows_, 1.0));
    while (rows <= right_rows_) {
      line(left + x_of(rows), kTop, left + x_of(rows), kBottom);
      text(left + x_of(rows), kBottom + 16, short_count(rows), "text-anchor='middle'");
      rows = round_up(rows * least_ratio);
    }
    line(left, kBottom, left + kPanelWidth, kBottom, "stroke='#444'");
    text(left + kPanelWidth / 2, kBottom + 38, "capacity in rows", "text-anchor='middle'");
  }

  const Curves& curves_;
  double left_rows_;
  double right_rows_;
  std::ostringstream svg_;
};

}  // namespace

std::string plot(const Curves& curves, std::string_view title,
                 std::optional<double> target_hit_rate) {
  const auto count = [](std::uint64_t value) { return short_count(static_cast<double>(value)); };
  const Totals& totals = curves.totals;
  Drawing drawing(curves);
  drawing.text(20, 26, title, "font-size='16' font-weight='bold'");
  drawing.text(20, 46,
               concat(count(totals.keys), " keys, ", count(totals.distinct), " distinct, in ",
                      count(totals.batches), " batches, from a cold cache"),
               "fill='#555'");
  drawing.legend();
  if (target_hit_rate) *target_hit_rate *= 100;
  drawing.panel(
      70, "Hit rate", [](const Point& point) { return point.hit_rate * 100; }, true,
      target_hit_rate);
  drawing.panel(
      550, "Rows fetched",
      [](const Point& point) { return static_cast<double>(point.fetched_rows); }, false,
      std::nullopt);
  return drawing.finish();
}

}  // namespace hotrow::sweep
