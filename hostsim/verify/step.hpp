#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "hotrow/spec/heuristic.hpp"
#include "hotrow/spec/image.hpp"
#include "hotrow/spec/operations.hpp"

namespace hotrow {

/// Where a step's buffers lie. Spaces matter only on the gpu engine.
struct Placement {
  MemorySpace keys = MemorySpace::device;
  /// Of the rows that are given or returned.
  MemorySpace rows = MemorySpace::device;
  /// Of the mask, offsets, weights and evicted ids and rows.
  MemorySpace others = MemorySpace::device;
  /// Bytes by which rows, and elements by which arrays, start past an aligned address.
  std::size_t shift = 0;
  /// Bytes between two rows.
  std::size_t gap = 0;
  /// Keys and offsets are cut to int32.
  bool int32_keys = false;
  bool int32_offsets = false;

  bool operator==(const Placement&) const = default;
};

/// Whether a lookup has a ticket, and what becomes of it.
enum class TicketUse : std::uint8_t { none, committed, from_other_context, dropped };

/// One operation with all its inputs. A kind ignores the fields that it does not take.
struct Step {
  OperationKind kind = OperationKind::find;
  std::vector<std::int64_t> keys;
  std::vector<std::size_t> table_ends;

  /// Packed rows, deltas, weights or slot rows. An insert into a backed cache needs none: it is
  /// given the table's. Before a refresh, they are written straight to the keys' writable tables.
  std::vector<std::byte> values;
  /// Of deltas and weights.
  Dtype value_dtype = Dtype::float32;

  /// find and peek: the mask on entry; missing words are 0. Only a backed find can go without one.
  std::vector<std::uint64_t> mask;
  bool without_mask = false;

  PoolingType pooling = PoolingType::sum;
  std::size_t hotness = 0;
  std::vector<std::int64_t> offsets;
  Dtype output_dtype = Dtype::float32;

  bool follow_heuristic = false;
  bool report_evicted_ids = false;
  bool report_evicted_rows = false;

  Heuristic heuristic;
  CacheImage image;

  Placement placement;
  /// Runs a lookup as a CUDA graph where it can be captured. The graph is replayed for later such
  /// steps of the same shape.
  bool captured = false;
  TicketUse ticket = TicketUse::none;
  /// The ticket is started so many steps earlier, as far as those run together with this one.
  std::size_t ticket_lead = 0;

  bool operator==(const Step&) const = default;

  /// As an engine sees it.
  std::int64_t key(std::size_t position) const {
    return placement.int32_keys ? static_cast<std::int32_t>(keys[position]) : keys[position];
  }
};

/// The first difference that a check found.
struct Mismatch {
  /// Steps that ran before the one at fault.
  std::uint64_t batch = 0;
  /// Whole, for people: "batch 3 (find): rows of key 17 at position 5, byte 12: ...".
  std::string message;
};

}  // namespace hotrow
