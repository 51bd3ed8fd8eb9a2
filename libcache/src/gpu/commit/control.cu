#include "gpu/commit/stages.cuh"
#include "gpu/device/copy.cuh"
#include "gpu/device/distinct.cuh"
#include "gpu/kernels.hpp"

// The operations without keys, and the kernels that set things up.
namespace hotrow::gpu {
namespace {

/// A null `from` writes zeros.
__device__ void copy_block(BlockGroup blocks, std::byte* to, const std::byte* from,
                           std::size_t bytes) {
  blocks.for_each(bytes / sizeof(uint4), [&](std::size_t word) {
    reinterpret_cast<uint4*>(to)[word] =
        from != nullptr ? reinterpret_cast<const uint4*>(from)[word] : uint4{};
  });
}

__device__ void copy_metadata(const ControlOperation& control, BlockGroup blocks) {
  auto* metadata = reinterpret_cast<std::byte*>(control.cache.directory.tags);
  const bool reads = control.kind == OperationKind::peek;
  copy_block(blocks, reads ? control.block : metadata, reads ? metadata : control.block,
             control.block_bytes);
}

__device__ void fill_slots(const ControlOperation& control, BlockGroup blocks) {
  const CacheRef& cache = control.cache;
  const auto slots = static_cast<std::uint32_t>(cache.rows.count);
  copy_each(control, blocks, slots, [&](std::uint32_t slot) {
    const std::uint16_t tag = cache.directory.tag(slot);
    if (tag == 0) return RowCopy{};
    return RowCopy{cache.key_space.backed()
                       ? cache.key_space.table_row(cache.directory.id_in(slot, tag))
                       : control.slot_rows[slot],
                   cache.rows[slot]};
  });
}

__device__ void conclude(const ControlOperation& control, Commit& commit,
                         steps::JournalHeader& header) {
  CacheState& cache = commit.cache;
  if (control.kind == OperationKind::clear) {
    cache.learner.policy = {};
    cache.resident_rows = 0;
  } else if (control.kind == OperationKind::set_heuristic) {
    cache.learner.set_heuristic(control.heuristic);
    header.heuristic = control.heuristic;
  } else if (control.kind == OperationKind::load_image) {
    cache.learner = control.loaded->learner;
    cache.resident_rows = control.loaded->resident_rows;
  }
  if (control.kind == OperationKind::clear || control.fills_slots) {
    conclude_write(control, commit, true);
    cache.last_write_of_all = cache.writes;
    report_miss_rate(control, commit, 1);
  }
  cache.journal.tail = max(cache.journal.tail, control.journal_tail);
  if (control.restarts_journal) cache.journal = control.journal;
  if (control.kind == OperationKind::peek) control.workspace->seen = cache;
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    control_kernel(const __grid_constant__ ControlOperation control) {
  Stages stages(control);
  stages.run(control.block_bytes != 0 ? control.blocks : 0,
             [&](BlockGroup blocks) { copy_metadata(control, blocks); });
  stages.barrier();
  stages.run(control.fills_slots ? control.blocks : 0,
             [&](BlockGroup blocks) { fill_slots(control, blocks); });
  stages.finish(
      [&](steps::JournalHeader& header) { conclude(control, Commit::of_this_block(), header); });
}

struct Reset : Operation {
  std::size_t cells;
};

__global__ void __launch_bounds__(kBlockThreads) reset_kernel(const __grid_constant__ Reset reset) {
  const Scratch& scratch = reset.scratch;
  const BlockGroup grid = BlockGroup::whole_grid();
  grid.for_each(reset.hash_size,
                [&](std::uint32_t index) { vacate(reset, scratch.entries[index]); });
  grid.for_each(reset.cells, [&](std::size_t cell) { scratch.cells[cell] = kNone; });
  grid.for_each(kSortBuckets, [&](std::uint32_t bucket) { scratch.sort.buckets[bucket] = 0; });
  copy_block(grid, reinterpret_cast<std::byte*>(reset.workspace->progress), nullptr,
             sizeof reset.workspace->progress);
  fence();  // The next kernel claims its first piece before it waits for this one.
}

struct TrialReads : Operation {
  std::size_t table_rows;
  std::uint32_t rows;
  std::uint64_t seed;
};

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    trial_reads_kernel(const __grid_constant__ TrialReads reads) {
  const CacheRef& cache = reads.cache;
  copy_each(reads, BlockGroup::whole_grid(), reads.rows, [&](std::uint32_t item) {
    const RowId id = reads.seed == 0
                         ? item % reads.table_rows
                         : multiply_high(random_bits(reads.seed, item), reads.table_rows);
    return RowCopy{cache.key_space.table_row(id), cache.rows[item % cache.rows.count]};
  });
}

}  // namespace

bool load_control_kernels() {
  load_kernel(reset_kernel);
  return load_kernel(control_kernel).ptxVersion >= 90;
}

void launch_control(const ControlOperation& control, Stream stream) {
  launch(control_kernel, control, {control.blocks}, stream);
}

void launch_reset(const Operation& operation, std::size_t cells, Stream stream) {
  Reset reset{operation, cells};
  reset.starts_early = false;
  launch(reset_kernel, reset, {operation.blocks}, stream);
}

void launch_trial_reads(const Operation& operation, std::size_t table_rows, std::uint32_t rows,
                        std::uint64_t seed, Stream stream) {
  TrialReads reads{operation, table_rows, rows, seed};
  reads.starts_early = false;
  launch(trial_reads_kernel, reads, {operation.blocks}, stream);
}

}  // namespace hotrow::gpu
