#pragma once

#include <cstdint>

#include "gpu/device/copy.cuh"
#include "gpu/device/wait.cuh"
#include "gpu/fetch/mailbox.cuh"

// Moves the listed rows across the link.
//
// A GPU reaches a large host table slowly at random, since it runs out of address translations, and
// a small pinned buffer at the link's full rate. So host threads work through a round in chunks
// from the front, while warps work in place from the back. They meet wherever their speeds put it.
// Each warp claims its own work, so any one of them can finish the transfer alone.
namespace hotrow::gpu {

/// For a whole block: copies the listed ids to the mailbox.
__device__ inline void post_ids(const Operation& operation, std::uint32_t rows) {
  constexpr std::uint32_t kInFlight = 8;
  for (std::uint32_t first = threadIdx.x; first < rows; first += kInFlight * blockDim.x) {
    RowId ids[kInFlight];
#pragma unroll
    for (std::uint32_t i = 0; i < kInFlight; ++i)
      ids[i] = operation.scratch.listed.ids[min(first + i * blockDim.x, rows - 1)];
#pragma unroll
    for (std::uint32_t i = 0; i < kInFlight; ++i) {
      const std::uint32_t place = first + i * blockDim.x;
      if (place < rows) tell_host(operation.route.mailbox.ids[place], ids[i]);
    }
  }
}

/// For each whole block, before its part in a transfer. The first notes which writes the tables
/// have, and calls the host threads; the others wait for that.
__device__ inline void open_transfer(const Operation& operation) {
  Progress& progress = *operation.progress;
  const Route& route = operation.route;
  const std::uint32_t rows = progress.listed_rows;
  const bool has_threads = rows >= route.least_threaded_rows;
  const bool opens =
      block_decides([&] { return atomicAdd(&progress.transferring_blocks, 1); }) == 0;
  if (opens && has_threads && !route.posts_while_listing) post_ids(operation, rows);
  __syncthreads();
  if (threadIdx.x == 0 && opens) {
    const std::uint64_t rounds = operation.workspace->rounds;
    progress.fetched_after =
        DeviceAtomic<std::uint64_t>(operation.cache.state->landed_writes).load(kAcquire);
    if (has_threads) {
      announce(route, rounds + 1, 0, rows);
      progress.first_round = rounds + 1;
      operation.workspace->rounds = rounds + divide_rounding_up(rows, route.mailbox.round_rows());
    }
    add_releasing(progress.is_open, 1);
  }
  if (threadIdx.x == 0) await(operation.cache.feedback, Wait::earlier_stage, progress.is_open, 1U);
  __syncthreads();
}

/// One warp's part in an open transfer.
class Transfer {
 public:
  /// Items of the list. From the front of a round they are a chunk, or its beginning.
  struct Claim {
    std::uint32_t first;
    std::uint32_t rows;
    std::uint32_t chunk;
  };

  __device__ explicit Transfer(const Operation& operation)
      : operation_(operation),
        rows_(operation.progress->listed_rows),
        unclaimed_(rows_),
        first_round_(operation.progress->first_round) {}

  __device__ bool has_threads() const { return first_round_ != 0; }
  /// The mailbox's number for the round of the latest claim.
  __device__ std::uint64_t round() const { return first_round_ + index_; }

  /// Of all rounds, as of that claim.
  __device__ std::uint32_t unclaimed_rows() const { return unclaimed_; }

  /// Each has no rows if the round has none left. The warp must move what it has claimed.
  __device__ Claim claim_front() { return claim(true); }
  __device__ Claim claim_back() { return claim(false); }

  __device__ void count_threaded(std::uint32_t rows) { threaded_ += rows; }

  /// Calls `work()`, which claims until the round has nothing left, for each round. Returns true in
  /// the warp that has ended the last, which has then seen all rows land.
  template <class Work>
  __device__ bool for_each_round(Work work) {
    while (rows_ != 0) {
      work();
      const bool ended_it = report();
      if (round_end() == rows_) return ended_it;
      if (lane() == 0) {
        wait_until(operation_.cache.feedback, Wait::earlier_stage,
                   [&] { return claims().load(kRelaxed) >> kIndexShift > index_; });
      }
      __syncwarp();
    }
    return false;
  }

  /// For one thread, once nothing is left to claim.
  __device__ void await_all() const {
    const DeviceAtomic<std::uint64_t> transferred(operation_.progress->transferred);
    wait_until(operation_.cache.feedback, Wait::earlier_stage,
               [&] { return static_cast<std::uint32_t>(transferred.load(kAcquire)) == rows_; });
  }

 private:
  /// The claims are one word: the round's index, chunks from the front, and rows from the back.
  static constexpr int kFrontShift = 24;
  static constexpr int kIndexShift = 40;

  __device__ const Route& route() const { return operation_.route; }
  __device__ DeviceAtomic<std::uint64_t> claims() const {
    return DeviceAtomic<std::uint64_t>(operation_.progress->transfer_claims);
  }

  /// Without threads there are no boxes, and a round need only fit the word of claims.
  __device__ std::uint32_t round_rows() const {
    return has_threads() ? route().mailbox.round_rows() : 1U << (kFrontShift - 1);
  }
  __device__ std::uint32_t round_end() const { return min(rows_, (index_ + 1) * round_rows()); }

  __device__ Claim claim(bool from_front) {
    const std::uint32_t chunk_rows = route().mailbox.chunk_rows;
    const std::uint64_t amount = from_front ? std::uint64_t{1} << kFrontShift : route().group_rows;
    const std::uint64_t before =
        __shfl_sync(kAllLanes, lane() == 0 ? claims().fetch_add(amount, kRelaxed) : 0, 0);
    index_ = static_cast<std::uint32_t>(before >> kIndexShift);
    const auto chunk = static_cast<std::uint16_t>(before >> kFrontShift);
    const std::uint32_t front = index_ * round_rows() + chunk * chunk_rows;
    const std::uint32_t taken = front + static_cast<std::uint32_t>(before % (1U << kFrontShift));
    const std::uint32_t left = round_end() - min(taken, round_end());
    const std::uint32_t rows = min(left, from_front ? chunk_rows : route().group_rows);
    claimed_ += rows;
    unclaimed_ = rows_ - round_end() + left - rows;
    return {from_front ? front : front + left - rows, rows, chunk};
  }

  /// Returns whether this warp's rows were the round's last.
  __device__ bool report() {
    if (claimed_ == 0) return false;
    // Host threads may read these rows in the very next operation.
    if (route().job != Job::read) __threadfence_system();
    __syncwarp();
    bool ends = false;
    if (lane() == 0) {
      const std::uint64_t mine = std::uint64_t{threaded_} << 32 | claimed_;
      const DeviceAtomic<std::uint64_t> transferred(operation_.progress->transferred);
      const std::uint64_t all = transferred.fetch_add(mine, kAcquireRelease) + mine;
      ends = static_cast<std::uint32_t>(all) == round_end();
      if (ends) end_round(static_cast<std::uint32_t>(all >> 32));
    }
    claimed_ = threaded_ = 0;
    return __any_sync(kAllLanes, ends);
  }

  __device__ void end_round(std::uint32_t threaded_rows) const {
    if (has_threads()) announce(route(), first_round_, index_ + 1, rows_);
    if (round_end() != rows_) {
      claims().store(std::uint64_t{index_ + 1} << kIndexShift, kRelease);
    } else if (has_threads()) {
      judge_threads(threaded_rows);
    }
  }

  /// Transfers race here, which can only delay a change of route.
  __device__ void judge_threads(std::uint32_t threaded_rows) const {
    TableState& state = *operation_.cache.state;
    add_to(state.rows_moved_by_threads, threaded_rows);
    const std::uint32_t before = load_relaxed(state.poor_fetches);
    const std::uint32_t after = threaded_rows < rows_ / 5 * 2
                                    ? min(before + 1, 2 * kPoorFetchesToLag)
                                    : max(before, 1U) - 1;
    if (after == before) return;
    DeviceAtomic<std::uint32_t>(state.poor_fetches).store(after, kRelaxed);
    tell_host(operation_.cache.feedback->threads_lag, after > kPoorFetchesToLag ? 1U : 0U);
  }

  const Operation& operation_;
  std::uint32_t rows_;
  std::uint32_t unclaimed_;
  std::uint64_t first_round_;
  std::uint32_t index_ = 0;
  /// Since the last report.
  std::uint32_t claimed_ = 0;
  std::uint32_t threaded_ = 0;
};

}  // namespace hotrow::gpu
