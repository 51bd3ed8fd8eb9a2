#pragma once

#include <cstdint>

#include "gpu/commit/lock.cuh"
#include "steps/journal.hpp"

namespace hotrow::gpu {

/// What an operation asks of an earlier update whose rows are still on their way to the tables.
enum class EarlierWrite : std::uint8_t { must_land, may_continue };

/// One block's view of the operation that it works on, in shared memory.
struct Commit {
  /// Once the block has the lock. The block that finishes the operation writes its copy back.
  CacheState cache;
  /// As of the last barrier.
  BatchTotals totals;
  /// This block's counts that it has yet to add to those.
  steps::Tally pending;
  std::uint64_t landed_writes;
  std::uint64_t started;
  /// Where the journal record starts in the ring, and its words; 0 words if there is none.
  std::uint64_t record_start;
  std::uint64_t record_words;
  /// Whether the heuristic's gate has been shown this lookup. Volatile, or the compiler has every
  /// thread read it while one writes.
  volatile bool has_observed;

  __device__ static Commit& of_this_block() {
    __shared__ alignas(Commit) std::byte storage[sizeof(Commit)];
    return *reinterpret_cast<Commit*>(storage);
  }

  /// For a whole warp. It reads while it asks, and again only if that was too early.
  __device__ void lock(const Operation& operation, std::size_t offsets, EarlierWrite earlier) {
    TableState& state = *operation.cache.state;
    const DeviceAtomic<std::uint64_t> landed(state.landed_writes);
    const std::uint64_t landed_before = landed.load(kRelaxed);
    bool again = true;
    copy_by_warp(cache, state.cache, [&] {
      if (lane() == 0) again = CacheLock(operation).acquire();
    });
    const bool is_current = __all_sync(kAllLanes, again && landed_before == cache.writes);
    if (!is_current) copy_by_warp(cache, state.cache, [] { __syncwarp(); });
    if (lane() != 0) return;
    if (!is_current && earlier == EarlierWrite::must_land) await_landing(operation);
    landed_writes =
        is_current || earlier == EarlierWrite::must_land ? cache.writes : landed.load(kAcquire);
    pending = {};
    has_observed = false;
    plan_record(operation, offsets);
  }

  __device__ void await_landing(const Operation& operation) const {
    await(operation.cache.feedback, Wait::earlier_write, operation.cache.state->landed_writes,
          cache.writes);
  }

  /// Whether a write after number `write` may have changed the row of `id`.
  __device__ bool is_written_after(const Operation& operation, RowId id,
                                   std::uint64_t write) const {
    if (cache.writes <= write) return false;
    const auto is_recent = [&](int which) {
      return static_cast<std::uint32_t>(cache.writes) - stamp_of(operation, id, which) <
             cache.writes - write;
    };
    return cache.last_write_of_all > write || (is_recent(0) && is_recent(1));
  }

  /// For each id of a write.
  __device__ void stamp(const Operation& operation, RowId id) const {
    if (operation.cache.write_stamps == nullptr) return;
    stamp_of(operation, id, 0) = stamp_of(operation, id, 1) =
        static_cast<std::uint32_t>(cache.writes + 1);
  }

  /// For a whole warp, once all the block's threads have counted: adds that to `tally`.
  __device__ void add_pending(steps::Tally& tally) {
    if (lane() < sizeof pending / 4) {
      std::uint32_t& count = reinterpret_cast<std::uint32_t*>(&pending)[lane()];
      if (count != 0) atomicAdd(reinterpret_cast<std::uint32_t*>(&tally) + lane(), count);
      count = 0;
    }
    __syncwarp();
  }

  __device__ bool journals() const { return record_words != 0; }

  __device__ std::uint64_t& record_word(std::uint64_t index) const {
    const std::uint64_t at = record_start + index;
    return cache.journal.words[at >= cache.journal.capacity ? at - cache.journal.capacity : at];
  }

  /// Word `index` of the record after its header.
  __device__ std::uint64_t& record_body(std::uint64_t index) const {
    return record_word(steps::kJournalHeaderWords + index);
  }

  __device__ void record_id(const Operation& operation, std::uint32_t position, RowId id) const {
    if (journals()) record_body(operation.table_end_count + position) = id;
  }

 private:
  __device__ static std::uint32_t& stamp_of(const Operation& operation, RowId id, int which) {
    return operation.cache.write_stamps[(mix64(id) >> 32 * which) % kWriteStamps];
  }

  __device__ void plan_record(const Operation& operation, std::size_t offsets) {
    const JournalRing& ring = cache.journal;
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
