#include "gpu/commit/stages.cuh"
#include "gpu/device/keys.cuh"
#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

/// Empties a way, whose stamp then means nothing. Repeats race for it, and the one that finds its
/// tag still there gets true.
__device__ bool empty_way(const steps::DirectoryRef& directory, std::uint32_t slot) {
  const std::uint32_t half = 0xFFFFU << (slot % 2 * 16);
  auto* pair = reinterpret_cast<std::uint32_t*>(&directory.tag(slot - slot % 2));
  return (atomicAnd(pair, ~half) & half) != 0;
}

__device__ void erase_keys(const WriteOperation& erase, Commit& commit, BlockGroup blocks) {
  // The ids that this block has lately dealt with, which keeps a hot key's repeats off its set.
  __shared__ unsigned long long recent[kBlockThreads];
  recent[threadIdx.x] = erase.cache.key_space.padding_id;
  __syncthreads();
  const steps::DirectoryRef& directory = erase.cache.directory;
  std::uint32_t erased = 0;
  blocks.for_each(erase.key_count, [&](std::uint32_t position) {
    const auto [id, kind] = resolve_key(erase, position);
    commit.record_id(erase, position, id);
    if (kind == KeyClass::out_of_range) note_out_of_range(*erase.progress, position);
    const Place place = directory.geometry.place_of(id);
    if (kind != KeyClass::counted || atomicExch(&recent[place.set % kBlockThreads], id) == id)
      return;
    commit.stamp(erase, id);
    const std::uint32_t slot = directory.probe(id, place);
    erased += slot != kNone && empty_way(directory, slot) ? 1 : 0;
  });
  add_warp(commit.pending.erased, erased);
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    erase_kernel(const __grid_constant__ WriteOperation erase) {
  __builtin_assume(erase.kind == OperationKind::erase);
  Commit& commit = Commit::of_this_block();
  Stages stages(erase);
  stages.run(erase.blocks, [&](BlockGroup blocks) { erase_keys(erase, commit, blocks); });
  stages.barrier();
  stages.finish([&](steps::JournalHeader&) { conclude_write(erase, commit, true); });
}

}  // namespace

void load_erase_kernel() { load_kernel(erase_kernel); }

void launch_erase(const WriteOperation& erase, Stream stream) {
  launch(erase_kernel, erase, {erase.blocks}, stream);
}

}  // namespace hotrow::gpu
