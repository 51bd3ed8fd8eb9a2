#include "table/arguments.hpp"

#include <algorithm>
#include <cstdint>

#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

void check_array(std::string_view field, const void* data, std::size_t alignment, MemorySpace space,
                 const TableCore& core) {
  require(data != nullptr, field, " is null");
  require(reinterpret_cast<std::uintptr_t>(data) % alignment == 0, field, " must be aligned to ",
          alignment, " bytes");
  require_on_host(field, space, core.kind);
}

template <class Byte>
BasicRows<Byte> checked_rows(std::string_view field, BasicRows<Byte> rows, std::size_t count,
                             std::size_t row_bytes, const TableCore& core) {
  if (count == 0) return {};
  check_rows(field, rows, count, row_bytes);
  require_on_host(field, rows.space, core.kind);
  return {rows.data, count, row_bytes, count == 1 ? row_bytes : rows.stride, rows.space};
}

Span<std::uint64_t> checked_words(std::string_view field, Span<std::uint64_t> words,
                                  std::size_t count, const TableCore& core) {
  if (words.empty() || count == 0) return {};
  require(words.size >= count, field, " has ", words.size, " words, but ", count, " are needed");
  check_array(field, words.data, sizeof(std::uint64_t), words.space, core);
  return words.slice(0, count);
}

Keys checked_keys(Keys keys, const TableCore& core) {
  const std::size_t tables = std::max<std::size_t>(core.setup.backing.size(), 1);
  const std::span<const std::size_t> ends = keys.table_ends;
  if (keys.size() != 0) {
    check_array("keys", keys.indices.data, keys.indices.width, keys.indices.space, core);
  }
  if (ends.empty() && (tables == 1 || keys.size() == 0)) return keys;
  require(ends.size() == tables, "table_ends has ", ends.size(), " entries, but there are ", tables,
          " tables");
  require(std::ranges::is_sorted(ends) && ends.back() == keys.size(),
          "table_ends must rise to the number of keys, ", keys.size());
  if (tables == 1) keys.table_ends = {};
  return keys;
}

void require_plain_float(std::string_view field, Dtype dtype) {
  require(is_plain_float(dtype), field, " must be float32, float16 or bfloat, not ",
          name_of(dtype));
}

/// Returns the number of bags.
std::size_t check_pooling(Pooling& pooling, std::size_t keys, const TableCore& core) {
  const Dtype dtype = core.setup.config.value_dtype;
  require(core.fills_misses(), "find_and_pool needs a backing table or a source");
  require(is_decodable(dtype), "find_and_pool cannot decode rows of value_dtype ", name_of(dtype));
  require(pooling.type <= PoolingType::weighted_mean, "pooling.type is not a pooling type");
  require_plain_float("output_dtype", pooling.output_dtype);
  if (is_weighted(pooling.type)) {
    require_plain_float("weight_dtype", pooling.weight_dtype);
    pooling.weights =
        checked_rows("weights", pooling.weights, keys, bytes_in_row(pooling.weight_dtype, 1), core);
  } else {
    require(pooling.weights.count == 0, "weights are given, but the pooling type takes none");
  }
  if (pooling.type == PoolingType::concatenate) {
    pooling.hotness = 1;
    pooling.offsets = {};
  }
  const Indices& offsets = pooling.offsets;
  if (offsets.size != 0) {
    require(pooling.hotness == 0, "give hotness or offsets, not both");
    require(offsets.size <= kMaxBatchKeys, "offsets has more than ", kMaxBatchKeys, " entries");
    check_array("offsets", offsets.data, offsets.width, offsets.space, core);
    return offsets.size - 1;
  }
  if (keys == 0) return 0;
  require(pooling.hotness != 0, "give hotness or offsets");
  require(keys % pooling.hotness == 0, "hotness ", pooling.hotness, " does not divide ", keys,
          " keys");
  return keys / pooling.hotness;
}

}  // namespace

void require_on_host(std::string_view field, MemorySpace space, EngineKind engine) {
  require(engine == EngineKind::gpu || space != MemorySpace::device, field,
          " is in device memory, which only the gpu engine reads");
}

void check_rows(std::string_view field, ConstRows rows, std::size_t count, std::size_t row_bytes) {
  require(rows.count >= count, field, " has ", rows.count, " rows, but ", count, " are needed");
  require(rows.data != nullptr, field, " is null");
  require(rows.row_bytes == row_bytes, field, " has rows of ", rows.row_bytes, " bytes, but ",
          row_bytes, " are needed");
  require(count == 1 || rows.stride >= row_bytes, field, " has a stride of ", rows.stride,
          ", less than its rows of ", row_bytes, " bytes");
}

Keys checked_lookup_keys(const Keys& keys, const TableCore& core) {
  require(keys.size() <= kMaxBatchKeys, "keys: a lookup takes at most ", kMaxBatchKeys, ", not ",
          keys.size());
  return checked_keys(keys, core);
}

Lookup checked(Lookup lookup, const TableCore& core) {
  const Config& config = core.setup.config;
  std::size_t rows = lookup.keys.size();
  std::size_t row_bytes = config.row_size_in_bytes;
  lookup.keys = checked_lookup_keys(lookup.keys, core);
  lookup.hits = checked_words("hits", lookup.hits, mask_words(rows), core);
  if (lookup.pools()) {
    rows = check_pooling(lookup.pooling, rows, core);
    row_bytes =
        bytes_in_row(lookup.pooling.output_dtype, elements_in_row(config.value_dtype, row_bytes));
  } else if (rows != 0 && (!core.fills_misses() || lookup.kind == OperationKind::peek)) {
    require(!lookup.hits.empty(), "hits is required, since missed rows are not filled");
  }
  lookup.output =
      checked_rows(lookup.pools() ? "pooled" : "rows", lookup.output, rows, row_bytes, core);
  return lookup;
}

Write checked(Write write, const TableCore& core) {
  const Config& config = core.setup.config;
  const std::size_t count = write.keys.size();
  const std::size_t row_bytes = config.row_size_in_bytes;
  write.keys = checked_keys(write.keys, core);
  if (write.kind == OperationKind::insert_from_uvm) {
    require(core.fills_misses(), "insert_from_uvm needs a backing table or a source");
  } else if (write.kind == OperationKind::update_accumulate) {
    require_plain_float("value_dtype, for update_accumulate,", config.value_dtype);
    require_plain_float("delta_dtype", write.delta_dtype);
    const std::size_t elements = elements_in_row(config.value_dtype, row_bytes);
    write.rows =
        checked_rows("deltas", write.rows, count, bytes_in_row(write.delta_dtype, elements), core);
  } else if (write.kind != OperationKind::erase) {
    write.rows = checked_rows("rows", write.rows, count, row_bytes, core);
  }

  if (is_update(write.kind) && core.setup.writes_through() && count != 0) {
    for (const BackingTable& table : core.setup.backing) {
      require(table.writable, "backing table '", table.name,
              "' is read-only; make it writable, or set disable_uvm_update and write it yourself");
    }
  }

  InsertOptions& options = write.options;
  if (core.source) {
    require(write.kind != OperationKind::insert,
            "insert could cache a row that the source has since changed; use insert_from_uvm to "
            "prefetch, or update to write");
    require(options.evicted_ids.empty(), "a table with a source does not report evicted_ids");
  }
  options.evicted_ids = checked_words("evicted_ids", options.evicted_ids, count, core);
  if (options.evicted_rows.count != 0 && count != 0) {
    require(!options.evicted_ids.empty(), "evicted_rows needs evicted_ids");
    options.evicted_rows =
        checked_rows("evicted_rows", options.evicted_rows, count, row_bytes, core);
  }
  return write;
}

}  // namespace hotrow
