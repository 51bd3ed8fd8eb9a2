#include <algorithm>
#include <map>

#include "hostsim/trace/archive.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/column_names.hpp"
#include "hostsim/trace/npy_array.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kMaxArrays = 1024;

/// The arrays are the columns of a table. One of two dimensions is also offered as `name.bag`, and
/// column by column as `name.1`, `name.2` and so on.
class Npz final : public TableSource {
 public:
  Npz(Archive archive, ReadSetup& setup) : TableSource(setup), archive_(std::move(archive)) {
    list_columns();
    choose_columns(names_, setup.options, [&](std::size_t column) { return sample(column); });
    for (ColumnKeys& keys : keys_) {
      const std::string& name = names_[keys.column];
      const std::size_t width = open(keys.column).columns();
      keys.is_list = width > 1 && !parts_[keys.column].column;
      const bool is_clear = setup.options.one_table || keys.column >= archive_.names().size();
      if (keys.is_list && !is_clear) {
        refuse("the array ", excerpt(name), " has ", width, " columns; in --key-columns, say ",
               excerpt(name + ".bag"), " if a row is a list of one table's ids, or ",
               excerpt(concat(name, ".1-", name, '.', width)), " if each column is a table");
      }
    }
    if (!order_column_) return;
    require(open(*order_column_).columns() == 1 || parts_[*order_column_].column,
            "the --order-by column holds lists");
  }

  double progress() const override { return arrays_.begin()->second.progress(); }

  bool read(Batch& chunk) override {
    std::size_t rows = SIZE_MAX;
    for (const auto& [index, array] : arrays_) {
      rows = std::min({rows, array.rows_left(), kChunkKeys / array.columns()});
    }
    if (rows == 0) return false;
    for (ColumnKeys& keys : keys_) {
      const auto& [index, column] = parts_[keys.column];
      NpyArray& array = arrays_.at(index);
      array.load_keys(column.value_or(0), column ? 1 : array.columns(), rows, keys);
    }
    if (order_column_) {
      const auto& [index, column] = parts_[*order_column_];
      arrays_.at(index).load_order(column.value_or(0), rows, setup_.order, order_of_rows_);
    }
    for (auto& [index, array] : arrays_) array.skip(rows);
    interleave(chunk);
    return true;
  }

 private:
  /// An array, or one of its columns.
  struct Part {
    std::size_t array = 0;
    std::optional<std::size_t> column;
  };

  void list_columns() {
    const std::size_t count = archive_.names().size();
    require(count <= kMaxArrays, "an npz file may have at most ", kMaxArrays, " arrays");
    for (const std::string& file : archive_.names()) {
      parts_.push_back({names_.size()});
      names_.push_back(file.substr(0, file.rfind('.')));
    }
    for (std::size_t index = 0; index < count; ++index) {
      const std::optional<NpyArray> array = try_to_read(index);
      if (!array || array->columns() == 1) continue;
      for (std::size_t column = 0; column <= array->columns(); ++column) {
        if (names_.size() == kMaxColumns) return;
        parts_.push_back({index, column == 0 ? std::nullopt : std::optional(column - 1)});
        names_.push_back(names_[index] + (column == 0 ? ".bag" : concat('.', column)));
      }
    }
  }

  NpyArray read_array(std::size_t index) const {
    return {archive_.open(index), "the array " + excerpt(names_[index])};
  }

  /// An array that cannot hold keys is in nobody's way until it is chosen.
  std::optional<NpyArray> try_to_read(std::size_t index) const {
    try {
      return read_array(index);
    } catch (const std::invalid_argument&) {
      return std::nullopt;
    }
  }

  std::vector<std::string> sample(std::size_t column) const {
    std::optional<NpyArray> array = try_to_read(parts_[column].array);
    return array ? array->sample(parts_[column].column.value_or(0)) : std::vector<std::string>{};
  }

  const NpyArray& open(std::size_t column) {
    const std::size_t index = parts_[column].array;
    if (!arrays_.contains(index)) arrays_.emplace(index, read_array(index));
    const NpyArray& array = arrays_.at(index);
    for (const auto& [other_index, other] : arrays_) {
      require(array.rows() == other.rows(), "the array ", excerpt(names_[index]), " has ",
              array.rows(), " rows, and ", excerpt(names_[other_index]), " has ", other.rows());
    }
    return array;
  }

  Archive archive_;
  std::vector<std::string> names_;
  std::vector<Part> parts_;
  std::map<std::size_t, NpyArray> arrays_;
};

}  // namespace

std::unique_ptr<Source> read_npz(const Archive& archive, ReadSetup& setup) {
  // Unless it is called by its name, an only array is read as an npy file is.
  const TraceOptions& options = setup.options;
  if (archive.names().size() == 1 && std::ranges::all_of(options.key_columns, is_position) &&
      (options.order_by.empty() || is_position(options.order_by))) {
    return read_npy(archive.open(0), setup);
  }
  return std::make_unique<Npz>(archive, setup);
}

}  // namespace hotrow
