#include "hostsim/trace/columns.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "hostsim/trace/cells.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

class Chooser {
 public:
  Chooser(const std::vector<std::string>& names,
          const std::function<std::vector<std::string>(std::size_t)>& sample)
      : names_(names), sample_(sample) {}

  /// The columns that a name, a number or a range stands for.
  std::vector<std::size_t> resolve(std::string_view option, std::string_view word) const {
    const bool numbers = has_digit(word) && std::ranges::count(word, '-') <= 1 &&
                         word.find_first_not_of("0123456789-") == std::string_view::npos;
    return numbers ? range(option, word) : std::vector{named(option, word)};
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

  std::size_t named(std::string_view option, std::string_view word) const {
    if (std::ranges::count(names_, word) == 1) {
      return std::ranges::find(names_, word) - names_.begin();
    }
    const std::string wanted = lower_case(word);
    const auto matches = std::ranges::count(names_, wanted, lower_case);
    if (matches != 1) {
      refuse_with_list(concat(option, ": ", matches == 0 ? "no column is" : "several columns are",
                              " named ", excerpt(word)));
    }
    return std::ranges::find(names_, wanted, lower_case) - names_.begin();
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
    refuse(message);
  }

  const std::vector<std::string>& names_;
  const std::function<std::vector<std::string>(std::size_t)>& sample_;
};

}  // namespace

void TableSource::choose_columns(const std::vector<std::string>& names, const TraceOptions& options,
                                 const Sampler& sample) {
  require(!names.empty() && names.size() <= kMaxColumns, "there must be from 1 to ", kMaxColumns,
          " columns");
  const Chooser chooser(names, sample);
  std::vector<std::size_t> chosen;
  if (options.key_columns.empty()) chosen.push_back(chooser.only_column());
  std::vector<bool> taken(names.size());
  for (const std::string& word : options.key_columns) {
    for (const std::size_t column : chooser.resolve("--key-columns", word)) {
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
    keys_.push_back({column, static_cast<std::uint8_t>(info_.tables.size() - 1)});
  }
  std::ranges::sort(keys_, {}, &ColumnKeys::column);

  if (options.order_by.empty()) return;
  const std::vector<std::size_t> order = chooser.resolve("--order-by", options.order_by);
  require(order.size() == 1, "--order-by takes one column");
  order_column_ = order[0];
}

void TableSource::interleave(Batch& chunk, bool bags) {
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
