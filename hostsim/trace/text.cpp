#include "hostsim/trace/text.hpp"

#include "hostsim/trace/cells.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// One cell a line.
class IdLines final : public TextSource {
 public:
  IdLines(TextBody body, ReadSetup& setup) : TextSource(std::move(body), setup) {
    if (setup.options.separator) keys_[0].cells.expect_single_ids();
  }

  bool read(Batch& chunk) override {
    const std::uint64_t first_line = lines_.next_line();
    const std::string_view block = lines_.take();
    if (block.empty()) return finish();
    const PlaceOf place_of = [&](std::size_t cell) {
      const std::string_view before = block.substr(0, cells_[cell].data() - block.data());
      return concat("line ", first_line + count_line_ends(before));
    };
    const bool check_separators =
        !setup_.options.separator && !setup_.options.list_separators && has_separator(block);

    cells_.clear();
    for (std::string_view rest = block; !rest.empty();) {
      const std::string_view line = pop_line(rest);
      const std::string_view cell = layout_.dialect.content(line);
      if (cell.empty()) continue;
      cells_.push_back(cell);
      if (check_separators && cell == trim(line) && has_separator(cell) && !is_bracketed(cell)) {
        const std::string separator =
            shell_word_of_separator(cell.substr(cell.find_first_of(kSeparators), 1));
        refuse(place_of(cells_.size() - 1), ": ", excerpt(cell), " has several cells; give ",
               "--list-separator ", separator, " if a line is a list of ids, --separator ",
               separator,
               " and --key-columns if it has columns, or --separator none if it is one id");
      }
    }
    check_first_column(cells_, place_of);
    read_keys(keys_[0], cells_, place_of);
    interleave(chunk);
    return true;
  }

 private:
  static constexpr std::string_view kSeparators = ",; \t|^";

  static bool has_separator(std::string_view text) {
    return std::ranges::any_of(kSeparators, [&](char separator) {
      return text.find(separator) != std::string_view::npos;
    });
  }

  std::vector<std::string_view> cells_;
};

std::string advice_on_separator(const TextLayout& layout, const TraceOptions& options) {
  if (options.separator) return {};
  if (layout.dialect.separator == kNoSeparator)
    return "If there are more columns, give --separator.";
  if (!layout.names.back().empty()) return {};
  return concat("The separator is taken to be ", shell_word_of_separator(layout.dialect.separator),
                layout.is_ragged ? ", and rows differ in length: a range such as --key-columns 2- "
                                   "with --one-table reads those"
                                 : "",
                ". If each line is one id, give --separator none.");
}

}  // namespace

TextSource::TextSource(TextBody body, ReadSetup& setup)
    : TableSource(setup),
      input_(std::move(body.input)),
      lines_(input_, body.first_line),
      layout_(std::move(body.layout)) {
  choose_columns(
      layout_.names, setup.options, [&](std::size_t column) { return layout_.samples[column]; },
      advice_on_separator(layout_, setup.options));
}

std::string TextSource::stray_message(const std::string& place, std::string_view cell) const {
  const bool like_lirs = cell == "*" && layout_.names.size() == 1;
  return concat(place, ": ", excerpt(cell), " is unlike the ids around it; ",
                like_lirs ? "for a LIRS trace, give --format lirs"
                          : "remove it, or give --text-ids if it is one");
}

void TextSource::check_first_column(Cells cells, const PlaceOf& place_of) {
  if (setup_.options.text_ids) return;
  if (layout_.looks[0] != ColumnLook::words && keys_[0].column != 0) {
    const auto label = std::ranges::find_if(cells, labels_a_sum);
    if (label != cells.end()) refuse(stray_message(place_of(label - cells.begin()), *label));
  }
  // Among words, only the last row is refused for it.
  while (!cells.empty() && cells.back().empty()) cells = cells.first(cells.size() - 1);
  if (cells.empty()) return;
  footer_message_ =
      labels_a_sum(cells.back()) ? stray_message(place_of(cells.size() - 1), cells.back()) : "";
}

void TextSource::read_keys(ColumnKeys& keys, Cells cells, const PlaceOf& place_of) {
  const bool checks_quotes = !setup_.options.quotes && layout_.names.size() > 1;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::string_view cell = cells[i];
    if (cell.empty() || is_digit(cell[0])) continue;
    if (!setup_.options.text_ids && layout_.is_stray(keys.column, cell)) {
      refuse(stray_message(place_of(i), cell));
    }
    if (checks_quotes && cell[0] == '"' && cell.rfind('"') == 0) {
      refuse(place_of(i), ": ", excerpt(cell),
             " has a quote after a blank, where it opens no cell; ",
             "remove the blank, or give --quotes yes if the quote is part of the id");
    }
  }
  read_texts(keys, cells, place_of);
}

bool TextSource::finish() const {
  require(footer_message_.empty(), footer_message_);
  return false;
}

std::unique_ptr<Source> read_text(Input input, ReadSetup& setup) {
  Lines lines(input);
  TextLayout layout = take_layout(lines, input.path(), setup);
  TextBody body{std::move(input), lines.next_line(), std::move(layout)};
  if (body.layout.dialect.separator == kNoSeparator) {
    require(setup.options.order_by.empty(), "--order-by needs a column beside the keys");
    return std::make_unique<IdLines>(std::move(body), setup);
  }
#if HOTROW_ARROW
  return (body.layout.any_width ? read_ragged : read_delimited)(std::move(body), setup);
#else
  refuse("there are several columns, and this build has no Arrow to read them");
#endif
}

}  // namespace hotrow
