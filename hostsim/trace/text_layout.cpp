#include "hostsim/trace/text_layout.hpp"

#include <algorithm>
#include <array>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/text_sample.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

using SampleRows = std::span<const SampleRow>;

bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }
bool has_space(std::string_view cell) { return cell.find(' ') != std::string_view::npos; }

bool is_hex(std::string_view cell) {
  return cell.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
}

/// A number, a date, or hex that is too long to be a name.
bool is_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("+-.");
  return (first < cell.size() && is_digit(cell[first])) || (cell.size() >= 8 && is_hex(cell));
}

bool is_missing_value(std::string_view cell) {
  constexpr std::array kWords{"null", "nan", "na", "n/a", "#n/a", "none", "\\n", "-"};
  return cell.size() <= 4 && std::ranges::count(kWords, lower_case(cell)) != 0;
}

/// `id`, `key`, `item_id`, `movieId` and the like.
bool is_usual_name(std::string_view cell) {
  constexpr std::array kWords{"id",   "ids",  "key",  "keys", "user",
                              "item", "name", "uuid", "url",  "token"};
  const std::string lower = lower_case(cell);
  return cell.ends_with("Id") ||
         std::ranges::count(kWords, lower.substr(lower.find_last_of("_ ") + 1)) != 0;
}

std::size_t filled_cells(const SampleRow& row) {
  return row.cells.size() - std::ranges::count_if(row.cells, &std::string::empty);
}

/// Tells titles and a header from data, by comparing each leading row with the rows below it.
class HeaderFinder {
 public:
  HeaderFinder(const TextSample& sample, const TraceOptions& options)
      : rows_(sample.rows), columns_(sample.columns), options_(options) {
    for (std::size_t column = 0; column < columns_; ++column) looks_.push_back(look_of(column));
  }

  const std::vector<ColumnLook>& looks() const { return looks_; }

  struct Result {
    const SampleRow* header = nullptr;
    std::size_t first_data_row = 0;
  };

  Result find() const {
    for (std::size_t row = 0; row < rows_.size() && options_.header != false; ++row) {
      if (has_names(rows_[row])) return {&rows_[row], row + 1};
      if (rows_[row].cells.size() == columns_ && is_number(rows_[row].cells[0]) &&
          filled_cells(rows_[row]) > 1)
        break;
    }
    Result result;
    std::size_t& row = result.first_data_row;
    for (; row < rows_.size(); ++row) {
      if (is_title(row)) continue;
      if (options_.header == false || rows_[row].cells.size() != columns_) break;
      const bool forced = options_.header == true && result.header == nullptr;
      if (!forced && !is_header(row, result.header != nullptr)) break;
      // Of two rows of names, the first was a title. One word above one column may be an id.
      if (result.header != nullptr && columns_ == 1 && options_.header != true &&
          result.header->end_line == rows_[row].first_line) {
        refuse_unclear(*result.header);
      }
      result.header = &rows_[row];
    }
    return result;
  }

 private:
  /// How many of the later half of the rows have a cell in `column` that `holds`, from 0 to 1.
  template <class Test>
  double share(std::size_t column, Test holds) const {
    double cells = 0;
    double passed = 0;
    for (const SampleRow& row : rows_.subspan(rows_.size() / 2)) {
      if (row.cells.size() != columns_) continue;
      const std::string& cell = row.cells[column];
      if (cell.empty() || labels_a_sum(cell)) continue;
      ++cells;
      passed += holds(cell) ? 1 : 0;
    }
    return cells == 0 ? 0 : passed / cells;
  }

  ColumnLook look_of(std::size_t column) const {
    const double numbers = share(column, [](std::string_view cell) {
      return is_number(cell) || (is_hex(cell) && has_digit(cell));
    });
    if (numbers >= 0.9 && rows_.size() >= 16) return ColumnLook::numbers;
    if (numbers > 0.5) return ColumnLook::mostly_numbers;
    return share(column, has_digit) == 1 ? ColumnLook::with_digits : ColumnLook::words;
  }

  template <class Test>
  bool any_below(std::size_t row, std::size_t column, Test holds) const {
    return std::ranges::any_of(rows_.subspan(row + 1), [&](const SampleRow& other) {
      return other.cells.size() == columns_ && holds(other.cells[column]);
    });
  }

  /// Whether `row` holds every name that the options ask for, if they ask for any.
  bool has_names(const SampleRow& row) const {
    std::vector<std::string> wanted = options_.key_columns;
    wanted.push_back(options_.order_by);
    std::erase_if(wanted, [](const std::string& word) {
      return word.find_first_not_of("0123456789-") == std::string::npos;
    });
    const bool padded_title = columns_ > 2 && filled_cells(row) == 1;
    return !wanted.empty() && row.cells.size() == columns_ && !padded_title &&
           std::ranges::all_of(wanted, [&](const std::string& name) {
             return std::ranges::count(row.cells, lower_case(name), lower_case) != 0;
           });
  }

  bool is_title(std::size_t index) const {
    const SampleRow& row = rows_[index];
    const std::string& first = row.cells[0];
    if (row.cells.size() != columns_) return !is_number(first) || has_space(first);
    if (filled_cells(row) > 1 || index + 1 == rows_.size()) return false;
    const auto is_prose = [](std::string_view cell) {
      return has_space(cell) || cell.starts_with('#') || cell.starts_with("sep=");
    };
    // Among words, a few words may be an id like any other.
    const SampleRow& next = rows_[index + 1];
    const bool stands_apart = looks_[0] != ColumnLook::words || first.starts_with('#') ||
                              next.first_line > row.end_line || is_usual_name(next.cells[0]);
    return is_prose(first) && !is_number(first) && share(0, is_prose) == 0 && stands_apart;
  }

  enum class Hint : std::uint8_t { none, name, data };

  Hint hint_of(std::size_t row, std::size_t column) const {
    const std::string& cell = rows_[row].cells[column];
    if (cell.empty() || is_missing_value(cell)) return Hint::none;
    if (is_number(cell)) return Hint::data;
    const bool has_twin = any_below(row, column, [&](const std::string& other) {
      return other.size() == cell.size() && std::ranges::any_of(other, is_letter);
    });
    if (looks_[column] >= ColumnLook::mostly_numbers) {
      return has_twin && (has_digit(cell) || is_hex(cell)) ? Hint::data : Hint::name;
    }
    if (any_below(row, column, [&](const std::string& other) { return other == cell; })) {
      return Hint::data;
    }
    if (is_usual_name(cell)) return Hint::name;
    if (looks_[column] == ColumnLook::words) return Hint::none;
    return has_digit(cell) || has_twin ? Hint::none : Hint::name;
  }

  bool is_header(std::size_t row, bool below_a_header) const {
    std::size_t names = 0;
    std::size_t data = 0;
    for (std::size_t column = 0; column < columns_; ++column) {
      const Hint hint = hint_of(row, column);
      names += hint == Hint::name ? 1 : 0;
      data += hint == Hint::data ? 1 : 0;
    }
    if (below_a_header) return names > 0 && data == 0;
    // One odd cell among many plain values is a flaw in the data.
    if (data > 2 * names && std::ranges::none_of(rows_[row].cells, is_usual_name)) return false;
    const bool no_hint = names == 0 && data == 0 && columns_ > 1 &&
                         std::ranges::none_of(rows_[row].cells, has_digit);
    if ((names > 0 && data > 0) || no_hint) refuse_unclear(rows_[row]);
    return names > 0;
  }

  [[noreturn]] static void refuse_unclear(const SampleRow& row) {
    refuse("line ", row.first_line + 1, ", which starts with ", excerpt(row.cells[0]),
           ", could hold names or data; give --header yes or --header no");
  }

  SampleRows rows_;
  std::size_t columns_;
  const TraceOptions& options_;
  std::vector<ColumnLook> looks_;
};

}  // namespace

TextLayout take_layout(Lines& lines, const TraceOptions& options) {
  while (!lines.peek().empty() && lines.peek().find_first_not_of(" \t\r\n") == std::string::npos) {
    lines.take();
  }
  const std::string_view text = lines.peek();
  const TextSample sample = sample_text(text, options.separator);
  require(!sample.rows.empty(), "the file holds no key");
  const HeaderFinder finder(sample, options);
  const auto [header, first_data_row] = finder.find();

  TextLayout layout{.separator = sample.separator, .looks = finder.looks()};
  if (header != nullptr) layout.names = header->cells;
  layout.names.resize(sample.columns);
  layout.samples.resize(sample.columns);
  for (const SampleRow& row : SampleRows(sample.rows).subspan(first_data_row)) {
    for (std::size_t column = 0; column < std::min(row.cells.size(), sample.columns); ++column) {
      std::vector<std::string>& samples = layout.samples[column];
      if (samples.size() < 3 && !row.cells[column].empty()) samples.push_back(row.cells[column]);
    }
  }

  std::string_view body = text;
  const std::size_t skipped = first_data_row == 0 ? 0 : sample.rows[first_data_row - 1].end_line;
  for (std::size_t line = 0; line < skipped; ++line) pop_line(body);
  lines.skip(text.size() - body.size());
  return layout;
}

bool TextLayout::is_stray(std::size_t column, std::string_view cell) const {
  const ColumnLook look = looks[column];
  if (look == ColumnLook::words) return false;
  if (labels_a_sum(cell) || cell == names[column]) return true;
  if (has_digit(cell)) return false;
  return is_missing_value(cell) || (look == ColumnLook::numbers && !is_hex(cell));
}

bool labels_a_sum(std::string_view cell) {
  if (cell.empty() || std::string_view("tsgTSG").find(cell[0]) == std::string_view::npos) {
    return false;
  }
  constexpr std::array kWords{"total", "totals", "subtotal", "sum"};
  if (cell.size() > 6 && cell[5] == ' ' && lower_case(cell.substr(0, 5)) == "grand")
    cell.remove_prefix(6);
  const std::string_view word = cell.substr(0, cell.find(' '));
  return word.size() <= 9 &&
         std::ranges::count(kWords, lower_case(word.substr(0, word.find_last_not_of(':') + 1))) !=
             0;
}

std::string stray_message(std::uint64_t line, std::string_view cell) {
  return concat("line ", line, ": ", excerpt(cell),
                " is unlike the ids around it; remove it, or give --text-ids if it is one");
}

}  // namespace hotrow
