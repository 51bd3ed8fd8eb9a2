#pragma once

#include <cstdint>

#include "gpu/kernels/crew.cuh"
#include "gpu/kernels/drain.cuh"
#include "steps/journal.hpp"

namespace hotrow::gpu {

__device__ inline Progress& current_progress(const Operation& operation) {
  return operation.context->progress[operation.context->current];
}

/// What an operation asks of an earlier update whose rows are still on their way to the tables.
enum class Drain : std::uint8_t { must_end, may_continue };

/// An operation's exclusive hold on the table, in each block's shared memory.
///
/// The kernel that takes the lock also releases it, and all its blocks are resident together, so
/// the holder never waits for anything that a spinning rival occupies.
struct Turn {
  /// This block's copy. Block 0's is written back.
  Books books;
  /// Likewise, if the route has a use for them.
  MailBooks mail;
  /// As of the last `read_arrivals` or `sync_and_read`.
  Findings known;
  /// This block's counts that it has yet to add to those.
  steps::Tally pending;
  Progress* progress;
  std::uint64_t started;
  /// Where the journal record starts in the ring, and its words; 0 words if there is none.
  std::uint64_t record_start;
  std::uint64_t record_words;
  /// This block's warps that have called `arrive`, and `await_arrivals`.
  std::uint32_t arrived_warps;
  std::uint32_t waiting_warps;
  /// Whether an earlier update's rows may still be on their way to the tables.
  bool beside_drain;

  __device__ static Turn& take(const Operation& operation, std::size_t offsets = 0,
                               Drain drain = Drain::must_end) {
    __shared__ alignas(Turn) std::byte storage[sizeof(Turn)];
    Turn& turn = *reinterpret_cast<Turn*>(storage);
    if (threadIdx.x < kWarp) {
      turn.lock_and_read(operation, drain);
      if (lane() == 0) turn.plan_record(operation, offsets);
    } else if (threadIdx.x < 2 * kWarp) {
      turn.start_progress(operation);
    }
    __syncthreads();
#if __CUDA_ARCH__ >= 900
    // Not sooner, or the next kernel could occupy what the lock's holder needs.
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    return turn;
  }

  /// Each block ends its part of the turn with this.
  __device__ static void release(const Operation& operation) {
    __syncthreads();
    if (threadIdx.x == 0) add_releasing(operation.cache.state->lock, ~std::uint64_t{0});
  }

  /// The first half of a barrier that the grid may use once. Each warp calls it, and need not wait.
  __device__ void arrive() {
    __syncwarp();
    const BlockAtomic<std::uint32_t> warps(arrived_warps);
    const bool is_last =
        lane() == 0 && warps.fetch_add(1, cuda::memory_order_acq_rel) + 1 == kBlockWarps;
    if (!__any_sync(kAllLanes, is_last)) return;
    add_pending();
    if (lane() == 0) add_releasing(progress->arrived_blocks, 1U);
  }

  /// The second half. The first warp to come reads `known`, and one of its threads calls `react()`.
  template <class React>
  __device__ void await_arrivals(React react) {
    if (__any_sync(kAllLanes, lane() == 0 && atomicAdd(&waiting_warps, 1) == 0)) {
      read_arrivals(gridDim.x);
      if (lane() == 0) react();
    }
    __syncthreads();
  }

  /// For a whole block that has nothing left to do. It spares a fence.
  __device__ void arrive_and_release(const Operation& operation) {
    __syncthreads();
    if (threadIdx.x >= kWarp) return;
    add_pending();
    if (lane() != 0) return;
    fence();
    add_to(progress->arrived_blocks, 1U);
    add_to(operation.cache.state->lock, ~std::uint64_t{0});
  }

  /// For a whole warp: reads `known`, once so many blocks have arrived.
  __device__ void read_arrivals(std::uint32_t blocks) {
    if (lane() == 0) await(progress->arrived_blocks, blocks);
    __syncwarp();
    copy_by_warp<Findings>(known, *progress);
  }

  /// For a block that does not arrive, once all its threads have counted: adds that to `known`.
  __device__ void count_alone() {
    __syncwarp();
    if (threadIdx.x < sizeof pending / 4) {
      reinterpret_cast<std::uint32_t*>(&known.tally)[threadIdx.x] +=
          reinterpret_cast<std::uint32_t*>(&pending)[threadIdx.x];
    }
  }

  __device__ void sync_grid() const { Crew::whole_grid().sync(progress->arrivals); }

  /// A barrier for the blocks that still work, after which `known` holds all that was counted.
  __device__ void sync_and_read(Crew crew = Crew::whole_grid()) {
    __syncthreads();
    if (threadIdx.x < kWarp) {
      add_pending();
      if (lane() == 0 && crew.size != 1) crew.meet(progress->arrivals);
      __syncwarp();
      copy_by_warp<Findings>(known, *progress);
    }
    __syncthreads();
  }

  __device__ bool journals() const { return record_words != 0; }

  __device__ std::uint64_t& record_word(std::uint64_t index) const {
    const std::uint64_t at = record_start + index;
    return books.journal.words[at >= books.journal.capacity ? at - books.journal.capacity : at];
  }

  /// Word `index` of the record after its header.
  __device__ std::uint64_t& record_body(std::uint64_t index) const {
    return record_word(steps::kJournalHeaderWords + index);
  }

  __device__ void record_id(const Operation& operation, std::uint32_t position, RowId id) const {
    if (journals()) record_body(operation.table_end_count + position) = id;
  }

 private:
  /// Every block asks in its context's name, which spares a broadcast from the one that wins.
  /// Returns whether that context was also the last to hold the lock.
  __device__ static bool lock(const Operation& operation) {
    constexpr std::uint64_t kAgain = 1 << 11;  // Below it are the holders, and above it the name.
    const std::uint64_t name =
        reinterpret_cast<std::uint64_t>(operation.context) / alignof(ContextState) * 2 * kAgain;
    const DeviceAtomic<std::uint64_t> word(operation.cache.state->lock);
    for (std::uint64_t seen = name + kAgain;;) {
      const std::uint64_t again = (seen ^ name) < 2 * kAgain ? kAgain : 0;
      if (word.compare_exchange_strong(seen, name + again + gridDim.x, kAcquire)) return again != 0;
      const std::uint64_t holders = seen % kAgain;
      seen -= holders;
      if (holders == 0) continue;
      if ((seen ^ name) < 2 * kAgain) return seen != name;
      __nanosleep(200);
    }
  }

  /// For a whole warp. It reads while it asks, and again only if another context has had a turn.
  __device__ void lock_and_read(const Operation& operation, Drain drain) {
    TableState& state = *operation.cache.state;
    const std::uint32_t draining = load_relaxed(state.draining_blocks);
    bool is_current = true;
    copy_by_warp(books, state.books, [&] {
      if (lane() != 0) return;
      beside_drain = false;
      is_current = lock(operation) && draining == 0;
    });
    if (!__all_sync(kAllLanes, is_current)) {
      copy_by_warp(books, state.books, [&] {
        if (lane() != 0) return;
        if (drain == Drain::must_end) await_drain(operation.cache);
        beside_drain = drain == Drain::may_continue && is_draining(operation.cache);
      });
    }
    if (lane() == 0 && operation.route.has_threads()) mail = state.mail;
  }

  /// For a whole warp.
  __device__ void start_progress(const Operation& operation) {
    Progress* both = operation.context->progress;
    const std::uint64_t current = operation.context->current;
    if (lane() == 0) {
      pending = {};
      progress = both + current;
      arrived_warps = waiting_warps = 0;
    }
    reinterpret_cast<std::uint32_t*>(&known)[lane()] = 0;
    if (blockIdx.x != 0) return;
    for (std::uint32_t word = lane(); word < sizeof(Progress) / sizeof(uint4); word += kWarp)
      reinterpret_cast<uint4*>(both + (1 - current))[word] = {};
  }

  /// For a whole warp.
  __device__ void add_pending() {
    __syncwarp();
    if (lane() < sizeof pending / 4) {
      std::uint32_t& count = reinterpret_cast<std::uint32_t*>(&pending)[lane()];
      if (count != 0) add_to(reinterpret_cast<std::uint32_t*>(&progress->tally)[lane()], count);
      count = 0;
    }
    __syncwarp();
  }

  __device__ void plan_record(const Operation& operation, std::size_t offsets) {
    const JournalRing& ring = books.journal;
    const std::uint64_t words =
        steps::journal_record_words(operation.table_end_count, operation.key_count, offsets);
    const bool fits = ring.head - ring.tail + words <= ring.capacity;
    record_words = fits && is_journaled(operation.kind) ? words : 0;
    if (!fits) return;
    record_start = ring.head % ring.capacity;
    started = nanoseconds();
  }
};

}  // namespace hotrow::gpu
