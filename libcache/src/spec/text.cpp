#include "hotrow/spec/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <vector>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = costs[j];
      costs[j] = std::min({replaced, costs[j] + 1, costs[j - 1] + 1});
    }
  }
  return costs.back();
}

/// Bytes in one `unit`, or 0 if it is none.
double unit_bytes(std::string unit) {
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return 1;
  const std::size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos || (unit.size() > 1 && unit.substr(1) != "i")) return 0;
  return std::pow(unit.size() > 1 ? 1024.0 : 1000.0, static_cast<double>(power + 1));
}

}  // namespace

std::size_t parse_size(std::string_view field, std::string_view text, std::size_t whole) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit = lower_case(text.substr(rest - text.data()));
  std::erase(unit, ' ');
  require(unit != "%" || whole != 0, field, ": '", printable(text),
          "' is a share of nothing known here");
  const double scale = unit == "%" ? static_cast<double>(whole) : unit_bytes(unit);
  const double size = number * scale / (unit == "%" ? 100 : 1);
  const bool whole_count = !unit.empty() || number == std::floor(number);
  require(error == std::errc{} && scale != 0 && size >= 0 && size <= 0x1p53 && whole_count, field,
          ": '", printable(text), "' is not a size such as 4096, 64k or 4GiB");
  return static_cast<std::size_t>(size);
}

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return concat(std::fixed, std::setprecision(1), value, ' ', units[unit]);
}

std::size_t index_of_name(std::string_view what, std::string_view name,
                          std::span<const std::string_view> known) {
  constexpr std::size_t kLongestName = 128;
  name = name.substr(0, kLongestName);
  const std::string lower = lower_case(name);
  const auto nearest = std::ranges::min_element(
      known, {}, [&](std::string_view other) { return edit_distance(lower, lower_case(other)); });
  require(lower_case(*nearest) == lower, "unknown ", what, " '", printable(name),
          "'; did you mean '", *nearest, "'?");
  return nearest - known.begin();
}

}  // namespace hotrow
