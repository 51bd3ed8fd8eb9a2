#include "hostsim/trace/columns.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/column_names.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

class Chooser {
 public:
  Chooser(const std::vector<std::string>& names,
          const std::function<std::vector<std::string>(std::size_t)>& sample,
          std::string_view advice)
      : names_(names), sample_(sample), advice_(advice) {}

  /// The columns that a name, a number or a range stands for.
  std::vector<std::size_t> resolve(std::string_view option, std::string_view word) const {
    return is_position(word) ? range(option, word) : named(option, word);
  }

  /// The only column that has a name or a value, which a trailing separator does not give.
  std::size_t only_column() const {
    std::vector<std::size_t> used;
    for (std::size_t column = 0; column < names_.size() && used.size() < 2; ++column) {
      if (!names_[column].empty() || !sample_(column).empty()) used.push_back(column);
    }
    if (names_.size() > 1 && used.size() != 1) {
      refuse_with_list("there are several columns; say with --key-columns which hold keys");
    }
    return used.empty() ? 0 : used[0];
  }

 private:
  std::vector<std::size_t> range(std::string_view option, std::string_view word) const {
    const auto number = [](std::string_view digits, std::size_t if_empty) {
      std::size_t value = digits.empty() ? if_empty : 0;
      std::from_chars(digits.data(), digits.data() + digits.size(), value);
      return value;
    };
    const std::size_t dash = word.find('-');
    const std::size_t first = number(word.substr(0, dash), 1);
    const std::size_t last =
        dash == std::string_view::npos ? first : number(word.substr(dash + 1), names_.size());
    if (first < 1 || first > last || last > names_.size()) {
      refuse_with_list(concat(option, ' ', word, ": columns count from 1 to ", names_.size()));
    }
    std::vector<std::size_t> columns(last - first + 1);
    std::iota(columns.begin(), columns.end(), first - 1);
    return columns;
  }

  std::vector<std::size_t> named(std::string_view option, std::string_view word) const {
    std::vector<std::size_t> columns;
    try {
      columns = columns_named(names_, word);
    } catch (const std::invalid_argument& error) {
      refuse_with_list(concat(option, ": ", error.what()));
    }
    if (columns.empty()) refuse_with_list(concat(option, ": no column is named ", excerpt(word)));
    return columns;
  }

  [[noreturn]] void refuse_with_list(std::string message) const {
    constexpr std::size_t kMostListed = 64;
    for (std::size_t column = 0; column < std::min(names_.size(), kMostListed); ++column) {
      message += concat("\n  ", column + 1);
      if (!names_[column].empty()) message += ' ' + excerpt(names_[column]);
      message += ':';
      for (const std::string& value : sample_(column)) message += ' ' + excerpt(value);
    }
    if (names_.size() > kMostListed) message += concat("\n  ... up to ", names_.size());
    refuse(message, advice_.empty() ? "" : "\n", advice_);
  }

  const std::vector<std::string>& names_;
  const std::function<std::vector<std::string>(std::size_t)>& sample_;
  std::string_view advice_;
};

}  // namespace

void ColumnKeys::group(std::span<const std::size_t> cell_ends) {
  std::vector<std::size_t> row_ends;
  row_ends.reserve(cell_ends.size());
  for (const std::size_t end : cell_ends) row_ends.push_back(end == 0 ? 0 : ends[end - 1]);
  ends = std::move(row_ends);
}

void ColumnKeys::set_reals(std::span<const double> reals, bool single_precision,
                           std::string_view name) {
  const double exact_below = single_precision ? 0x1p24 : 0x1p53;
  ids.clear();
  ends.clear();
  for (const double real : reals) {
    if (!std::isnan(real)) {
      if (real != std::floor(real) || std::abs(real) >= exact_below) {
        refuse(name, " holds ", real, ", which is no exact id");
      }
      ids.push_back(static_cast<std::int64_t>(real));
    }
    ends.push_back(ids.size());
  }
}

void TableSource::choose_columns(const std::vector<std::string>& names, const TraceOptions& options,
                                 const Sampler& sample, std::string_view advice) {
  require(!names.empty() && names.size() <= kMaxColumns, "there must be from 1 to ", kMaxColumns,
          " columns");
  const Chooser chooser(names, sample, advice);
  std::vector<std::size_t> chosen;
  if (options.key_columns.empty()) chosen.push_back(chooser.only_column());
  std::vector<bool> taken(names.size());
  for (const std::string& word : options.key_columns) {
    const std::vector<std::size_t> columns = chooser.resolve("--key-columns", word);
    if (is_open_range(word)) open_range_ = std::min(open_range_.value_or(columns[0]), columns[0]);
    for (const std::size_t column : columns) {
      if (!taken[column]) chosen.push_back(column);
      taken[column] = true;
    }
  }
  require(options.one_table || chosen.size() <= kMaxTables, "at most ", kMaxTables,
          " key columns can be tables of their own; --one-table joins them");

  // Tables are numbered as the user lists them, so that files may order their columns differently.
  if (!options.one_table) info_.tables.clear();
  for (const std::size_t column : chosen) {
    if (!options.one_table) {
      const std::string unnamed = names.size() == 1 ? "keys" : concat("column ", column + 1);
      info_.tables.push_back({names[column].empty() ? unnamed : names[column]});
    }
    keys_.push_back(
        {column, static_cast<std::uint8_t>(info_.tables.size() - 1), KeyCells(options)});
  }
  std::ranges::sort(keys_, {}, &ColumnKeys::column);

  if (options.order_by.empty()) return;
  const std::vector<std::size_t> order = chooser.resolve("--order-by", options.order_by);
  require(order.size() == 1, "--order-by takes one column");
  order_column_ = order[0];
}

void TableSource::read_texts(ColumnKeys& keys, std::span<const std::string_view> cells,
                             const PlaceOf& place_of) {
  keys.ids.clear();
  setup_.text_ids.append(keys.cells.cut(cells, keys.ends, place_of), keys.ids);
}

bool TableSource::has_key(std::size_t row) const {
  return std::ranges::any_of(keys_, [&](const ColumnKeys& keys) {
    return keys.ends[row] > (row == 0 ? 0 : keys.ends[row - 1]);
  });
}

void TableSource::interleave(Batch& chunk) {
  const bool bags = std::ranges::any_of(
      keys_, [](const ColumnKeys& keys) { return keys.is_list || keys.cells.holds_lists(); });
  start_lookup(chunk, bags ? OperationKind::find_and_pool : OperationKind::find);
  order_.clear();
  if (keys_.size() == 1 && !bags && !order_column_) return chunk.ids.swap(keys_[0].ids);

  if (bags) chunk.offsets.push_back(0);
  const bool several_tables = info_.tables.size() > 1;
  for (std::size_t row = 0; row < keys_[0].ends.size(); ++row) {
    for (const ColumnKeys& column : keys_) {
      for (std::size_t i = row == 0 ? 0 : column.ends[row - 1]; i < column.ends[row]; ++i) {
        chunk.ids.push_back(column.ids[i]);
        if (several_tables) chunk.tables.push_back(column.table);
      }
      if (bags) chunk.offsets.push_back(static_cast<std::int64_t>(chunk.ids.size()));
    }
    if (order_column_) {
      order_.resize(bags ? chunk.offsets.size() - 1 : chunk.ids.size(), order_of_rows_[row]);
    }
  }
}

}  // namespace hotrow
