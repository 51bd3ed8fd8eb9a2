#include "hostsim/trace/text_layout.hpp"

#include <algorithm>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/columns.hpp"
#include "hostsim/trace/features.hpp"
#include "hostsim/trace/text_header.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Taken as ids, `3:0.5` and `3:0.2` would be two keys.
void refuse_features(std::string_view text, const TraceOptions& options) {
  if (options.format || options.key_columns == std::vector<std::string>{"1"}) return;
  const std::optional<TraceFormat> format = format_of_features(text);
  if (!format) return;
  refuse("the lines look like a label and ", format == TraceFormat::libffm ? "field:" : "",
         "index:value features; give --format ", name_of(*format),
         " to take the indices as keys, or --format text if each whole cell is an id");
}

void describe_columns(std::span<const SampleRow> data, TextLayout& layout) {
  layout.samples.resize(layout.names.size());
  for (const SampleRow& row : data) {
    for (std::size_t column = 0; column < std::min(row.cells.size(), layout.names.size());
         ++column) {
      std::vector<std::string>& samples = layout.samples[column];
      if (samples.size() < 3 && !row.cells[column].empty()) samples.push_back(row.cells[column]);
    }
  }
}

void note_titles(const TextSample& sample, const Heading& heading, const RowEvidence& evidence,
                 const std::string& path, std::uint64_t first_line, const TraceOptions& options) {
  for (std::size_t index = 0; index < heading.rows && options.on_note; ++index) {
    if (index == heading.header || evidence.is_comment(index)) continue;
    const SampleRow& row = sample.rows[index];
    options.on_note(concat(path, ": line ", first_line + row.first_line, ", which starts with ",
                           excerpt(row.cells[0]), ", is skipped as a title"));
  }
}

}  // namespace

TextLayout take_layout(Lines& lines, const std::string& path, ReadSetup& setup) {
  const TraceOptions& options = setup.options;
  while (!lines.peek().empty() && lines.peek().find_first_not_of(" \t\r\n") == std::string::npos) {
    lines.take();
  }
  const std::string_view text = lines.peek();
  refuse_features(text, options);
  const TextSample sample = sample_text(text, options);
  require(!sample.rows.empty(), "the file holds no key");
  const bool is_open = has_open_range(options);
  const RowEvidence evidence(sample, is_open);
  const Heading heading = find_heading(sample, evidence, options);

  const auto data = std::span(sample.rows).subspan(heading.rows);
  std::size_t widest = sample.columns;
  TextLayout layout{.dialect = sample.dialect, .names = heading.names, .looks = evidence.looks()};
  for (const SampleRow& row : data) {
    widest = std::max(widest, row.cells.size());
    layout.is_ragged = layout.is_ragged || row.cells.size() != sample.columns;
  }
  // Names for all of several columns say that a table has just those.
  const bool is_fixed = !layout.is_ragged && heading.names.size() == widest && widest > 2;
  layout.any_width = is_open && options.one_table && !is_fixed;
  layout.names.resize(layout.any_width ? std::min(widest, kMaxColumns) : sample.columns);
  layout.looks.resize(layout.names.size(), layout.looks.back());
  describe_columns(data, layout);

  std::string_view body = text;
  const std::size_t skipped = heading.rows == 0 ? 0 : sample.rows[heading.rows - 1].end_line;
  for (std::size_t line = 0; line < skipped; ++line) pop_line(body);
  const std::string_view above = text.substr(0, text.size() - body.size());
  if (!options.quotes) check_quoted_lines(above, lines.next_line(), sample.dialect, sample.columns);
  note_titles(sample, heading, evidence, path, lines.next_line(), options);

  const std::size_t lines_above = data.empty() ? skipped : data[0].first_line;
  const SampleRow no_header;
  const SampleRow& header = heading.header ? sample.rows[*heading.header] : no_header;
  setup.reading->texts.push_back(
      {path, sample.dialect.separator, heading.header.has_value(),
       lines.next_line() - 1 + lines_above - (header.end_line - header.first_line)});
  if (header.cells.size() > 1 && !evidence.is_comment(*heading.header)) {
    std::string_view rest = above;
    for (std::size_t line = 0; line <= header.first_line; ++line)
      layout.header_line = pop_line(rest);
  }
  lines.skip(above.size());
  return layout;
}

bool TextLayout::is_stray(std::size_t column, std::string_view cell) const {
  const ColumnLook look = looks[column];
  if (look == ColumnLook::words) return false;
  if (labels_a_sum(cell) || cell == names[column]) return true;
  if (is_digit(cell.back()) || has_digit(cell) || cell == "[]") return false;
  return is_missing_value(cell) || cell == "*" || (look == ColumnLook::numbers && !is_hex(cell));
}

}  // namespace hotrow
