#pragma once

#include <cstdint>

#include "gpu/device/block_group.cuh"
#include "gpu/device/launch.cuh"

// How the first kernel of an operation lists its distinct keys.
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
    } else if (route.posts_while_listing) {
      tell_host(route.mailbox.ids[place], listed);
    }
  }
  return first + index;
}

/// After the first kernel, if the route sorts.
void launch_sort(const Operation& operation, Stream stream);

}  // namespace hotrow::gpu
