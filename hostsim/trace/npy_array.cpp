#include "hostsim/trace/npy_array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/integers.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Of one tick of a type such as `'<M8[ms]'`, and nothing for any other type.
std::optional<OrderValue> nanoseconds_of(std::string_view type) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"M8[ns]", 1},   {"M8[us]", 1e3},  {"M8[ms]", 1e6},  {"M8[s]", 1e9},
      {"M8[m]", 6e10}, {"M8[h]", 36e11}, {"M8[D]", 864e11}};
  for (const auto& [name, nanoseconds] : kUnits) {
    if (type.find(name) == 2) return nanoseconds;
  }
  return std::nullopt;
}

}  // namespace

NpyArray::NpyArray(Input input, std::string name, bool as_one_column)
    : input_(std::move(input)), name_(std::move(name)), layout_(take_npy_header(input_)) {
  require(layout_.rows > 0 && layout_.columns > 0, name_, " holds no key");
  const bool is_real = layout_.is_of("f") && layout_.element_bytes() >= 4;
  require(layout_.is_of("iu") || is_real || nanoseconds_of(layout_.type), name_,
          " must hold integers, not ", excerpt(layout_.type));
  if (as_one_column && !layout_.column_major) layout_.rows *= std::exchange(layout_.columns, 1);
  require(layout_.columns <= kMaxColumns, name_, " has more than ", kMaxColumns,
          " columns; --one-table reads them all as keys of one table");
  if (layout_.column_major || input_.is_plain_file()) {
    file_.emplace(input_);
    layout_.check_size(file_->size());
  }
}

void NpyArray::load(std::size_t column, std::size_t rows, std::vector<RowId>& values) {
  const std::size_t width = layout_.element_bytes();
  const IntegerType type{width, layout_.is_big_endian(), layout_.kind() != 'u'};
  values.resize(rows);
  if (layout_.column_major) {
    std::vector<char> bytes(rows * width);
    file_->read_at((column * layout_.rows + next_row_) * width, bytes);
    return load_integers(bytes.data(), width, type, values);
  }
  const std::string_view bytes = input_.peek(rows * row_bytes());
  if (bytes.size() < rows * row_bytes()) layout_.check_size(next_row_ * row_bytes() + bytes.size());
  load_integers(bytes.data() + column * width, row_bytes(), type, values);
}

double NpyArray::real_of(RowId bits) const {
  return layout_.element_bytes() == 8 ? std::bit_cast<double>(bits)
                                      : std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

OrderValue NpyArray::value_of(RowId bits) const {
  if (layout_.kind() == 'f') return real_of(bits);
  return layout_.kind() == 'u' ? OrderValue(bits) : OrderValue(static_cast<std::int64_t>(bits));
}

void NpyArray::load_keys(std::size_t first_column, std::size_t columns, std::size_t rows,
                         ColumnKeys& keys) {
  load(first_column, rows, keys.ids);
  if (columns > 1) {
    std::vector<RowId> values;
    keys.ids.resize(rows * columns);
    for (std::size_t column = 0; column < columns; ++column) {
      load(first_column + column, rows, values);
      for (std::size_t row = 0; row < rows; ++row) keys.ids[row * columns + column] = values[row];
    }
  }
  if (layout_.kind() == 'f') {
    std::vector<double> reals(keys.ids.size());
    std::ranges::transform(keys.ids, reals.begin(), [&](RowId bits) { return real_of(bits); });
    keys.set_reals(reals, layout_.element_bytes() == 4, name_);
  } else {
    keys.ends.resize(keys.ids.size());
    std::iota(keys.ends.begin(), keys.ends.end(), 1);
  }
  for (std::size_t row = 0; row < rows && columns > 1; ++row) {
    keys.ends[row] = keys.ends[(row + 1) * columns - 1];
  }
  keys.ends.resize(rows);
}

void NpyArray::load_order(std::size_t column, std::size_t rows, OrderScale& scale,
                          std::vector<OrderValue>& values) {
  constexpr RowId kNotATime = RowId{1} << 63;
  const std::optional<OrderValue> tick = nanoseconds_of(layout_.type);
  std::vector<RowId> loaded;
  load(column, rows, loaded);
  values.clear();
  for (const RowId bits : loaded) {
    const OrderValue value = value_of(bits);
    require(tick ? bits != kNotATime : !std::isnan(value), "row ", next_row_ + values.size() + 1,
            " has no --order-by value");
    values.push_back(tick ? scale.time(value * *tick) : scale.number(value));
  }
}

std::vector<std::string> NpyArray::sample(std::size_t column) {
  std::vector<RowId> loaded;
  load(column, std::min<std::size_t>(layout_.rows, 3), loaded);
  std::vector<std::string> values(loaded.size());
  std::ranges::transform(loaded, values.begin(), [&](RowId bits) {
    if (layout_.kind() == 'f') return concat(real_of(bits));
    return layout_.kind() == 'u' ? concat(bits) : concat(static_cast<std::int64_t>(bits));
  });
  return values;
}

void NpyArray::skip(std::size_t rows) {
  next_row_ += rows;
  if (layout_.column_major) return;
  input_.skip(rows * row_bytes());
  // Reaching the end also has a compressed file's checksum compared.
  if (rows_left() == 0) layout_.check_size(next_row_ * row_bytes() + input_.peek(1).size());
}

}  // namespace hotrow
