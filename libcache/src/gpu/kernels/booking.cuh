#pragma once

#include <cstdint>

#include "gpu/kernels/mailbox.cuh"
#include "gpu/kernels/turn.cuh"

// What an operation leaves behind: counters, a journal record, a fault, and word for the host.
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

__device__ inline void report_out_of_range(const Operation& operation, const Turn& turn) {
  if (turn.known.first_out_of_range == 0 || !operation.reports_out_of_range) return;
  const std::uint32_t position = ~turn.known.first_out_of_range;
  const std::uint32_t table = steps::partition_point(
      operation.table_end_count,
      [&](std::uint32_t index) { return position < operation.table_ends[index]; });
  report(operation, {Fault::Kind::key_out_of_range, operation.first_position + position,
                     operation.keys[position], operation.kind, table});
}

__device__ inline void report_fetches(const Route& route, Turn& turn) {
  const std::uint64_t few_fetches = turn.known.listed_front < route.few_fetches ? 1 : 0;
  if (route.few_fetches != 0 && few_fetches != turn.books.few_fetches)
    tell_host(route.mailbox.header->few_fetches.word, turn.books.few_fetches = few_fetches);
}

__device__ inline void count(const Operation& operation, Turn& turn) {
  const CacheRef& cache = operation.cache;
  ContextState& context = *operation.context;
  const Counters counted = steps::counters_of(turn.known.tally, operation.kind,
                                              cache.key_space.backed(), cache.count_misses);
  turn.books.counters += counted;
  for_each_counter([&](const char*, auto counter) {
    if (counted.*counter != 0) add_to(context.counters.*counter, counted.*counter);
  });
  context.current = turn.progress == context.progress ? 1 : 0;
}

__device__ inline void write_record(const Operation& operation, Turn& turn,
                                    steps::JournalHeader& header) {
  JournalRing& ring = turn.books.journal;
  if (ring.words == nullptr || !is_journaled(operation.kind)) return;
  header.sequence = ring.next_sequence++;
  if (!turn.journals()) return;
  header.nanoseconds = nanoseconds() - turn.started;
  header.kind = operation.kind;
  header.table_ends = operation.table_end_count;
  header.ids = operation.key_count;
  std::uint64_t words[steps::kJournalHeaderWords];
  memcpy(words, &header, sizeof header);
  for (std::uint32_t i = 0; i < steps::kJournalHeaderWords; ++i) turn.record_word(i) = words[i];
  for (std::uint32_t i = 0; i < header.table_ends; ++i)
    turn.record_body(i) = operation.table_ends[i];
  ring.head += turn.record_words;
}

/// In one thread, after the last row has crossed.
__device__ inline void close_mailbox(const Operation& operation, const Turn& turn,
                                     const Findings& findings) {
  if (!operation.route.has_threads()) return;
  const MailboxRef& mailbox = operation.route.mailbox;
  const Turnout before = turn.mail.turnout;
  const Turnout turnout = findings.mailbox_rounds != 0
                              ? before.after(findings.rows_moved_by_threads, findings.listed_front)
                              : before;
  if (turnout.poor != before.poor) tell_host(mailbox.header->turnout.word, turnout.poor);
  const MailBooks closed{turn.mail.rounds + findings.mailbox_rounds, turn.mail.operations + 1,
                         turn.mail.rows_moved_by_threads + findings.rows_moved_by_threads, turnout};
  const auto place = static_cast<std::uint32_t>(closed.operations % PostedId::kMostRoundRows);
  if (place < mailbox.round_rows()) post_id(mailbox, closed.rounds, place, 0);
  announce(mailbox, {closed.rounds});
  tell_host(mailbox.header->finished.word, closed.operations);
  operation.cache.state->mail = closed;
}

/// Block 0 books the operation, once `turn.known` holds all that was counted, and closes the
/// mailbox unless `rows_will_cross`. `conclude(header)` runs in one thread, to bring the learner
/// and the journal header up to date.
template <class Conclude>
__device__ void book(const Operation& operation, Turn& turn, Conclude conclude,
                     bool rows_will_cross = false) {
  if (blockIdx.x != 0) return;
  __syncthreads();
  if (threadIdx.x == 0) {
    const steps::Tally& tally = turn.known.tally;
    steps::JournalHeader header{};
    conclude(header);
    turn.books.resident_rows += std::int64_t{tally.admitted} - tally.evicted - tally.erased;
    report_out_of_range(operation, turn);
    write_record(operation, turn, header);
  }
  if (threadIdx.x == kWarp) count(operation, turn);
  if (threadIdx.x == 2 * kWarp) report_fetches(operation.route, turn);
  if (threadIdx.x == 3 * kWarp && !rows_will_cross) close_mailbox(operation, turn, turn.known);
  __syncthreads();
  if (threadIdx.x < kWarp) copy_by_warp(operation.cache.state->books, turn.books);
}

}  // namespace hotrow::gpu
