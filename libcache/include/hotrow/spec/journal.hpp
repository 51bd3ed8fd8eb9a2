#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hotrow/spec/heuristic.hpp"
#include "hotrow/spec/operations.hpp"

namespace hotrow {

/// One finished operation, from any context or graph replay. Applied in order to the image from
/// `Context::start_journal`, entries bring another table to the same contents. `peek` and
/// `refresh` are not logged, and `load_image` is logged without its image.
struct JournalEntry {
  /// Counts from 0. A gap means that the journal was full and entries were dropped.
  std::uint64_t sequence = 0;
  OperationKind kind = OperationKind::find;
  /// Padding, masked and out-of-range keys appear as the table's `padding_id()`.
  std::vector<RowId> ids;
  /// Empty with fewer than two tables.
  std::vector<std::size_t> table_ends;
  /// find_and_pool: the hotness or the offsets, as given.
  std::size_t hotness = 0;
  std::vector<std::int64_t> offsets;
  /// insert and insert_from_uvm.
  bool follow_heuristic = false;
  /// set_heuristic.
  Heuristic heuristic;
  /// Lookups: what the operation counted.
  std::uint64_t hits = 0;
  /// How long the operation held the cache.
  std::uint64_t nanoseconds = 0;
};

struct JournalPage {
  std::vector<JournalEntry> entries;
  /// The sequence number that the next operation gets; it reveals drops after the last entry.
  std::uint64_t next_sequence = 0;
};

}  // namespace hotrow
