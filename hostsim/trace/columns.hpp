#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/trace/key_cells.hpp"
#include "hostsim/trace/source.hpp"

// What the readers of tables share: choosing columns, and running their keys row by row.
namespace hotrow {

inline constexpr std::size_t kMaxColumns = std::size_t{1} << 14;

/// The keys of one column in a run of rows.
struct ColumnKeys {
  std::size_t column = 0;
  std::uint8_t table = 0;
  KeyCells cells;
  /// Whether the format lets a row have several cells in this column.
  bool is_list = false;
  std::vector<RowId> ids;
  /// For each row, the number of ids up to its end.
  std::vector<std::size_t> ends;

  /// Makes rows of what were single cells. `cell_ends` has the cells up to each row's end.
  void group(std::span<const std::size_t> cell_ends);
  /// Takes whole numbers for ids, as pandas makes floats of integers with gaps. NaN is no key.
  void set_reals(std::span<const double> reals, bool single_precision, std::string_view name);
};

class TableSource : public Source {
 protected:
  explicit TableSource(ReadSetup& setup) : setup_(setup) {}
  /// A few values of a column, to show to the user.
  using Sampler = std::function<std::vector<std::string>(std::size_t column)>;

  /// Resolves `--key-columns` and `--order-by`. `names` has an entry for every column, empty where
  /// it has no name. If the choice is not clear, the error lists the columns, and ends in `advice`.
  void choose_columns(const std::vector<std::string>& names, const TraceOptions& options,
                      const Sampler& sample, std::string_view advice = {});

  /// Sets the ids of `keys`, with a row for each of `cells`.
  void read_texts(ColumnKeys& keys, std::span<const std::string_view> cells,
                  const PlaceOf& place_of);
  bool has_key(std::size_t row) const;

  /// Makes `chunk` of `keys_`. If any column holds lists, each row of each column is a bag.
  void interleave(Batch& chunk);

  ReadSetup& setup_;
  /// From left to right.
  std::vector<ColumnKeys> keys_;
  /// The first column of a range such as `2-`.
  std::optional<std::size_t> open_range_;
  std::optional<std::size_t> order_column_;
  std::vector<OrderValue> order_of_rows_;
};

}  // namespace hotrow
