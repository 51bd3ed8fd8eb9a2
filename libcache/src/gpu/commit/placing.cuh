#pragma once

#include <cstdint>

#include "gpu/commit/sets.cuh"
#include "gpu/device/copy.cuh"

// What a write does for one entry or set, whether that lies in global memory or in a tile.
namespace hotrow::gpu {

/// One thread's count of the entries that it has probed.
struct Presence {
  std::uint32_t present = 0;
  std::uint32_t absent = 0;

  __device__ std::uint32_t count(std::uint32_t slot) {
    ++(slot == kNone ? absent : present);
    return slot;
  }

  /// For whole warps.
  __device__ void add_to(steps::Tally& tally) const {
    add_warp(tally.present, present);
    add_warp(tally.absent, absent);
  }
};

__device__ inline void report_eviction(const WriteOperation& write,
                                       const steps::DirectoryRef& directory, const Entry* entries,
                                       const steps::Admission& admission) {
  const Span<RowId>& evicted_ids = write.options.evicted_ids;
  if (admission.evicts() && !evicted_ids.empty())
    evicted_ids[entries[admission.entry].position] = admission.evicted_id(directory);
}

__device__ inline void settle_insert(const WriteOperation& write, Commit& commit,
                                     const steps::DirectoryRef& directory, Entry* entries,
                                     steps::SetList list) {
  settle(directory, commit.pending, entries, list,
         commit.cache.learner.insert_rule(write.options.follow_heuristic), kNone,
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
