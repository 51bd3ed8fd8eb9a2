#pragma once

#include <cstdint>

#include "gpu/kernels/copy.cuh"
#include "gpu/kernels/entries.cuh"

// What a write does for one entry or set, whether that lies in global memory or in a tile.
namespace hotrow::gpu {

struct CollectedKey {
  RowId id;
  std::uint32_t position;
};

/// An item of the list as `collect_kernel` leaves it.
__device__ inline CollectedKey collected_key(const WriteOperation& write, std::uint32_t item) {
  const Scratch& scratch = write.scratch;
  return {scratch.listed_ids[item], scratch.cells[scratch.listed[item]] & write.cell_mask};
}

/// Also its own inverse.
__device__ inline std::uint32_t order_in_write(const WriteOperation& write,
                                               std::uint32_t position) {
  return write.key_count - 1 - position;
}

/// One thread's count of the entries that it has probed.
struct Presence {
  std::uint32_t present = 0;
  std::uint32_t absent = 0;

  __device__ std::uint32_t count(std::uint32_t slot) {
    ++(slot == kNone ? absent : present);
    return slot;
  }

  /// For whole warps.
  __device__ void add_to(Turn& turn) const {
    add_warp(turn.pending.present, present);
    add_warp(turn.pending.absent, absent);
  }
};

__device__ inline void report_eviction(const WriteOperation& write,
                                       const steps::DirectoryRef& directory, const Entry* entries,
                                       const steps::Admission& admission) {
  const Span<RowId>& evicted_ids = write.options.evicted_ids;
  if (admission.evicts() && !evicted_ids.empty())
    evicted_ids[entries[admission.entry].position] = admission.evicted_id(directory);
}

__device__ inline void settle_insert(const WriteOperation& write, Turn& turn,
                                     const steps::DirectoryRef& directory, Entry* entries,
                                     steps::SetList list) {
  settle(directory, turn, entries, list,
         turn.books.learner.insert_rule(write.options.follow_heuristic), kNone,
         [&](const steps::Admission& admission) {
           report_eviction(write, directory, entries, admission);
         });
}

__device__ inline bool reports_evicted_rows(const WriteOperation& write) {
  return write.options.evicted_rows.count != 0;
}

__device__ inline RowCopy copy_of_evicted(const WriteOperation& write, Rows slots,
                                          const Entry& entry) {
  const InsertOptions& options = write.options;
  if (options.evicted_ids[entry.position] == write.cache.key_space.padding_id) return {};
  return {slots[entry.slot], options.evicted_rows[entry.position]};
}

__device__ inline RowCopy copy_to_slot(const WriteOperation& write, Rows slots,
                                       const Entry& entry) {
  if (entry.slot == kNone) return {};
  return {write.rows[entry.position], slots[entry.slot]};
}

}  // namespace hotrow::gpu
