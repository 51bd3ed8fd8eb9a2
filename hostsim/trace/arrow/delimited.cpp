#include <arrow/csv/parser.h>

#include "hostsim/trace/arrow/text_table.hpp"

namespace hotrow {
namespace {

using arrow::csv::BlockParser;
using arrow::csv::InvalidRow;
using arrow::csv::InvalidRowResult;

/// Takes the place of a separator of several characters. No text holds it.
constexpr char kUnitSeparator = '\x1F';

/// Appends whole lines to `out` with one space between words and none around them.
void squeeze_blanks(std::string_view lines, bool quotes, std::string& out) {
  while (!lines.empty()) {
    bool in_quotes = false;
    char last = ' ';
    for (const char byte : trim(pop_line(lines))) {
      if (byte == '"' && quotes) in_quotes = !in_quotes && (last == ' ' || last == '"');
      const bool blank = is_blank(byte) && !in_quotes;
      if (!blank || last != ' ') out += blank ? ' ' : byte;
      last = blank ? ' ' : byte;
    }
    out += '\n';
  }
}

/// Appends `lines` to `out` with `kUnitSeparator` for each `separator` of two or more characters.
void replace_separators(std::string_view lines, std::string_view separator, std::string& out) {
  const char first = separator[0];
  const char second = separator[1];
  out.resize(out.size() + lines.size());
  char* to = out.data() + out.size() - lines.size();
  for (std::size_t at = 0; at < lines.size(); ++at) {
    *to++ = lines[at];
    if (lines[at] != first || at + 1 == lines.size() || lines[at + 1] != second) continue;
    if (separator.size() > 2 && !lines.substr(at).starts_with(separator)) continue;
    to[-1] = kUnitSeparator;
    at += separator.size() - 1;
  }
  out.resize(to - out.data());
}

/// Gives Arrow's parser whole lines, and so knows the line of every row.
class Delimited final : public TextTable {
 public:
  Delimited(TextBody body, ReadSetup& setup) : TextTable(std::move(body), setup) {
    const std::string& separator = layout_.dialect.separator;
    options_.delimiter = separator.size() == 1 ? separator[0] : kUnitSeparator;
    options_.quoting = layout_.dialect.quotes;
    options_.newlines_in_values = true;
    options_.invalid_row_handler = [this](const InvalidRow& row) { return judge(row); };
  }

 private:
  void append(std::string_view block) override {
    const std::string& separator = layout_.dialect.separator;
    if (separator == " ") return squeeze_blanks(block, options_.quoting, text_);
    if (separator.size() == 1) return void(text_ += block);
    replace_separators(block, separator, text_);
  }

  std::size_t read_rows() override {
    // Every row has a byte at least, so this limit is never reached.
    BlockParser parser = make_parser(text_.size());
    const std::size_t parsed = parse(parser);
    check_quotes(parsed, parser.num_rows(), {std::string(1, options_.delimiter)},
                 layout_.names.size());
    const PlaceOf place_of = [this](std::size_t row) { return concat("line ", line_of(row)); };
    check_first_column(load_cells(parser, 0), place_of);
    for (ColumnKeys& keys : keys_) {
      read_keys(keys, keys.column == 0 ? cells_ : load_cells(parser, keys.column), place_of);
    }
    if (order_column_) read_order(load_cells(parser, *order_column_), place_of);
    const auto holds_lists = [](const ColumnKeys& keys) { return keys.cells.holds_lists(); };
    if (std::ranges::any_of(keys_, holds_lists)) drop_blank_rows(parser);
    return parsed;
  }

  /// A row of separators alone would be a row of empty bags.
  void drop_blank_rows(const BlockParser& parser) {
    std::vector<bool> is_blank(parser.num_rows());
    for (std::size_t row = 0; row < is_blank.size(); ++row) is_blank[row] = !has_key(row);
    for (std::size_t column = 0; column < layout_.names.size(); ++column) {
      if (std::ranges::count(is_blank, true) == 0) return;
      load_cells(parser, column);
      for (std::size_t row = 0; row < is_blank.size(); ++row)
        is_blank[row] = is_blank[row] && cells_[row].empty();
    }
    const auto drop = [&](auto& of_rows) {
      std::size_t kept = 0;
      for (std::size_t row = 0; row < of_rows.size(); ++row) {
        if (!is_blank[row]) of_rows[kept++] = of_rows[row];
      }
      of_rows.resize(kept);
    };
    for (ColumnKeys& keys : keys_) drop(keys.ends);
    drop(order_of_rows_);
  }

  BlockParser make_parser(std::size_t most_rows) const {
    return BlockParser(options_, static_cast<std::int32_t>(layout_.names.size()), -1,
                       static_cast<std::int32_t>(most_rows));
  }

  /// Returns the bytes of `text_` that were whole rows.
  std::size_t parse(BlockParser& parser) {
    std::uint32_t parsed = 0;
    const arrow::Status status = parser.Parse(text_, &parsed);
    if (!status.ok()) refuse(bad_row_.empty() ? status.message() : bad_row_);
    return parsed;
  }

  InvalidRowResult judge(const InvalidRow& row) {
    const auto is_filler = [&](char byte) { return is_blank(byte) || byte == options_.delimiter; };
    if (std::ranges::all_of(row.text, is_filler)) return InvalidRowResult::Skip;
    bad_row_ = concat("line ", line_at(row.text.data() - text_.data()), ": ", excerpt(row.text),
                      " has ", row.actual_columns, row.actual_columns == 1 ? " cell" : " cells",
                      ", and the table has ", row.expected_columns, " columns", advice(row));
    return InvalidRowResult::Error;
  }

  std::string_view advice(const InvalidRow& row) const {
    std::string_view rest = row.text;
    std::vector<std::string_view> cells;
    pop_row(rest, {std::string(1, options_.delimiter), false}, cells);
    if (cells.size() == layout_.names.size()) return "; if quotes are only text, give --quotes no";
    if (layout_.names.size() > 2 && !layout_.names.back().empty()) return "";
    return "; if rows are lists of ids that differ in length, give a range such as --key-columns "
           "2- with --one-table";
  }

  /// The line on which a row ends. Slow, and needed for messages only.
  std::uint64_t line_of(std::size_t row) {
    BlockParser parser = make_parser(row + 1);
    return line_at(parse(parser)) - 1;
  }

  const std::vector<std::string_view>& load_cells(const BlockParser& parser, std::size_t column) {
    cells_.resize(parser.num_rows());
    std::string_view* cell = cells_.data();
    const auto keep = [&](const std::uint8_t* data, std::uint32_t size, bool /*quoted*/) {
      *cell++ = layout_.dialect.content({reinterpret_cast<const char*>(data), size});
      return arrow::Status::OK();
    };
    parser.VisitColumn(static_cast<std::int32_t>(column), keep).ok();
    return cells_;
  }

  arrow::csv::ParseOptions options_;
  std::string bad_row_;
  std::vector<std::string_view> cells_;
};

}  // namespace

std::unique_ptr<Source> read_delimited(TextBody body, ReadSetup& setup) {
  return std::make_unique<Delimited>(std::move(body), setup);
}

}  // namespace hotrow
