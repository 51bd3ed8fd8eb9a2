#include "gpu/kernels.hpp"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/copy.cuh"
#include "gpu/kernels/launch.cuh"

namespace hotrow::gpu {
namespace {

/// A null `from` writes zeros.
__device__ void copy_block(std::byte* to, const std::byte* from, std::size_t bytes) {
  Crew::whole_grid().for_each(bytes / sizeof(uint4), [&](std::size_t word) {
    reinterpret_cast<uint4*>(to)[word] =
        from != nullptr ? reinterpret_cast<const uint4*>(from)[word] : uint4{};
  });
}

__device__ void fill_slots(const ControlOperation& control) {
  const CacheRef& cache = control.cache;
  const auto slots = static_cast<std::uint32_t>(cache.rows.count);
  copy_each(control, Crew::whole_grid(), slots, [&](std::uint32_t slot) {
    const std::uint16_t tag = cache.directory.tag(slot);
    if (tag == 0) return RowCopy{};
    return RowCopy{cache.key_space.backed()
                       ? cache.key_space.table_row(cache.directory.id_in(slot, tag))
                       : control.slot_rows[slot],
                   cache.rows[slot]};
  });
}

__device__ void conclude(const ControlOperation& control, Books& books,
                         steps::JournalHeader& header) {
  if (control.kind == OperationKind::clear) {
    books.learner.policy = {};
    books.resident_rows = 0;
  } else if (control.kind == OperationKind::set_heuristic) {
    books.learner.set_heuristic(control.heuristic);
    header.heuristic = control.heuristic;
  } else if (control.kind == OperationKind::load_image) {
    books.learner = control.loaded->learner;
    books.resident_rows = control.loaded->resident_rows;
  }
  books.journal.tail = max(books.journal.tail, control.journal_tail);
  if (control.restarts_journal) books.journal = control.journal;
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    control_kernel(const __grid_constant__ ControlOperation control) {
  await_stream();
  Turn& turn = Turn::take(control);
  auto* metadata = reinterpret_cast<std::byte*>(control.cache.directory.tags);
  if (control.kind == OperationKind::peek) {
    copy_block(control.block, metadata, control.block_bytes);
  } else {
    copy_block(metadata, control.block, control.block_bytes);
  }
  if (control.kind == OperationKind::load_image || control.kind == OperationKind::refresh) {
    turn.sync_grid();
    fill_slots(control);
  }
  turn.sync_and_read();
  book(control, turn, [&](steps::JournalHeader& header) { conclude(control, turn.books, header); });
  if (Crew::whole_grid().thread() < kWarp) copy_by_warp(control.context->seen, turn.books);
  Turn::release(control);
}

struct TrialReads : Operation {
  std::size_t table_rows;
  std::uint32_t rows;
  std::uint64_t seed;
};

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    trial_reads_kernel(const __grid_constant__ TrialReads reads) {
  const CacheRef& cache = reads.cache;
  copy_each(reads, Crew::whole_grid(), reads.rows, [&](std::uint32_t item) {
    const RowId id = reads.seed == 0
                         ? item % reads.table_rows
                         : multiply_high(random_bits(reads.seed, item), reads.table_rows);
    return RowCopy{cache.key_space.table_row(id), cache.rows[item % cache.rows.count]};
  });
}

}  // namespace

void launch_control(const ControlOperation& operation, std::uint32_t blocks, Stream stream) {
  launch(control_kernel, operation, {blocks}, stream);
}

bool kernels_have_clusters() {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, control_kernel), "loading the kernels");
  return attributes.ptxVersion >= 90;
}

void launch_trial_reads(const Operation& operation, std::size_t table_rows, std::uint32_t rows,
                        std::uint64_t seed, std::uint32_t blocks, Stream stream) {
  launch_loosely(trial_reads_kernel, {operation, table_rows, rows, seed}, blocks, stream);
}

}  // namespace hotrow::gpu
