#pragma once

#include <cstdint>

#include "gpu/commit/finish.cuh"
#include "gpu/device/block_group.cuh"
#include "gpu/device/launch.cuh"

// A commit is a list of stages, each cut into pieces that blocks claim, in order, from one counter.
//
// A block waits only for earlier pieces, and those are held by blocks that are running. So one
// block can finish the operation alone, whatever else is on the GPU. A block may also start after
// all is over: unless it has a piece it touches nothing but the `Progress`. For the same reason the
// number of a stage's pieces may depend only on the arguments and on totals that no later piece
// changes.
namespace hotrow::gpu {

/// For a whole block.
__device__ inline std::uint32_t claim_piece(const Operation& operation) {
  return block_decides([&] { return atomicAdd(&operation.progress->claimed_pieces, 1); });
}

/// Before reading staged rows. A fetch that the commit overlaps is running, and waits for no lock.
__device__ inline void await_fetch() { await_stream(); }

/// Whether this block should leave at once, so that the next ticket's fetch finds room while the
/// commit runs. The first block never does, so some block does the work.
__device__ inline bool makes_room_for_fetch(const Operation& operation) {
  return multiprocessor() >= operation.first_vacated && blockIdx.x != 0;
}

/// For the block with the first piece, once the previous operation has ended.
__device__ inline void zero_spent_progress(const Operation& operation) {
  BlockGroup::this_block().for_each(sizeof(Progress) / sizeof(uint4), [&](std::size_t word) {
    reinterpret_cast<uint4*>(operation.spent_progress)[word] = {};
  });
}

/// For a whole warp: reads the totals, once `count` has reached `least`.
__device__ inline void read_totals(const Operation& operation, std::uint32_t& count,
                                   std::uint32_t least) {
  if (lane() == 0 && least != 0) await(operation.cache.feedback, Wait::earlier_stage, count, least);
  __syncwarp();
  copy_by_warp<BatchTotals>(Commit::of_this_block().totals, *operation.progress);
}

/// Every thread of every block makes the same calls on one of these.
class Stages {
 public:
  /// `offsets` are those that the journal records.
  __device__ explicit Stages(const Operation& operation, std::size_t offsets = 0)
      : operation_(operation), offsets_(offsets), piece_(claim_piece(operation)) {
    if (!operation.overlaps_fetch) await_stream();
    if (piece_ == 0) zero_spent_progress(operation);
    if (threadIdx.x == 0) block() = {};
  }

  /// Calls `work(group)` with the whole block, under the lock, for the pieces that it claims.
  template <class Work>
  __device__ void run(std::uint32_t pieces, Work work) {
    for (end_ += pieces; piece_ < end_; piece_ = finish_piece(operation_)) {
      catch_up(operation_, barrier_, true, offsets_);
      work(BlockGroup{piece_ - (end_ - pieces), pieces});
    }
  }

  /// Later pieces wait for all earlier ones, and see their totals.
  __device__ void barrier() { barrier_ = end_; }

  /// A barrier at which every block waits, to learn the pieces of the next stages.
  __device__ const BatchTotals& await_totals() {
    barrier();
    catch_up(operation_, barrier_, false, offsets_);
    return Commit::of_this_block().totals;
  }

  /// The last piece under the lock. It runs beside those since the last barrier, which must count
  /// nothing. `conclude` is that of `finish_commit`.
  template <class Conclude>
  __device__ void finish(Conclude conclude) {
    if (piece_ != end_++) return;
    catch_up(operation_, barrier_, true, offsets_);
    finish_commit(operation_, Commit::of_this_block(), piece_, conclude);
  }

  /// After `finish`: as `run`, for work that goes on without the lock.
  template <class Work>
  __device__ void run_unlocked(std::uint32_t pieces, Work work) {
    if (pieces != 0 && piece_ + 1 == end_) piece_ = claim_piece(operation_);
    for (; piece_ - end_ < pieces; piece_ = claim_piece(operation_)) {
      catch_up(operation_, barrier_, false, offsets_);
      work(BlockGroup{piece_ - end_, pieces});
    }
  }

 private:
  struct BlockState {
    std::uint32_t next_piece;
    /// One more than the barrier as of which the block has the totals.
    std::uint32_t passed;
    bool has_lock;
  };

  __device__ static BlockState& block() {
    __shared__ BlockState state;
    return state;
  }

  /// Not inlined, which keeps the kernels small.
  __device__ __noinline__ static void catch_up(const Operation& operation, std::uint32_t barrier,
                                               bool needs_lock, std::size_t offsets) {
    __syncthreads();
    const bool locks = needs_lock && threadIdx.x < kWarp && !block().has_lock;
    const bool reads = threadIdx.x / kWarp == 1 && block().passed != barrier + 1;
    if (locks) Commit::of_this_block().lock(operation, offsets, EarlierWrite::must_land);
    if (reads) read_totals(operation, operation.progress->finished_pieces, barrier);
    __syncthreads();
    if (locks && lane() == 0) block().has_lock = true;
    if (reads && lane() == 0) block().passed = barrier + 1;
  }

  /// Returns the block's next piece.
  __device__ __noinline__ static std::uint32_t finish_piece(const Operation& operation) {
    Progress& progress = *operation.progress;
    __syncthreads();
    if (threadIdx.x < kWarp) Commit::of_this_block().add_pending(progress.tally);
    if (threadIdx.x == 0) add_releasing(progress.finished_pieces, 1);
    if (threadIdx.x == kWarp) block().next_piece = atomicAdd(&progress.claimed_pieces, 1);
    __syncthreads();
    return block().next_piece;
  }

  const Operation& operation_;
  std::size_t offsets_;
  /// The one that this block holds.
  std::uint32_t piece_;
  /// The pieces of all stages so far, and of those before the last barrier.
  std::uint32_t end_ = 0;
  std::uint32_t barrier_ = 0;
};

/// Pieces for `items`, of which one takes about `each`, within the operation's usual number.
__device__ inline std::uint32_t pieces_for(const Operation& operation, std::uint32_t items,
                                           std::uint32_t each) {
  return min(divide_rounding_up(items, each), operation.blocks);
}

}  // namespace hotrow::gpu
