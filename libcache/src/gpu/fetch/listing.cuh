#pragma once

#include <cstdint>

#include "gpu/device/block_group.cuh"
#include "gpu/device/launch.cuh"
#include "gpu/fetch/mailbox.cuh"

// How the first kernel of an operation lists distinct keys, and hands them to the host threads.
namespace hotrow::gpu {

/// For a whole block: gives each thread whose key `is_new` a place in the list, and returns it.
__device__ inline std::uint32_t list_row(const Operation& operation, bool is_new, RowId id,
                                         std::uint32_t entry) {
  // Gathered first, since the link takes as long for one id as for a line of them.
  __shared__ RowId ids[kBlockThreads];
  __shared__ std::uint32_t count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const std::uint32_t index = take_places(count, is_new);
  if (is_new) ids[index] = id;
  const std::uint32_t first =
      block_decides([&] { return atomicAdd(&operation.progress->listed_rows, count); });

  const Route& route = operation.route;
  const AddressSort& sort = operation.scratch.sort;
  const RowList& list = route.sorts ? sort.unsorted : operation.scratch.listed;
  if (is_new) list.entries[first + index] = entry;
  if (threadIdx.x < count) {
    const std::uint32_t place = first + threadIdx.x;
    const RowId listed = list.ids[place] = ids[threadIdx.x];
    if (route.sorts) {
      sort.ranks[place] = atomicAdd(sort.buckets + (listed >> route.bucket_shift), 1);
    } else if (route.has_threads()) {
      tell_host(route.mailbox.ids[place], listed);
    }
  }
  return first + index;
}

/// For each block of the kernel that puts the list in its final order, when it has finished. The
/// last one gets true, and sees what the others wrote.
__device__ inline bool is_last_to_list(const Operation& operation) {
  const DeviceAtomic<std::uint32_t> finished(operation.progress->finished_listing_blocks);
  return block_decides([&] { return finished.fetch_add(1, kAcquireRelease); }) + 1 == gridDim.x;
}

/// For one thread of that block, once all ids are posted.
__device__ inline void start_transfer(const Operation& operation) {
  Progress& progress = *operation.progress;
  const Route& route = operation.route;
  const std::uint32_t rows = load_relaxed(progress.listed_rows);
  const std::uint64_t rounds = operation.workspace->rounds;
  progress.fetched_after =
      DeviceAtomic<std::uint64_t>(operation.cache.state->landed_writes).load(kAcquire);
  if (rows < route.least_threaded_rows) return;
  announce(route, rounds + 1, 0, rows);
  progress.first_round = rounds + 1;
  operation.workspace->rounds = rounds + divide_rounding_up(rows, route.mailbox.round_rows());
}

/// After the first kernel, if the route sorts.
void launch_sort(const Operation& operation, Stream stream);

}  // namespace hotrow::gpu
