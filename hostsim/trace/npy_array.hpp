#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/trace/columns.hpp"
#include "hostsim/trace/npy_header.hpp"
#include "hostsim/trace/seekable_file.hpp"

namespace hotrow {

/// Reads an array of integers, floats or times from its first row to its last.
class NpyArray {
 public:
  /// `name` stands for the array in messages. With `as_one_column`, an array that is stored by row
  /// becomes one column of all its values.
  NpyArray(Input input, std::string name, bool as_one_column = false);

  std::uint64_t rows() const { return layout_.rows; }
  std::uint64_t columns() const { return layout_.columns; }
  std::uint64_t rows_left() const { return layout_.rows - next_row_; }
  double progress() const { return static_cast<double>(next_row_) / static_cast<double>(rows()); }

  // These three read the next rows, and stay where they are.

  /// With several columns, a row of `keys` has the ids of them all.
  void load_keys(std::size_t first_column, std::size_t columns, std::size_t rows, ColumnKeys& keys);
  void load_order(std::size_t column, std::size_t rows, OrderScale& scale,
                  std::vector<OrderValue>& values);
  std::vector<std::string> sample(std::size_t column);

  void skip(std::size_t rows);

 private:
  std::size_t row_bytes() const { return layout_.columns * layout_.element_bytes(); }
  /// Integers by value, and floats by their bits.
  void load(std::size_t column, std::size_t rows, std::vector<RowId>& values);
  double real_of(RowId bits) const;
  OrderValue value_of(RowId bits) const;

  Input input_;
  std::string name_;
  NpyLayout layout_;
  std::optional<SeekableFile> file_;
  std::uint64_t next_row_ = 0;
};

}  // namespace hotrow
