#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/trace.hpp"

// Cutting text into cells where Arrow cannot: before the layout is known, and where rows differ in
// length.
namespace hotrow {

struct Dialect {
  /// A space stands for any run of blanks.
  std::string separator{kNoSeparator};
  /// Whether a quote at the start of a cell opens it.
  bool quotes = true;

  /// A cell without the blanks and quotes around it.
  std::string_view content(std::string_view cell) const { return quotes ? bare(cell) : trim(cell); }
};

/// Removes the first row from `text` and appends the content of its cells. False if the text ends
/// inside a quote.
bool pop_row(std::string_view& text, const Dialect& dialect, std::vector<std::string_view>& cells);

/// Refuses a row of `text` that quotes stretch over several lines, if those lines could be rows of
/// their own with `columns` cells.
void check_quoted_lines(std::string_view text, std::uint64_t first_line, const Dialect& dialect,
                        std::size_t columns);

inline constexpr std::string_view kUnclosedQuote =
    ": a quote is not closed; if quotes are only text, give --quotes no";

/// How to give the very characters on a command line.
std::string shell_quoted(std::string_view separator);
/// The same, but by its name if it has one.
std::string shell_word_of_separator(std::string_view separator);

}  // namespace hotrow
