#pragma once

#include <cstdint>
#include <cub/block/block_scan.cuh>

#include "gpu/device/warp.cuh"

// How blocks share out work.
namespace hotrow::gpu {

using BlockScan = cub::BlockScan<std::uint32_t, kBlockThreads, cub::BLOCK_SCAN_WARP_SCANS>;

/// Work that is cut into `size` shares for blocks of `kBlockThreads`, of which this block has
/// number `rank`. The shares may run in any order, also one after the other.
struct BlockGroup {
  std::uint32_t rank;
  std::uint32_t size;

  __device__ static BlockGroup whole_grid() { return {blockIdx.x, gridDim.x}; }
  __device__ static BlockGroup this_block() { return {0, 1}; }

  __device__ std::uint32_t thread() const { return rank * kBlockThreads + threadIdx.x; }
  __device__ std::uint32_t threads() const { return size * kBlockThreads; }
  /// Neighbouring warps are in different blocks, so that little work still uses all of them.
  __device__ std::uint32_t warp() const { return threadIdx.x / kWarp * size + rank; }
  __device__ std::uint32_t warps() const { return size * kBlockWarps; }

  /// Calls `visit(item)` for each item below `count`, a thread for each.
  template <class Index, class Visit>
  __device__ void for_each(Index count, Visit visit) const {
    for (Index item = thread(); item < count; item += threads()) visit(item);
  }

  /// Calls `visit(item, lanes)` with whole warps. The first `lanes` lanes have an item each, and
  /// the others have kNone.
  template <class Visit>
  __device__ void for_each_group(std::uint32_t count, std::uint32_t group, Visit visit) const {
    for (std::uint32_t first = warp() * group; first < count; first += warps() * group) {
      const std::uint32_t lanes = min(group, count - first);
      visit(lane() < lanes ? first + lane() : kNone, lanes);
    }
  }

  /// Groups as small as keeps all warps busy.
  __device__ std::uint32_t group_for(std::uint32_t count) const {
    return min(kWarp, divide_rounding_up(count, warps()));
  }

  /// Calls `visit(item)` for each item below `count`, in such groups.
  template <class Visit>
  __device__ void spread(std::uint32_t count, Visit visit) const {
    for_each_group(count, group_for(count), [&](std::uint32_t item, std::uint32_t) {
      if (item != kNone) visit(item);
    });
  }

  /// Calls `visit(row, column)` for each cell of a grid, neighbouring threads along a row.
  template <class Visit>
  __device__ void for_each_cell(std::uint32_t rows, std::uint32_t columns, Visit visit) const {
    const std::uint32_t row_step = threads() / columns;
    const std::uint32_t column_step = threads() % columns;
    std::uint32_t column = thread() % columns;
    for (std::uint32_t row = thread() / columns; row < rows; row += row_step) {
      visit(row, column);
      column += column_step;
      if (column >= columns) {
        column -= columns;
        ++row;
      }
    }
  }
};

/// For all warps of any blocks: as `BlockGroup::for_each_cell`, but each warp claims `piece` cells
/// whenever it is free.
template <class Visit>
__device__ void claim_each_cell(WarpClaims& claims, std::uint32_t piece, std::uint32_t rows,
                                std::uint32_t columns, Visit visit) {
  const std::uint32_t warp = threadIdx.x / kWarp;
  while (true) {
    const std::uint64_t first =
        (std::uint64_t{claim_by_warp(claims.of[warp].claimed, 1)} * kBlockWarps + warp) * piece;
    if (first >= std::uint64_t{rows} * columns) return;
    const auto first_row = static_cast<std::uint32_t>(first / columns);
    const auto first_column = static_cast<std::uint32_t>(first % columns);
    for (std::uint32_t at = first_column + lane(); at < first_column + piece; at += kWarp) {
      if (first_row + at / columns < rows) visit(first_row + at / columns, at % columns);
    }
    __syncwarp();
  }
}

/// Gives every thread of the block what `decide` returns in one of them.
template <class Decide>
__device__ std::uint32_t block_decides(Decide decide) {
  __shared__ std::uint32_t decision;
  __syncthreads();
  if (threadIdx.x == 0) decision = decide();
  __syncthreads();
  return decision;
}

/// Gives each thread of a block `amount` places in a row, and returns the first.
__device__ inline std::uint32_t take_places_by_block(std::uint32_t& count, std::uint32_t amount) {
  __shared__ BlockScan::TempStorage storage;
  auto first_of_block = [&](std::uint32_t total) {
    return lane() == 0 ? atomicAdd(&count, total) : 0;
  };
  std::uint32_t place = 0;
  BlockScan(storage).ExclusiveSum(amount, place, first_of_block);
  __syncthreads();
  return place;
}

}  // namespace hotrow::gpu
