#include "hostsim/trace/text_evidence.hpp"

#include <algorithm>
#include <array>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/key_cells.hpp"

namespace hotrow {
namespace {

/// A number, a date, or hex that is too long to be a name.
bool is_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("+-.");
  return (first < cell.size() && is_digit(cell[first])) || (cell.size() >= 8 && is_hex(cell));
}

/// A name of a column that is also a word like any other.
bool is_likely_name(std::string_view cell) {
  constexpr std::array kWords{"asin",  "author",  "category", "city",  "domain", "items",
                              "label", "movie",   "product",  "query", "sku",    "tag",
                              "title", "history", "users",    "value", "word",   "session"};
  const std::string lower = lower_case(cell);
  return lower.ends_with("id") || std::ranges::count(kWords, lower) != 0;
}

std::string_view first_word(std::string_view cell) { return cell.substr(0, cell.find(' ')); }

/// What stands before the first digit.
std::string_view prefix_of(std::string_view cell) {
  return {cell.begin(), std::ranges::find_if(cell, is_digit)};
}

bool has_comment_sign(std::string_view cell) {
  return cell.starts_with('#') || cell.starts_with('%') || cell.starts_with("//");
}

}  // namespace

bool is_hex(std::string_view cell) {
  return cell.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
}

bool is_usual_name(std::string_view cell) {
  constexpr std::array kWords{"id",   "ids",  "key",  "keys", "user",
                              "item", "name", "uuid", "url",  "token"};
  const std::string lower = lower_case(cell);
  return cell.ends_with("Id") || cell.ends_with(":token") ||
         std::ranges::count(kWords, lower.substr(lower.find_last_of("_ ") + 1)) != 0;
}

bool labels_a_sum(std::string_view cell) {
  const int initial = cell.empty() ? 0 : cell[0] | 0x20;
  if (initial != 't' && initial != 's' && initial != 'g') return false;
  constexpr std::array kWords{"total", "totals", "subtotal", "sum"};
  if (cell.size() > 6 && cell[5] == ' ' && lower_case(cell.substr(0, 5)) == "grand")
    cell.remove_prefix(6);
  const std::string_view word = first_word(cell);
  return word.size() <= 9 &&
         std::ranges::count(kWords, lower_case(word.substr(0, word.find_last_not_of(':') + 1))) !=
             0;
}

std::size_t filled_cells(const SampleRow& row) {
  return row.cells.size() - std::ranges::count_if(row.cells, &std::string::empty);
}

/// Null unless it is a filled cell of a row of the table.
const std::string* RowEvidence::cell_in(const SampleRow& row, std::size_t column) const {
  const bool fits = any_width_ ? column < row.cells.size() : row.cells.size() == sample_.columns;
  return fits && !row.cells[column].empty() ? &row.cells[column] : nullptr;
}

/// How many of the later half of the rows have a cell in `column` that `holds`, from 0 to 1.
template <class Test>
double RowEvidence::share(std::size_t column, Test holds) const {
  double cells = 0;
  double passed = 0;
  for (const SampleRow& row : rows_.subspan(rows_.size() / 2)) {
    const std::string* cell = cell_in(row, column);
    if (cell == nullptr || labels_a_sum(*cell) || *cell == "[]" || row.cells[0] == "#") continue;
    ++cells;
    passed += holds(*cell) ? 1 : 0;
  }
  return cells == 0 ? 0 : passed / cells;
}

template <class Test>
std::size_t RowEvidence::count_below(std::size_t row, std::size_t column, Test holds) const {
  return std::ranges::count_if(rows_.subspan(row + 1), [&](const SampleRow& other) {
    const std::string* cell = cell_in(other, column);
    return cell != nullptr && holds(std::string_view(*cell));
  });
}

RowEvidence::RowEvidence(const TextSample& sample, bool any_width)
    : sample_(sample), rows_(sample.rows), any_width_(any_width) {
  for (std::size_t column = 0; column < sample.columns; ++column) looks_.push_back(look_of(column));
}

ColumnLook RowEvidence::look_of(std::size_t column) const {
  const double numbers = share(column, [](std::string_view cell) {
    return is_number(cell) || (is_hex(cell) && has_digit(cell));
  });
  if (numbers >= 0.9 && rows_.size() >= 16) return ColumnLook::numbers;
  if (numbers > 0.5) return ColumnLook::mostly_numbers;
  return share(column, has_digit) == 1 ? ColumnLook::with_digits : ColumnLook::words;
}

bool RowEvidence::is_comment(std::size_t row) const {
  const std::vector<std::string>& cells = rows_[row].cells;
  const std::string& first = cells[0];
  if (row + 1 == rows_.size()) return false;
  if (first.starts_with("sep=")) return true;
  if (!has_comment_sign(first) || rows_.back().cells[0].starts_with(first[0])) return false;
  if (has_any(first, " ") || first.find_first_not_of("#%/") > 1) return true;
  // `#news` may be an id.
  if (has_digit(first)) return false;
  if (sample_.columns == 1) return looks_[0] != ColumnLook::words;
  return cells.size() != sample_.columns || !is_number(cells[1]);
}

bool RowEvidence::is_phrase(std::size_t row) const {
  const auto has_space = [](std::string_view cell) { return has_any(cell, " "); };
  return filled_cells(rows_[row]) == 1 && has_space(rows_[row].cells[0]) &&
         share(0, has_space) == 0;
}

bool RowEvidence::starts_unlike_data(std::size_t row) const {
  const auto starts_with_id = [](std::string_view cell) {
    return has_digit(first_word(cell)) || is_number(cell) || is_bracketed(cell);
  };
  const std::string& first = rows_[row].cells[0];
  return !first.empty() && !starts_with_id(first) && !is_missing_value(first) &&
         share(0, starts_with_id) >= 0.9;
}

RowEvidence::Hint RowEvidence::hint_of(std::size_t row, std::size_t column) const {
  const std::string& cell = rows_[row].cells[column];
  if (cell.empty() || is_missing_value(cell)) return Hint::none;
  if (is_bracketed(cell) && (has_digit(cell) || count_below(row, column, is_bracketed) > 0)) {
    return Hint::data;
  }
  if (has_digit(cell) && count_below(row, column, has_digit) == 0 &&
      count_below(row, column, [](std::string_view other) { return !is_hex(other); }) > 0) {
    return Hint::odd;
  }
  if (is_number(cell)) {
    // Such as the number of a feature above its small codes.
    const auto is_near = [&](std::string_view other) { return other.size() + 1 >= cell.size(); };
    const bool stands_out = sample_.columns > 1 && row + 2 < rows_.size() &&
                            stem_of(cell).empty() && count_below(row, column, has_digit) > 1 &&
                            count_below(row, column, is_near) == 0;
    return stands_out ? Hint::odd : Hint::data;
  }
  const bool has_twin =
      count_below(row, column, [&](std::string_view other) {
        return other.size() == cell.size() && std::ranges::any_of(other, is_letter);
      }) > 0;
  if (looks_[column] >= ColumnLook::mostly_numbers) {
    return has_twin && (has_digit(cell) || is_hex(cell)) ? Hint::data : Hint::name;
  }
  return hint_among_words(row, column, has_twin);
}

RowEvidence::Hint RowEvidence::hint_among_words(std::size_t row, std::size_t column,
                                                bool has_twin) const {
  const std::string_view cell = rows_[row].cells[column];
  const auto count_with_prefix_of = [&](std::string_view model) {
    return count_below(row, column, [&](std::string_view other) {
      return has_digit(other) && prefix_of(other) == prefix_of(model);
    });
  };
  if (count_below(row, column, [&](std::string_view other) { return other == cell; }) > 0) {
    return Hint::data;
  }
  if (is_usual_name(cell)) return Hint::name;
  if (has_digit(cell) && count_with_prefix_of(cell) > 0) return Hint::data;
  if (looks_[column] == ColumnLook::words) return is_likely_name(cell) ? Hint::odd : Hint::none;

  // As in a column of `U17`, `U5` and so on.
  const std::string* last = cell_in(rows_.back(), column);
  const std::size_t cells = count_below(row, column, [](std::string_view) { return true; });
  const bool has_one_prefix = last != nullptr && cells > 1 && count_with_prefix_of(*last) == cells;
  if (has_digit(cell)) return has_one_prefix ? Hint::odd : Hint::none;
  return has_twin && !has_one_prefix ? Hint::none : Hint::name;
}

/// pandas calls columns without names 0, 1, 2 and so on, and leaves the cell above its index empty.
bool RowEvidence::numbers_the_columns(std::size_t row) const {
  const std::vector<std::string>& cells = rows_[row].cells;
  if (sample_.dialect.separator == " " || cells.size() < 2 || row + 1 == rows_.size()) return false;
  const std::vector<std::string>& next = rows_[row + 1].cells;
  const bool has_index = cells[0].empty();
  if (has_index && next[0] == "0" && row + 2 < rows_.size() && rows_[row + 2].cells[0] == "1") {
    return true;
  }
  for (std::size_t column = has_index ? 1 : 0; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(has_index ? column - 1 : column)) return false;
  }
  // Many a list of edges starts with `0,1` and goes on from one of the two.
  const auto goes_on = [](const std::string& cell) { return cell == "0" || cell == "1"; };
  return has_index || cells.size() > 2 || std::ranges::none_of(next, goes_on);
}

RowKind RowEvidence::kind_of(std::size_t row) const {
  const std::vector<std::string>& cells = rows_[row].cells;
  std::vector<Hint> hints;
  for (std::size_t column = 0; column < std::min(cells.size(), sample_.columns); ++column) {
    hints.push_back(hint_of(row, column));
  }
  const auto data = std::ranges::count(hints, Hint::data);
  const auto odd = std::ranges::count(hints, Hint::odd);
  if (std::ranges::count(hints, Hint::name) > 0)
    return data == 0 ? RowKind::names : RowKind::unclear;
  const bool only_words = data == 0 && cells.size() > 1 && std::ranges::none_of(cells, has_digit);
  const bool is_odd = odd > 0 && data <= 2 * odd;
  return only_words || is_odd || numbers_the_columns(row) ? RowKind::unclear : RowKind::data;
}

}  // namespace hotrow
