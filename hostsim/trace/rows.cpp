#include "hostsim/trace/rows.hpp"

#include <array>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::array<std::string_view, 5> kSeparatorNames{"comma", "tab", "semicolon", "space",
                                                          "none"};
constexpr std::string_view kNamedSeparators = ",\t; \n";

/// Where the quote that is open at `at` has been closed, or npos.
std::size_t end_of_quote(std::string_view text, std::size_t at) {
  while ((at = text.find('"', at)) != std::string_view::npos) {
    if (text.substr(++at, 1) != "\"") break;
    ++at;
  }
  return at;
}

}  // namespace

std::string name_of_separator(std::string_view separator) {
  const std::size_t index = kNamedSeparators.find(separator);
  if (separator.size() != 1 || index == std::string_view::npos) return std::string(separator);
  return std::string(kSeparatorNames[index]);
}

std::string parse_separator(std::string_view option, const std::string& name) {
  if (name == "\\t") return "\t";
  if (name.size() > 1 && std::ranges::all_of(name, is_letter)) {
    return std::string(kNamedSeparators.substr(index_of_name(option, name, kSeparatorNames), 1));
  }
  require(!name.empty() && !has_any(name, "\"\r\n"), option,
          " must not be empty, or hold a quote or a line end");
  return name;
}

std::string shell_quoted(std::string_view separator) {
  if (separator.size() > 1 || static_cast<unsigned char>(separator[0]) >= ' ')
    return excerpt(separator);
  return concat("$'\\x0", std::hex, int{separator[0]}, '\'');
}

std::string shell_word_of_separator(std::string_view separator) {
  std::string name = name_of_separator(separator);
  return name != separator ? name : shell_quoted(separator);
}

bool pop_row(std::string_view& text, const Dialect& dialect, std::vector<std::string_view>& cells) {
  const std::string_view separator = dialect.separator;
  if (separator == kNoSeparator) {
    cells.push_back(dialect.content(pop_line(text)));
    return true;
  }
  const bool blanks = separator == " ";
  const char first_byte = separator[0];
  const char other_byte = blanks ? '\t' : first_byte;
  const auto ends_row = [&](std::size_t at) {
    return at == text.size() || text[at] == '\n' || text[at] == '\r';
  };
  const auto ends_cell = [&](std::size_t at) {
    return ends_row(at) || ((text[at] == first_byte || text[at] == other_byte) &&
                            (separator.size() == 1 || text.substr(at).starts_with(separator)));
  };
  const std::size_t cells_before = cells.size();
  bool closed = true;
  std::size_t at = 0;
  for (;; at += separator.size()) {
    while (blanks && at < text.size() && is_blank(text[at])) ++at;
    if (blanks && ends_row(at) && cells.size() > cells_before) break;
    const std::size_t start = at;
    if (dialect.quotes && at < text.size() && text[at] == '"') {
      at = end_of_quote(text, at + 1);
      closed = at != std::string_view::npos;
      at = std::min(at, text.size());
    }
    while (!ends_cell(at)) ++at;
    cells.push_back(dialect.content({text.data() + start, at - start}));
    if (ends_row(at)) break;
  }
  text.remove_prefix(at);
  pop_line(text);
  return closed;
}

void check_quoted_lines(std::string_view text, std::uint64_t first_line, const Dialect& dialect,
                        std::size_t columns) {
  const Dialect unquoted{dialect.separator, false};
  std::vector<std::string_view> cells;
  const auto pop_whole_row = [&](std::string_view& lines) {
    cells.clear();
    pop_row(lines, unquoted, cells);
    return cells.size() >= columns;
  };
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t start = text.size() - rest.size();
    cells.clear();
    pop_row(rest, dialect, cells);
    std::string_view row = text.substr(start, text.size() - rest.size() - start);
    std::string_view later_lines = row;
    pop_line(later_lines);
    if (later_lines.empty() || !pop_whole_row(row)) continue;
    int majority = 0;
    while (!row.empty()) {
      const bool whole = pop_whole_row(row);
      if (cells.size() > 1 || !cells[0].empty()) majority += whole ? 1 : -1;
    }
    if (majority < 0) continue;
    refuse("line ", first_line + count_line_ends(text.substr(0, start)),
           ": a quote here takes in lines that could be rows of their own; give --quotes no if "
           "they are, or --quotes yes");
  }
}

}  // namespace hotrow
