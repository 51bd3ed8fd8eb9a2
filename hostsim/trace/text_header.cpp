#include "hostsim/trace/text_header.hpp"

#include <algorithm>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/column_names.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

class HeadingFinder {
 public:
  HeadingFinder(const TextSample& sample, const RowEvidence& evidence, const TraceOptions& options)
      : sample_(sample),
        rows_(sample.rows),
        evidence_(evidence),
        options_(options),
        is_open_(has_open_range(options)) {}

  Heading find() const {
    const std::optional<std::size_t> named = header_with_names();
    Heading heading = named ? ending_in_header(*named) : heading_by_looks();
    std::size_t& end = heading.rows;
    while (end < rows_.size() && evidence_.is_comment(end)) ++end;
    // The first row of a Matrix Market file gives its size.
    if (rows_[0].cells[0].starts_with("%%MatrixMarket") && end < rows_.size()) ++end;
    return heading;
  }

 private:
  Heading ending_in_header(std::size_t row) const { return {row + 1, row, names_in(row)}; }

  std::vector<std::string> names_in(std::size_t row) const {
    const std::vector<std::string>& cells = rows_[row].cells;
    const bool sign_is_a_cell = sample_.dialect.separator == " " && cells[0] == "#";
    return {cells.begin() + (sign_is_a_cell ? 1 : 0), cells.end()};
  }

  bool is_full(std::size_t row) const { return names_in(row).size() == sample_.columns; }

  bool has_gap_below(std::size_t row) const {
    return row + 1 < rows_.size() && rows_[row + 1].first_line > rows_[row].end_line;
  }

  /// Whether it has another form than the table's rows, and no id at its start.
  bool could_be_title(std::size_t row) const {
    const std::string& first = rows_[row].cells[0];
    const bool starts_with_id = has_digit(first) && !has_any(first, " ");
    return row + 1 < rows_.size() && !starts_with_id && (!is_full(row) || evidence_.is_phrase(row));
  }

  /// Whether that is beyond doubt, even with no header below it.
  bool is_title(std::size_t row) const {
    if (!could_be_title(row)) return false;
    if (has_gap_below(row) && !is_open_ && !options_.list_separators) return true;
    const auto others = std::span(rows_[row].cells).subspan(1);
    const bool goes_on_with_ids = !others.empty() && std::ranges::all_of(others, has_digit);
    return evidence_.starts_unlike_data(row) && !goes_on_with_ids;
  }

  /// The row that holds every name that the options ask for, if they ask for any.
  std::optional<std::size_t> header_with_names() const {
    std::vector<std::string> wanted = options_.key_columns;
    if (!options_.order_by.empty()) wanted.push_back(options_.order_by);
    std::erase_if(wanted, is_position);
    if (wanted.empty() || options_.header == false) return std::nullopt;
    constexpr std::size_t kMostTitles = 16;
    std::optional<std::size_t> comment;
    bool only_titles = true;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const bool padded_title = sample_.columns > 2 && filled_cells(rows_[row]) == 1;
      const bool holds_names = (is_open_ || is_full(row)) && !padded_title && holds(row, wanted);
      if (evidence_.is_comment(row)) {
        if (holds_names) comment = row;
        continue;
      }
      // A name may also be a value, and then the rows above it are data.
      if (holds_names && (only_titles || evidence_.kind_of(row) == RowKind::names)) return row;
      only_titles = only_titles && (could_be_title(row) || has_gap_below(row));
      const bool is_data = (is_open_ || is_full(row)) && evidence_.kind_of(row) == RowKind::data;
      if (comment || (!only_titles && (is_data || row >= kMostTitles))) break;
    }
    return comment;
  }

  bool holds(std::size_t row, std::span<const std::string> wanted) const {
    const std::vector<std::string> names = names_in(row);
    return std::ranges::all_of(wanted, [&](const std::string& word) {
      try {
        return !columns_named(names, word).empty();
      } catch (const std::invalid_argument&) {
        return true;  // Choosing the columns tells of the repeated name.
      }
    });
  }

  Heading heading_by_looks() const {
    // Rows in doubt are titles if a header follows them, and otherwise data.
    std::size_t first_in_doubt = rows_.size();
    std::size_t row = 0;
    for (; row < rows_.size(); ++row) {
      if (evidence_.is_comment(row) || is_title(row)) continue;
      if (is_open_ || (is_full(row) && !could_be_title(row))) break;
      first_in_doubt = std::min(first_in_doubt, row);
    }
    const std::size_t titles = std::min(first_in_doubt, row);
    if (options_.header == false || row == rows_.size()) return {titles};

    const RowKind kind = evidence_.kind_of(row);
    if (kind == RowKind::data && row > 0 && is_header_above_data(row - 1))
      return ending_in_header(row - 1);
    if (options_.header != true && kind == RowKind::data) return {titles};
    if (options_.header != true && kind == RowKind::unclear) refuse_unclear(row);
    while (is_title_above_header(row)) ++row;
    return ending_in_header(row);
  }

  /// For a row that was taken for a title or a comment, and has plain data below it.
  bool is_header_above_data(std::size_t row) const {
    const bool asked = options_.header == true;
    if (evidence_.is_comment(row)) {
      return is_full(row) && sample_.columns > 1 && filled_cells(rows_[row]) > 1 &&
             (asked || sample_.dialect.separator != " ");
    }
    if (!asked || has_gap_below(row)) return false;
    require(is_open_ || is_full(row), "line ", rows_[row].first_line + 1, " has ",
            rows_[row].cells.size(), " cells and so is no header of ", sample_.columns,
            " columns; if the next line is data give --header no, and otherwise remove this one");
    return true;
  }

  bool is_title_above_header(std::size_t row) const {
    const std::size_t next = row + 1;
    if (next + 1 >= rows_.size() || !is_full(next) || evidence_.kind_of(next) != RowKind::names) {
      return false;
    }
    if (has_gap_below(row) || std::ranges::any_of(rows_[next].cells, is_usual_name)) return true;
    // Of two words above one column, either may be an id.
    if (sample_.columns == 1 && options_.header != true) refuse_unclear(row);
    return false;
  }

  [[noreturn]] void refuse_unclear(std::size_t row) const {
    refuse("line ", rows_[row].first_line + 1, ", which starts with ", excerpt(rows_[row].cells[0]),
           ", could hold names or data; give --header yes or --header no");
  }

  const TextSample& sample_;
  std::span<const SampleRow> rows_;
  const RowEvidence& evidence_;
  const TraceOptions& options_;
  bool is_open_;
};

}  // namespace

Heading find_heading(const TextSample& sample, const RowEvidence& evidence,
                     const TraceOptions& options) {
  return HeadingFinder(sample, evidence, options).find();
}

}  // namespace hotrow
