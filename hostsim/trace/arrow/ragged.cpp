#include "hostsim/trace/arrow/text_table.hpp"

namespace hotrow {
namespace {

/// Rows of any length, as adjacency lists and sessions have. The cells of the open range are one
/// column of lists.
class Ragged final : public TextTable {
 public:
  Ragged(TextBody body, ReadSetup& setup) : TextTable(std::move(body), setup) {
    std::erase_if(keys_, [&](const ColumnKeys& keys) { return keys.column > *open_range_; });
    keys_.back().is_list = widths_differ_;
  }

 private:
  void append(std::string_view block) override {
    text_ += block;
    lacks_last_newline_ = !block.empty() && block.back() != '\n' && block.back() != '\r';
  }

  std::size_t read_rows() override {
    const std::size_t parsed = cut_rows();
    check_quotes(parsed, row_ends_.size(), layout_.dialect, 1);
    const PlaceOf place_of = [this](std::size_t cell) {
      return concat("line ", line_at(cells_[cell].data() - text_.data()));
    };
    check_first_column(load_column(0), place_of);
    for (ColumnKeys& keys : keys_) {
      const bool is_range = keys.column == *open_range_;
      read_keys(keys, is_range ? load_range() : load_column(keys.column), place_of);
      if (is_range) keys.group(range_ends_);
    }
    if (order_column_) read_order(load_column(*order_column_), place_of);
    return parsed;
  }

  std::size_t cut_rows() {
    all_cells_.clear();
    row_ends_.clear();
    std::string_view rest = text_;
    while (!rest.empty()) {
      const std::size_t start = text_.size() - rest.size();
      const std::size_t first = all_cells_.size();
      if (!pop_row(rest, layout_.dialect, all_cells_)) return start;
      const std::size_t width = all_cells_.size() - first;
      if (width == 1 && all_cells_.back().empty()) {
        all_cells_.pop_back();
        continue;
      }
      if (!widths_differ_ && rest.empty() && lacks_last_newline_ && width < layout_.names.size()) {
        refuse("line ", line_at(start), " is the only short one and has no line end, so the file ",
               "seems to be cut short");
      }
      widths_differ_ = widths_differ_ || width != layout_.names.size();
      row_ends_.push_back(all_cells_.size());
    }
    return text_.size();
  }

  Cells row(std::size_t index) const {
    const std::size_t first = index == 0 ? 0 : row_ends_[index - 1];
    return Cells(all_cells_).subspan(first, row_ends_[index] - first);
  }

  Cells load_column(std::size_t column) {
    cells_.clear();
    for (std::size_t index = 0; index < row_ends_.size(); ++index) {
      const Cells cells = row(index);
      cells_.push_back(column < cells.size() ? cells[column] : cells[0].substr(0, 0));
    }
    return cells_;
  }

  Cells load_range() {
    cells_.clear();
    range_ends_.clear();
    for (std::size_t index = 0; index < row_ends_.size(); ++index) {
      const Cells cells = row(index);
      cells_.insert(cells_.end(), cells.begin() + std::min(*open_range_, cells.size()),
                    cells.end());
      range_ends_.push_back(cells_.size());
    }
    return cells_;
  }

  bool widths_differ_ = layout_.is_ragged;
  bool lacks_last_newline_ = false;
  std::vector<std::string_view> all_cells_;
  std::vector<std::size_t> row_ends_;
  std::vector<std::string_view> cells_;
  std::vector<std::size_t> range_ends_;
};

}  // namespace

std::unique_ptr<Source> read_ragged(TextBody body, ReadSetup& setup) {
  return std::make_unique<Ragged>(std::move(body), setup);
}

}  // namespace hotrow
