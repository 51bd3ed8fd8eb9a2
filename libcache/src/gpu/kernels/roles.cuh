#pragma once

#include <cstdint>

#include "gpu/kernels/crew.cuh"

namespace hotrow::gpu {

/// The blocks that move rows, and those that do an operation's other work meanwhile. In a grid of
/// one block, it does both.
struct Roles {
  Crew movers;
  Crew workers;
  bool moves;
  bool works;
  bool uses_threads;
  bool sorts;
  /// Whether the first round is open and its ids are posted.
  bool posted;

  __device__ Roles(const Route& route, std::uint32_t rows, bool posted = false)
      : uses_threads(rows >= route.least_threaded_rows && has_room_for_threads(route)),
        sorts(rows >= route.least_sorted_rows && !posted),
        posted(posted) {
    const std::uint32_t count = rows == 0      ? 0
                                : uses_threads ? route.mailbox_blocks + route.in_place_blocks
                                               : min(route.lone_blocks, (gridDim.x + 1) / 2);
    const std::uint32_t first_worker = count == gridDim.x ? 0 : count;
    movers = {blockIdx.x, count};
    workers = {blockIdx.x - first_worker, gridDim.x - first_worker};
    moves = blockIdx.x < count;
    works = blockIdx.x >= first_worker;
  }

  __device__ static bool has_room_for_threads(const Route& route) {
    return gridDim.x > route.mailbox_blocks + route.in_place_blocks;
  }

  __device__ bool reads_in_place(const Route& route) const {
    if (uses_threads) return moves && movers.rank >= route.mailbox_blocks;
    return moves && (!sorts || movers.rank < route.sorted_blocks);
  }
};

}  // namespace hotrow::gpu
