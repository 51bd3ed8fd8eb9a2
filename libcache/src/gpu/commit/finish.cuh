#pragma once

#include <cstdint>

#include "gpu/commit/commit.cuh"
#include "gpu/device/keys.cuh"

// What an operation leaves behind: counters, a journal record, a fault, and the cache's new state.
namespace hotrow::gpu {

/// Keeps `fault` unless the host has yet to collect an earlier one.
__device__ inline void report(const Operation& operation, const Fault& fault) {
  if (operation.fault == nullptr) return;
  const SystemAtomic<Fault::Kind> kind(operation.fault->kind);
  if (kind.load(kAcquire) != Fault::Kind::none) return;
  operation.fault->position = fault.position;
  operation.fault->value = fault.value;
  operation.fault->operation = operation.kind;
  operation.fault->table = fault.table;
  kind.store(fault.kind, kRelease);
}

__device__ inline void report_out_of_range(const Operation& operation, const Commit& commit) {
  if (commit.totals.first_out_of_range == 0 || !operation.reports_out_of_range) return;
  const std::uint32_t position = ~commit.totals.first_out_of_range;
  report(operation, {Fault::Kind::key_out_of_range, operation.first_position + position,
                     operation.keys[position], operation.kind, table_at(operation, position)});
}

__device__ inline void add_counters(const Operation& operation, Commit& commit) {
  const steps::Tally& tally = commit.totals.tally;
  const Counters counted = steps::counters_of(
      tally, operation.kind, operation.cache.key_space.backed(), operation.cache.count_misses);
  commit.cache.counters += counted;
  if (operation.counters == nullptr) return;
  for_each_counter([&](const char*, auto counter) {
    if (counted.*counter != 0) add_to(operation.counters->*counter, counted.*counter);
  });
}

__device__ inline void write_record(const Operation& operation, Commit& commit,
                                    steps::JournalHeader& header) {
  JournalRing& ring = commit.cache.journal;
  if (ring.words == nullptr || !is_journaled(operation.kind)) return;
  header.sequence = ring.next_sequence++;
  if (!commit.journals()) return;
  header.nanoseconds = nanoseconds() - commit.started;
  header.kind = operation.kind;
  header.table_ends = operation.table_end_count;
  header.ids = operation.key_count;
  std::uint64_t words[steps::kJournalHeaderWords];
  memcpy(words, &header, sizeof header);
  for (std::uint32_t i = 0; i < steps::kJournalHeaderWords; ++i) commit.record_word(i) = words[i];
  for (std::uint32_t i = 0; i < header.table_ends; ++i)
    commit.record_body(i) = operation.table_ends[i];
  ring.head += commit.record_words;
}

/// Tells the host how often lookups miss, from which it decides whether to fetch for the next.
__device__ inline void report_miss_rate(const Operation& operation, Commit& commit,
                                        std::uint32_t keys_per_miss) {
  std::uint64_t& told = commit.cache.keys_per_miss;
  // A write across the link delays the kernel's end, so small changes go unreported.
  if (4 * told < 5 * keys_per_miss && 4 * keys_per_miss < 5 * told) return;
  told = keys_per_miss;
  tell_host(operation.cache.feedback->keys_per_miss, keys_per_miss);
}

/// For the block with an operation's last piece under the lock, once `commit.totals` holds all that
/// was counted. `conclude(header)` runs in one thread, to bring the cache's state and the journal
/// header up to date. The lock is released when `earlier_pieces` have finished.
template <class Conclude>
__device__ void finish_commit(const Operation& operation, Commit& commit,
                              std::uint32_t earlier_pieces, Conclude conclude) {
  TableState& state = *operation.cache.state;
  if (threadIdx.x == 0) {
    const steps::Tally& tally = commit.totals.tally;
    steps::JournalHeader header{};
    conclude(header);
    commit.cache.resident_rows += std::int64_t{tally.admitted} - tally.evicted - tally.erased;
    report_out_of_range(operation, commit);
    write_record(operation, commit, header);
  }
  // A peek counts nothing, and is reading the counters.
  if (threadIdx.x == kWarp && operation.kind != OperationKind::peek)
    add_counters(operation, commit);
  if (threadIdx.x == 2 * kWarp) {
    await(operation.cache.feedback, Wait::earlier_stage, operation.progress->finished_pieces,
          earlier_pieces);
  }
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  copy_by_warp(state.cache, commit.cache);
  if (lane() == 0) CacheLock(operation).release();
}

/// In `conclude`, for an operation after which fetched rows may be out of date. Unless its rows are
/// still to go to the tables, it has landed.
__device__ inline void conclude_write(const Operation& operation, Commit& commit, bool has_landed) {
  ++commit.cache.writes;
  if (!has_landed) return;
  DeviceAtomic<std::uint64_t>(operation.cache.state->landed_writes)
      .store(commit.cache.writes, kRelaxed);
}

}  // namespace hotrow::gpu
