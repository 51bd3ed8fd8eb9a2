#include "hostsim/trace/arrow/typed_table.hpp"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <cmath>

#include "hostsim/trace/arrow/order_value.hpp"
#include "hostsim/trace/cells.hpp"

namespace hotrow {
namespace {

using arrow::Type;

bool is_printable(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

/// Of one tick, and nothing for a plain number.
std::optional<OrderValue> nanoseconds_of(const arrow::DataType& type) {
  constexpr OrderValue kOfUnit[] = {1e9, 1e6, 1e3, 1};
  switch (type.id()) {
    case Type::TIMESTAMP:
      return kOfUnit[static_cast<const arrow::TimestampType&>(type).unit()];
    case Type::DURATION:
      return kOfUnit[static_cast<const arrow::DurationType&>(type).unit()];
    case Type::TIME32:
    case Type::TIME64:
      return kOfUnit[static_cast<const arrow::TimeType&>(type).unit()];
    case Type::DATE32:
      return 864e11;
    case Type::DATE64:
      return 1e6;
    default:
      return std::nullopt;
  }
}

}  // namespace

void TypedTable::read_rows(std::size_t rows, const LoadLeaf& load, Batch& chunk) {
  const auto load_all = [&](std::size_t column) {
    Leaf leaf = load(column);
    require((leaf.is_list ? leaf.row_ends.size() : leaf.present.size()) == rows, leaf.name,
            " ends early");
    return leaf;
  };
  for (ColumnKeys& keys : keys_) read_keys(load_all(keys.column), keys);
  if (order_column_) read_order(load_all(*order_column_));
  rows_read_ += rows;
  interleave(chunk);
}

std::vector<std::string> TypedTable::sample(std::size_t column, const LoadLeaf& load) {
  try {
    return load(column).first_values();
  } catch (const std::invalid_argument&) {
    return {};
  }
}

void TypedTable::read_keys(const Leaf& leaf, ColumnKeys& keys) {
  if (!leaf.texts.empty()) {
    const Type::type type = leaf.type->id();
    // Some writers do not mark their texts as such.
    const bool is_text = arrow::is_string(type) || type == Type::STRING_VIEW ||
                         (type == Type::BINARY && std::ranges::all_of(leaf.texts, is_printable));
    if (leaf.is_list || !is_text) keys.cells.expect_single_ids();
    read_texts(keys, leaf.texts, [&](std::size_t value) {
      return concat(place_of(leaf.row_of(value)), ", ", leaf.name);
    });
  } else if (!leaf.reals.empty()) {
    keys.set_reals(leaf.reals, leaf.type->id() == Type::FLOAT, leaf.name);
  } else {
    keys.ids.resize(leaf.integers.size());
    keys.ends.resize(leaf.integers.size());
    std::size_t count = 0;
    for (std::size_t i = 0; i < leaf.integers.size(); ++i) {
      keys.ids[count] = leaf.integers[i];
      keys.ends[i] = count += leaf.present[i];
    }
    keys.ids.resize(count);
  }
  keys.is_list = leaf.is_list;
  if (leaf.is_list) keys.group(leaf.row_ends);
}

std::optional<OrderValue> TypedTable::order_value(const Leaf& leaf, std::size_t row) {
  if (leaf.present[row] == 0) return std::nullopt;
  if (!leaf.texts.empty()) {
    const std::string_view text = leaf.texts[row];
    const std::optional<OrderValue> value = parse_order_value(text, setup_);
    if (!value && has_key(row)) refuse(place_of(row), ": ", excerpt(text), kNotAnOrderValue);
    return value;
  }
  if (!leaf.reals.empty()) {
    if (std::isnan(leaf.reals[row])) return std::nullopt;
    return setup_.order.number(leaf.reals[row]);
  }
  const std::int64_t integer = leaf.integers[row];
  if (const auto tick = nanoseconds_of(*leaf.type)) return setup_.order.time(integer * *tick);
  return setup_.order.number(leaf.is_unsigned() ? OrderValue(static_cast<std::uint64_t>(integer))
                                                : OrderValue(integer));
}

void TypedTable::read_order(const Leaf& leaf) {
  require(!leaf.is_list, "the --order-by column holds lists");
  order_of_rows_.clear();
  for (std::size_t row = 0; row < leaf.present.size(); ++row) {
    const std::optional<OrderValue> value = order_value(leaf, row);
    if (!value && has_key(row)) refuse(place_of(row), " has no --order-by value");
    order_of_rows_.push_back(value.value_or(0));
  }
}

}  // namespace hotrow
