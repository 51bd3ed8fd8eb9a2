#include "gpu/kernels.hpp"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/entries.cuh"
#include "gpu/kernels/launch.cuh"

namespace hotrow::gpu {
namespace {

/// Empties a way, whose stamp then means nothing. Repeats race for it, and the one that finds its
/// tag still there gets true.
__device__ bool vacate(const steps::DirectoryRef& directory, std::uint32_t slot) {
  const std::uint32_t half = 0xFFFFU << (slot % 2 * 16);
  auto* pair = reinterpret_cast<std::uint32_t*>(&directory.tag(slot - slot % 2));
  return (atomicAnd(pair, ~half) & half) != 0;
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    erase_kernel(const __grid_constant__ WriteOperation erase) {
  __builtin_assume(erase.kind == OperationKind::erase);
  // The slots that this block has lately dealt with, which keeps a hot key's repeats off its set.
  __shared__ std::uint32_t recent[kBlockThreads];
  recent[threadIdx.x] = kNone;
  await_stream();
  const Crew grid = Crew::whole_grid();
  const auto key_at = [&](std::uint32_t position) {
    return position < erase.key_count ? erase.keys[position] : 0;
  };
  std::int64_t next = key_at(grid.thread());
  Turn& turn = Turn::take(erase);
  const steps::DirectoryRef& directory = erase.cache.directory;
  std::uint32_t erased = 0;
  grid.for_each(erase.key_count, [&](std::uint32_t position) {
    const std::int64_t given = next;
    next = key_at(position + grid.threads());
    const steps::ResolvedKey key = resolve_key(erase, position, given);
    turn.record_id(erase, position, key.id);
    if (key.kind == KeyClass::out_of_range) note_out_of_range(*turn.progress, position);
    if (key.kind != KeyClass::counted) return;
    const std::uint32_t slot = directory.probe(key.id, directory.geometry.place_of(key.id));
    if (slot == kNone || atomicExch(&recent[slot / kWays % kBlockThreads], slot) == slot) return;
    erased += vacate(directory, slot) ? 1 : 0;
  });
  add_warp(turn.pending.erased, erased);
  if (blockIdx.x != 0) return turn.arrive_and_release(erase);
  __syncthreads();
  if (threadIdx.x < kWarp) turn.read_arrivals(gridDim.x - 1);
  turn.count_alone();
  book(erase, turn, [](steps::JournalHeader&) {});
  Turn::release(erase);
}

}  // namespace

void launch_erase(const WriteOperation& operation, std::uint32_t blocks, Stream stream) {
  launch(erase_kernel, operation, {blocks}, stream);
}

}  // namespace hotrow::gpu
