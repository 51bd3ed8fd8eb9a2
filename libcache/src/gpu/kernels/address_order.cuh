#pragma once

#include <cstdint>

#include "gpu/kernels/entries.cuh"

namespace hotrow::gpu {

/// For the whole grid: puts the front of the list into `Scratch::by_address`, by a counting sort on
/// the high bits of the id. Rows that are read in that order share their address translations.
__device__ inline void sort_by_address(const Operation& operation, const Turn& turn) {
  __shared__ BlockScan::TempStorage scan_storage;
  const Scratch& scratch = operation.scratch;
  const Crew grid = Crew::whole_grid();
  const auto bump_bucket = [&](std::uint32_t item) {
    const RowId id = listed_entry(operation, turn, item).id;
    return atomicAdd(scratch.buckets + (id >> operation.route.bucket_shift), 1);
  };
  grid.spread(turn.known.listed_front, bump_bucket);
  turn.sync_grid();
  if (grid.rank == 0) {
    using Mine = std::uint32_t[kSortBuckets / kBlockThreads];
    Mine& mine = reinterpret_cast<Mine*>(scratch.buckets)[threadIdx.x];
    BlockScan(scan_storage).ExclusiveSum(mine, mine);
  }
  turn.sync_grid();
  grid.spread(turn.known.listed_front, [&](std::uint32_t item) {
    scratch.by_address[bump_bucket(item)] = scratch.listed[item];
  });
  turn.sync_grid();
  grid.for_each(kSortBuckets, [&](std::uint32_t bucket) { scratch.buckets[bucket] = 0; });
}

}  // namespace hotrow::gpu
