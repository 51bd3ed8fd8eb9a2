#pragma once

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotrow/spec/error.hpp"

namespace hotrow {

inline void check(const arrow::Status& status) {
  if (!status.ok()) refuse("damaged or cut short (", status.message(), ")");
}

template <class Value>
Value checked(arrow::Result<Value> result) {
  check(result.status());
  return *std::move(result);
}

/// The values of one innermost field of a nested column, for a run of rows. Those of any type
/// arrive as one of three: integers, real numbers or texts.
struct Leaf {
  /// `children` says which field to take of each struct on the way, and 0 is taken beyond it.
  /// `name` stands for the column in messages.
  Leaf(std::shared_ptr<arrow::Array> column, std::span<const int> children, std::string name);

  std::size_t row_of(std::size_t value) const;
  bool is_unsigned() const;
  /// A few values, to show to the user.
  std::vector<std::string> first_values() const;

  std::string name;
  std::shared_ptr<arrow::DataType> type;
  bool is_list = false;
  /// Of a list: for each row, the number of values up to its end.
  std::vector<std::size_t> row_ends;

  /// For each value, whether it is no null.
  std::vector<std::uint8_t> present;
  /// One of these has an entry for each value. A null is 0, NaN or empty.
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string_view> texts;

 private:
  template <class List>
  void enter_list();
  void load_values();

  /// These two hold the bytes of `texts`.
  std::shared_ptr<arrow::Array> array_;
  std::deque<std::string> printed_;
};

}  // namespace hotrow
