#pragma once

#include <functional>

#include "hostsim/trace/arrow/leaf.hpp"
#include "hostsim/trace/columns.hpp"

namespace hotrow {

/// A table whose columns arrive as Arrow arrays.
class TypedTable : public TableSource {
 protected:
  using TableSource::TableSource;
  using LoadLeaf = std::function<Leaf(std::size_t column)>;

  /// Makes `chunk` of the next `rows`. `load` is called once for each use of a column.
  void read_rows(std::size_t rows, const LoadLeaf& load, Batch& chunk);
  /// A few values of a column, or none if it cannot be read.
  static std::vector<std::string> sample(std::size_t column, const LoadLeaf& load);

  /// Names one of the rows that are being read.
  virtual std::string place_of(std::size_t row) const {
    return concat("row ", rows_read_ + row + 1);
  }

  std::uint64_t rows_read_ = 0;

 private:
  void read_keys(const Leaf& leaf, ColumnKeys& keys);
  void read_order(const Leaf& leaf);
  std::optional<OrderValue> order_value(const Leaf& leaf, std::size_t row);
};

}  // namespace hotrow
