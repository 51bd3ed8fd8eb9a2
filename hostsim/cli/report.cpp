#include "hostsim/cli/report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

using Cells = std::vector<std::vector<std::string>>;

std::string label_of(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return printable(name);
}

std::string dump(const Report& value, int indent) {
  return printable(value.dump(indent, ' ', false, Report::error_handler_t::replace),
                   Newlines::keep);
}

std::string cell_of(std::string_view name, const Report& value) {
  if (value.is_null()) return "-";
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_string()) return printable(value.get<std::string>());
  if (!value.is_number()) return dump(value, -1);
  const auto number = value.get<double>();
  if (name.ends_with("_rate") || name.ends_with("_share")) {
    return concat(std::fixed, std::setprecision(2), number * 100, '%');
  }
  if (value.is_number_float()) {
    const bool large = number >= 1000 && number < 1e18;
    return large ? format_count(std::llround(number)) : concat(std::setprecision(4), number);
  }
  if (number < 0 || name.ends_with("seed")) return dump(value, -1);
  const auto count = value.get<std::uint64_t>();
  return name.ends_with("_bytes") ? format_bytes(count) : format_count(count);
}

bool is_table(const Report& value) {
  return value.is_array() && !value.empty() &&
         std::all_of(value.begin(), value.end(), [](const Report& row) { return row.is_object(); });
}

Cells cells_of_table(const Report& rows) {
  std::vector<std::string> names;
  for (const Report& row : rows) {
    for (const auto& field : row.items()) {
      if (std::ranges::count(names, field.key()) == 0) names.push_back(field.key());
    }
  }
  Cells cells(1);
  for (const std::string& name : names) cells[0].push_back(label_of(name));
  for (const Report& row : rows) {
    auto& line = cells.emplace_back();
    for (const std::string& name : names) line.push_back(cell_of(name, row.value(name, Report())));
  }
  return cells;
}

void collect(const Report& object, const std::string& prefix, Cells& fields,
             std::vector<Cells>& tables) {
  for (const auto& [name, value] : object.items()) {
    if (value.is_object()) {
      collect(value, prefix + label_of(name) + ' ', fields, tables);
    } else if (is_table(value)) {
      tables.push_back(cells_of_table(value));
    } else if (!value.is_array() || !value.empty()) {
      fields.push_back({prefix + label_of(name), cell_of(name, value)});
    }
  }
}

}  // namespace

void print_report(const CommandLine& line, const Report& report) {
  if (line.json()) {
    std::cout << dump(report, 2) << '\n';
    return;
  }
  Cells fields;
  std::vector<Cells> tables;
  collect(report, "", fields, tables);
  std::size_t width = 0;
  for (const auto& field : fields) width = std::max(width, field[0].size());
  for (const auto& field : fields) {
    std::cout << field[0] << std::string(width + 2 - field[0].size(), ' ') << field[1] << '\n';
  }
  for (const Cells& table : tables) {
    if (!fields.empty() || &table != tables.data()) std::cout << '\n';
    print_table(table);
  }
}

void print_table(const Cells& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      std::cout << (i == 0 ? row[i] + padding : "  " + padding + row[i]);
    }
    std::cout << '\n';
  }
}

std::string format_count(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace hotrow::cli
