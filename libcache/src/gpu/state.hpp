#pragma once

#include <cstdint>

#include "gpu/tuning.hpp"
#include "hotrow/spec/config.hpp"
#include "steps/learner.hpp"

// What lives on the device between kernels, so that a graph replay follows it.
namespace hotrow::gpu {

/// Positions count words since the journal began; `words` is null when it is off.
struct JournalRing {
  std::uint64_t* words = nullptr;
  std::uint64_t capacity = 0;
  std::uint64_t head = 0;
  std::uint64_t tail = 0;
  std::uint64_t next_sequence = 0;
};

/// The cache's settings and counts. Only the holder of the lock changes them.
struct alignas(16) CacheState {
  steps::Learner learner;
  Counters counters;
  std::uint64_t resident_rows = 0;
  /// The writes so far, and the number of the last that may have changed every row.
  std::uint64_t writes = 0;
  std::uint64_t last_write_of_all = 0;
  /// As the host was last told.
  std::uint64_t keys_per_miss = 1;
  JournalRing journal;
};

struct TableState {
  /// The workspace that took it last, and two flags.
  alignas(128) std::uint64_t lock = 0;
  /// The writes whose rows are all in the backing tables. The last may have unlocked before that.
  alignas(128) std::uint64_t landed_writes = 0;
  std::uint64_t rows_moved_by_threads = 0;
  /// From 0 to twice `kPoorFetchesToLag`.
  std::uint32_t poor_fetches = 0;
  alignas(128) CacheState cache;
  TableCounters tables[kMaxTables];
};

/// What a kernel was waiting for when it gave up.
enum class Wait : std::uint32_t { none, lock, earlier_stage, earlier_write, host_thread };

/// What kernels tell the host, in pinned memory.
struct Feedback {
  /// Of the last lookup's distinct misses.
  std::uint32_t keys_per_miss = 1;
  /// Whether host threads have lately left most rows to the GPU, as they do on a busy host.
  std::uint32_t threads_lag = 0;
  Wait timed_out = Wait::none;
};

/// What the blocks of one operation have found together. A warp reads it in one go.
struct alignas(4 * kWarp) BatchTotals {
  steps::Tally tally;
  /// The lengths of `Scratch::listed`, `entered` and `staged_keys`.
  std::uint32_t listed_rows;
  std::uint32_t entered_keys;
  std::uint32_t staged_keys;
  /// Complements of the lowest faulty positions, so that 0 is none.
  std::uint32_t first_out_of_range;
  std::uint32_t first_broken_offset;
  std::uint32_t admission_limit;
  std::uint32_t has_long_bags;
  std::uint32_t has_crowded_tile;
  /// update_accumulate: the places taken in `Deltas::grouped`, and the lengths of its two lists.
  std::uint32_t grouped_deltas;
  std::uint32_t heavy_entries;
  std::uint32_t windowed_entries;
  /// `TableState::landed_writes` before the fetch read any row.
  std::uint64_t fetched_after;
  /// A write's own number.
  std::uint64_t write;
};
static_assert(sizeof(BatchTotals) == 4 * kWarp);

/// Counts the work that warps have claimed. Each warp of a block has a count apart, and every
/// `kBlockWarps`-th share, since a single count would be too slow.
struct WarpClaims {
  struct alignas(32) Count {
    std::uint32_t claimed;
  } of[kBlockWarps];
};

/// How far one operation has come. It starts as zeros. What is polled has a line apart.
struct Progress : BatchTotals {
  alignas(128) std::uint32_t claimed_pieces;
  alignas(128) std::uint32_t finished_pieces;

  /// A small lookup's pieces that have probed, and that have also counted and copied their hits.
  alignas(128) std::uint32_t probed_pieces;
  std::uint32_t counted_pieces;
  std::uint32_t missed_keys;

  alignas(128) std::uint64_t transfer_claims;
  /// Rows that have crossed the link, and in the high half those that host threads have moved.
  std::uint64_t transferred;
  /// The number of the first round in the mailbox; 0 if threads take no part.
  std::uint64_t first_round;
  /// The blocks that have come to the transfer, and whether the first has opened it.
  std::uint32_t transferring_blocks;
  std::uint32_t is_open;
  std::uint32_t finished_sorting_blocks;
  /// One more than the pair of multiprocessors on which a compact fetch runs.
  std::uint32_t fetch_pair;

  /// Deltas that have been claimed for ordering, or tiles.
  alignas(128) std::uint32_t claimed_items;
  /// One count for each bit of a search for the last admissible position.
  std::uint32_t earlier_misses[32];
  /// Of a lookup's bags, or of an accumulation's heavy entries and its others.
  WarpClaims sums[2];
};

struct WorkspaceState {
  /// Operations take these in turn. Each zeroes the previous one's, while the next may be starting.
  static constexpr std::uint32_t kTurns = 3;
  Progress progress[kTurns];
  /// Of its mailbox.
  std::uint64_t rounds;
  /// The cache's state as the last control operation left it.
  CacheState seen;
};

}  // namespace hotrow::gpu
