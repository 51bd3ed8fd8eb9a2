#include "hostsim/trace/text_sample.hpp"

#include <algorithm>
#include <map>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/column_names.hpp"
#include "hostsim/trace/key_cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kSampleRows = 256;

struct Candidate {
  TextSample sample;
  /// Of the rows that are no comments: all, those of `sample.columns` cells, and those of several.
  std::size_t rows = 0;
  std::size_t regular_rows = 0;
  std::size_t cut_rows = 0;
  /// Whether a row of another width follows a regular one, and so is no title.
  bool is_ragged = false;

  const std::string& separator() const { return sample.dialect.separator; }
};

Candidate split(std::string_view text, const Dialect& dialect) {
  Candidate result{{.dialect = dialect}};
  std::vector<std::size_t> widths;
  std::vector<std::string_view> cells;
  for (std::size_t line = 0; !text.empty() && result.sample.rows.size() < kSampleRows;) {
    const std::string_view before = text;
    cells.clear();
    pop_row(text, dialect, cells);
    SampleRow row{{cells.begin(), cells.end()}, line};
    const std::string_view taken = before.substr(0, before.size() - text.size());
    row.end_line = line += std::max<std::size_t>(count_line_ends(taken), 1);
    if (std::ranges::all_of(cells, &std::string_view::empty)) continue;
    const bool is_comment = taken.starts_with("# ") || taken.starts_with("% ");
    if (!is_comment) widths.push_back(cells.size());
    result.sample.rows.push_back(std::move(row));
  }
  std::map<std::size_t, std::size_t> rows_of_width;
  for (const std::size_t width : widths) ++rows_of_width[width];
  for (const auto& [width, rows] : rows_of_width) {
    if (rows < result.regular_rows) continue;
    result.regular_rows = rows;
    result.sample.columns = width;
  }
  result.rows = widths.size();
  result.cut_rows = widths.size() - rows_of_width[1];
  const auto below_titles = widths.end() - std::ranges::find(widths, result.sample.columns);
  result.is_ragged = static_cast<std::size_t>(below_titles) != result.regular_rows;
  return result;
}

/// The first run of signs in `line` that could be a separator such as `::`, `^` or `<SEP>`.
std::string_view unusual_separator(std::string_view line) {
  constexpr std::string_view kSigns = ":|^~#@!$*";
  if (line.find("<SEP>") != std::string_view::npos) return "<SEP>";
  line.remove_prefix(std::min(line.find_first_of(kSigns, 1), line.size()));
  return line.substr(0, line.find_first_not_of(kSigns));
}

class SeparatorFinder {
 public:
  SeparatorFinder(std::string_view text, const TraceOptions& options)
      : text_(text),
        options_(options),
        is_open_(has_open_range(options)),
        lines_(split_at(kNoSeparator).sample) {}

  TextSample find() {
    if (lines_.rows.empty() || holds_a_list_a_line()) return lines_;
    for (const char* separator : {"\t", "\1", ",", ";", "|"}) try_usual(separator);
    try_blanks();
    for (const SampleRow& row : later_lines()) {
      if (unusual_separator(row.cells[0]).empty()) continue;
      try_unusual(row.cells[0]);
      break;
    }
    if (!rival_.empty()) {
      const std::string first = shell_word_of_separator(best_->separator());
      const std::string second = shell_word_of_separator(rival_);
      refuse("the columns could be separated in two ways; give --separator ", first,
             " or --separator ", second);
    }
    return best_ ? best_->sample : lines_;
  }

 private:
  Candidate split_at(std::string_view separator) const {
    return split(text_, {std::string(separator), options_.quotes.value_or(true)});
  }

  /// These are below any titles.
  std::span<const SampleRow> later_lines() const {
    return std::span(lines_.rows).subspan(lines_.rows.size() / 2);
  }

  bool holds_a_list_a_line() const {
    return std::ranges::all_of(later_lines(),
                               [](const SampleRow& row) { return is_bracketed(row.cells[0]); });
  }

  /// What cuts lists can also cut columns, but only where the lists are in quotes.
  bool is_for_lists(std::string_view separator) const {
    return separator.size() == 1 && has_any(options_.list_separators.value_or(""), separator) &&
           !has_any(text_, "\"") && std::ranges::all_of(options_.key_columns, is_position);
  }

  /// Nothing unless it makes several columns.
  std::optional<Candidate> candidate(std::string_view separator) const {
    const bool occurs = separator == " " || text_.find(separator) != std::string_view::npos;
    if (separator.empty() || !occurs || is_for_lists(separator)) return std::nullopt;
    Candidate next = split_at(separator);
    if (is_open_ ? next.cut_rows == 0 : next.sample.columns < 2) return std::nullopt;
    return next;
  }

  std::strong_ordering compared_with_best(const Candidate& next) const {
    if (!best_) return std::strong_ordering::greater;
    if (is_open_ && next.cut_rows != best_->cut_rows) return next.cut_rows <=> best_->cut_rows;
    return next.regular_rows <=> best_->regular_rows;
  }

  void choose(Candidate next) {
    best_ = std::move(next);
    rival_.clear();
  }

  /// Cells seldom hold tabs, so those win a tie.
  void choose_if_better(Candidate next) {
    const std::strong_ordering order = compared_with_best(next);
    if (std::is_gt(order)) return choose(std::move(next));
    if (std::is_eq(order) && !has_any(best_->separator(), "\t\1")) rival_ = next.separator();
  }

  /// For separators that cells often hold: `u1 5,6,7` is in doubt, and `Ann Lee,5` is not.
  void doubt_ragged_best(const Candidate& next) {
    if ((is_open_ || best_->is_ragged) && !next.is_ragged &&
        next.regular_rows > best_->regular_rows && next.sample.columns > 1) {
      rival_ = next.separator();
    }
  }

  void try_usual(std::string_view separator) {
    if (auto next = candidate(separator)) choose_if_better(*std::move(next));
  }

  void try_blanks() {
    auto next = candidate(" ");
    if (!next) return;
    const bool wins = best_ ? is_open_ && next->cut_rows > 2 * best_->cut_rows
                            : is_open_ || next->regular_rows * 2 > next->rows;
    if (wins) return choose(*std::move(next));
    if (!best_) return;
    doubt_ragged_best(*next);
    // So is `1 5,6`, unlike `2024-03-01 10:00,5`.
    const std::string& first = best_->sample.rows.back().cells[0];
    const bool fits_alike = next->regular_rows == best_->regular_rows && !next->is_ragged;
    if (fits_alike && best_->separator() == "," && has_several_ids(first) && !has_any(first, ":")) {
      rival_ = " ";
    }
  }

  void try_unusual(std::string_view line) {
    const std::string_view separator = unusual_separator(line);
    auto next = separator == "|" ? std::nullopt : candidate(separator);
    if (!next) return;
    if (separator.size() > 1) {
      if (next->cut_rows * 2 > next->rows) choose_if_better(*std::move(next));
      return;
    }
    if (best_) return doubt_ragged_best(*next);
    // `user:7:name` is an id, and `1:10:5` a row.
    if (!next->is_ragged && next->sample.columns > 2 && std::ranges::none_of(line, is_letter)) {
      choose(*std::move(next));
    }
  }

  std::string_view text_;
  const TraceOptions& options_;
  bool is_open_;
  TextSample lines_;
  std::optional<Candidate> best_;
  /// A separator that fits as well as the best.
  std::string rival_;
};

}  // namespace

bool has_open_range(const TraceOptions& options) {
  return std::ranges::any_of(options.key_columns, is_open_range);
}

TextSample sample_text(std::string_view text, const TraceOptions& options) {
  if (!options.separator) return SeparatorFinder(text, options).find();
  return split(text, {*options.separator, options.quotes.value_or(true)}).sample;
}

}  // namespace hotrow
