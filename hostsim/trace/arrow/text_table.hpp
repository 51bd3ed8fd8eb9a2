#pragma once

#include <cstring>
#include <string>

#include "hostsim/trace/arrow/order_value.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/text.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {

/// Reads rows of cells from blocks of lines. A quoted cell may go on in the next block.
class TextTable : public TextSource {
 public:
  bool read(Batch& chunk) final {
    const std::uint64_t first_line = lines_.next_line();
    const std::string_view block = lines_.take();
    if (!setup_.options.text_ids) check_for_header(block, first_line);
    append(block);
    if (text_.empty()) return finish();
    if (!block.empty() && text_.back() != '\n' && text_.back() != '\r') text_ += '\n';

    const std::size_t parsed = read_rows();
    const std::size_t rest = text_.size() - parsed;
    if (rest > 0 && (block.empty() || rest > kMaxLineBytes)) {
      refuse("line ", line_at(parsed), kUnclosedQuote);
    }
    interleave(chunk);
    first_line_ = line_at(parsed);
    text_.erase(0, parsed);
    return true;
  }

 protected:
  using TextSource::TextSource;

  /// Adds whole lines to `text_`.
  virtual void append(std::string_view block) = 0;
  /// Sets the keys and the order from the whole rows of `text_`, and returns their bytes.
  virtual std::size_t read_rows() = 0;

  std::uint64_t line_at(std::size_t offset) const {
    return first_line_ + count_line_ends(std::string_view(text_).substr(0, offset));
  }

  /// `rows` were parsed from the first `bytes` of `text_`.
  void check_quotes(std::size_t bytes, std::size_t rows, const Dialect& dialect,
                    std::size_t columns) const {
    const std::string_view text = std::string_view(text_).substr(0, bytes);
    if (setup_.options.quotes || text.find('"') == std::string_view::npos) return;
    if (count_line_ends(text) > rows) check_quoted_lines(text, first_line_, dialect, columns);
  }

  void read_order(Cells cells, const PlaceOf& place_of) {
    order_of_rows_.clear();
    for (std::size_t row = 0; row < cells.size(); ++row) {
      const std::optional<OrderValue> value = parse_order_value(cells[row], setup_);
      if (!value && has_key(row))
        refuse(place_of(row), ": ", excerpt(cells[row]), kNotAnOrderValue);
      order_of_rows_.push_back(value.value_or(0));
    }
  }

  /// Lines that have not been parsed.
  std::string text_;

 private:
  /// Files that were joined with `cat` have one each.
  void check_for_header(std::string_view block, std::uint64_t first_line) const {
    const std::string& header = layout_.header_line;
    if (header.empty() ||
        memmem(block.data(), block.size(), header.data(), header.size()) == nullptr)
      return;
    for (std::uint64_t line = first_line; !block.empty(); ++line) {
      require(pop_line(block) != header, "line ", line, ": ", excerpt(header),
              " repeats the header; remove it, or name the joined files one by one");
    }
  }
  std::uint64_t first_line_ = lines_.next_line();
};

}  // namespace hotrow
