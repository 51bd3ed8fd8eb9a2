#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "hotrow/spec/row_format.hpp"
#include "hotrow/spec/span.hpp"

namespace hotrow {

/// What the cache stores in place of a key. With backing tables it is the row's number, counted
/// through all tables in order; without, it is the key. With one dense table the two are equal.
using RowId = std::uint64_t;

/// A table in device, pinned or ordinary host memory. It must outlive the cache and its contexts.
struct BackingTable {
  ConstRows rows;
  /// Whether `update` and `update_accumulate` may write to `rows`.
  bool writable = false;
  /// If given, row i is looked up by `sparse_ids[i]` and not by i. In host memory; it is copied.
  Indices sparse_ids;
  std::string name = "default";
};

inline BackingTable read_only_table(ConstRows rows) { return {.rows = rows}; }
inline BackingTable writable_table(Rows rows) { return {.rows = rows, .writable = true}; }

/// A batch's keys. With several tables, table t owns those before `table_ends[t]` that no earlier
/// table owns. `table_ends` is in host memory and is read during the call only.
struct Keys {
  Indices indices;
  std::span<const std::size_t> table_ends;

  Keys() = default;
  Keys(Indices keys, std::span<const std::size_t> ends = {}) : indices(keys), table_ends(ends) {}
  template <class T>
  Keys(Span<T> keys) : indices(keys) {}

  std::size_t size() const { return indices.size; }
};

enum class PoolingType : std::uint8_t { concatenate, sum, mean, weighted_sum, weighted_mean };

HOTROW_HOST_DEVICE constexpr bool is_weighted(PoolingType type) {
  return type == PoolingType::weighted_sum || type == PoolingType::weighted_mean;
}

/// How `find_and_pool` groups and combines. Give `hotness` or `offsets`; concatenate needs neither.
struct Pooling {
  PoolingType type = PoolingType::sum;
  /// Keys in every bag.
  std::size_t hotness = 0;
  /// One more than there are bags, rising from 0 to the number of keys.
  Indices offsets;
  /// One row of one element for each key: `rows_of(weights, 1)`.
  ConstRows weights;
  Dtype weight_dtype = Dtype::float32;
  Dtype output_dtype = Dtype::float32;
};

struct InsertOptions {
  /// Admit only what a lookup would admit, in place of everything that fits.
  bool follow_heuristic = false;
  /// If given, entry i receives the id that key i displaced, or the table's `padding_id()`.
  Span<RowId> evicted_ids;
  /// If given with `evicted_ids`, row i receives the displaced row. Other rows are left alone.
  Rows evicted_rows;
};

enum class OperationKind : std::uint32_t {
  find,
  find_and_pool,
  peek,
  insert,
  insert_from_uvm,
  update,
  update_accumulate,
  erase,
  clear,
  set_heuristic,
  load_image,
  refresh,
};

/// By `OperationKind`.
inline constexpr std::string_view kOperationNames[] = {"find",
                                                       "find_and_pool",
                                                       "peek",
                                                       "insert",
                                                       "insert_from_uvm",
                                                       "update",
                                                       "update_accumulate",
                                                       "erase",
                                                       "clear",
                                                       "set_heuristic",
                                                       "load_image",
                                                       "refresh"};

/// A journal holds no rows, so it has no use for the other two.
HOTROW_HOST_DEVICE constexpr bool is_journaled(OperationKind kind) {
  return kind != OperationKind::peek && kind != OperationKind::refresh;
}

/// The kinds that count keys and learn from them.
HOTROW_HOST_DEVICE constexpr bool is_lookup(OperationKind kind) {
  return kind == OperationKind::find || kind == OperationKind::find_and_pool;
}

HOTROW_HOST_DEVICE constexpr bool is_insert(OperationKind kind) {
  return kind == OperationKind::insert || kind == OperationKind::insert_from_uvm;
}

HOTROW_HOST_DEVICE constexpr bool is_update(OperationKind kind) {
  return kind == OperationKind::update || kind == OperationKind::update_accumulate;
}

}  // namespace hotrow
