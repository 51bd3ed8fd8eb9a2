#include "gpu/device/distinct.cuh"
#include "gpu/fetch/listing.cuh"
#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

/// For a whole block: the lowest thread known to have the same id as this one. Most repeats of a
/// hot key are found, and those never reach global memory.
__device__ std::uint32_t first_twin(RowId id, bool takes_part) {
  constexpr std::uint32_t kCells = 4 * kBlockThreads;
  __shared__ RowId ids[kBlockThreads];
  __shared__ alignas(16) std::uint32_t cells[kCells];
  reinterpret_cast<uint4*>(cells)[threadIdx.x] = {kNone, kNone, kNone, kNone};
  ids[threadIdx.x] = id;
  __syncthreads();
  std::uint32_t& cell = cells[mix64(id) % kCells];
  if (takes_part) atomicMin(&cell, threadIdx.x);
  __syncthreads();
  return takes_part && ids[cell] == id ? cell : threadIdx.x;
}

/// For a whole block. Thread `twin` has the same key as this one, and knows its `entry`, whose
/// `order` counts down from kNone.
__device__ void count_deltas(const WriteOperation& write, std::uint32_t position,
                             std::uint32_t twin, std::uint32_t entry) {
  __shared__ std::uint32_t entries[kBlockThreads];
  __shared__ std::uint32_t counts[kBlockThreads];
  entries[threadIdx.x] = entry;
  counts[threadIdx.x] = 0;
  __syncthreads();
  const std::uint32_t among_twins = atomicAdd(&counts[twin], 1);
  __syncthreads();
  if (entry != kNone)
    counts[threadIdx.x] =
        kNone - atomicSub(&write.scratch.entries[entry].order, counts[threadIdx.x]);
  __syncthreads();
  if (position == kNone) return;
  write.scratch.deltas.entries[position] = entries[twin];
  write.scratch.deltas.arrivals[position] = counts[twin] + among_twins;
}

/// Lists the ids and cells of a write's distinct keys, a thread for each key from the last one
/// down.
__global__ void __launch_bounds__(kBlockThreads)
    collect_kernel(const __grid_constant__ WriteOperation write) {
  await_stream();
  let_next_kernel_start();
  const std::uint32_t order = BlockGroup::whole_grid().thread();
  const std::uint32_t position = order_in_write(write, order);
  const bool has_key = order < write.key_count;
  const bool sums = write.kind == OperationKind::update_accumulate;
  const steps::ResolvedKey key =
      has_key ? resolve_key(write, position) : steps::ResolvedKey{0, KeyClass::padding};
  if (key.kind == KeyClass::out_of_range) note_out_of_range(*write.progress, position);
  const Span<RowId>& evicted_ids = write.options.evicted_ids;
  if (has_key && !evicted_ids.empty()) evicted_ids[position] = write.cache.key_space.padding_id;

  const std::uint32_t twin = first_twin(key.id, key.kind == KeyClass::counted);
  const bool asks = key.kind == KeyClass::counted && twin == threadIdx.x;
  const FoundCell cell = asks ? find_cell(write, position, key.id, !sums) : FoundCell{0, kNone};
  if (sums) count_deltas(write, has_key ? position : kNone, twin, cell.position);
  list_row(write, asks && cell.position == position, key.id, cell.index);
}

}  // namespace

void load_collect_kernels() { load_kernel(collect_kernel); }

void launch_listing(const WriteOperation& write, Stream stream) {
  launch(collect_kernel, write, {divide_rounding_up(write.key_count, kBlockThreads)}, stream);
  launch_sort(write, stream);
}

}  // namespace hotrow::gpu
