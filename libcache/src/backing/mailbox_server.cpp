#include "backing/mailbox_server.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hotrow::backing {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kClaimsPerRound = 2 * kMostRoundChunks;
constexpr std::size_t kCacheLine = 64;
/// A core's misses in flight are what bounds its rate.
constexpr std::size_t kPrefetchBytes = 3072;

void prefetch_for_writing(const void* line) {
#ifdef __x86_64__
  asm volatile("prefetchw (%0)"
               :
               : "r"(line));  // The builtin needs a flag that no -march level has.
#else
  __builtin_prefetch(line, 1);
#endif
}

/// The GPU or another core last had the lines that follow `to`; asking early hides their return.
/// A clone is chosen before ThreadSanitizer has started, which would crash.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx512f", "default")]]
#endif
void append_row(std::byte* to, const std::byte* from, std::size_t bytes) {
  using Line [[gnu::vector_size(kCacheLine), gnu::aligned(1), gnu::may_alias]] = char;
  constexpr std::size_t kAhead = 1024;
  std::size_t at = 0;
  for (; at + kCacheLine <= bytes; at += kCacheLine) {
    prefetch_for_writing(to + at + kAhead);
    *reinterpret_cast<Line*>(to + at) = *reinterpret_cast<const Line*>(from + at);
  }
  if (at == bytes) return;
  prefetch_for_writing(to + at + kAhead);
  std::memcpy(to + at, from + at, bytes - at);
}

/// Reads a word that the GPU may be writing.
template <class T>
T read(const T& word) {
  return std::atomic_ref(const_cast<T&>(word)).load(std::memory_order_acquire);
}

}  // namespace

MailboxServer::MailboxServer(const EngineSetup& setup, const MailboxRef& mailbox, ThreadPool& pool,
                             ThreadBudget& budget)
    : mailbox_(mailbox),
      pool_(pool),
      budget_(budget),
      tables_(steps::table_refs(setup.backing)),
      key_space_(steps::key_space(tables_, setup.config.invalid_key, setup.padding_id())),
      format_(steps::row_format(setup.config.value_dtype, setup.config.row_size_in_bytes)),
      row_bytes_(setup.config.row_size_in_bytes),
      box_rounds_(mailbox.round_chunks),
      searches_(kMaxHostThreads) {
  pool_.add(*this);
}

MailboxServer::~MailboxServer() { pool_.remove(*this); }

int MailboxServer::serve(int thread) {
  const Announcement now = Announcement::from(read(mailbox_.header->announcement));
  if (thread == 0) time_round(now);
  if (now.rows == 0) return 0;
  // A write that is under way needs a thread, whatever has become of the budget.
  const int working = std::max(budget_.working(), 1);
  if (thread >= working) return 0;
  const Job job = read(mailbox_.header->job);
  const std::optional<Chunk> chunk = claim(now, job);
  if (!chunk) return 0;
  if (job == Job::read) {
    read_rows(*chunk, thread);
  } else {
    write_rows(*chunk, job);
  }
  return working;
}

std::uint64_t MailboxServer::last_claim(const Announcement& open) const {
  return open.round * kClaimsPerRound + (open.rows - 1) / mailbox_.chunk_rows;
}

// A late thread may pair one round with a later one's job and place. It then finds nothing sent, or
// reads valid rows that nobody waits for.
std::optional<MailboxServer::Chunk> MailboxServer::claim(const Announcement& open, Job job) {
  const std::uint64_t first_claim = open.round * kClaimsPerRound;
  for (std::uint64_t seen = claims_.load(std::memory_order_relaxed);;) {
    const std::uint64_t next = std::max(seen, first_claim);
    if (next > last_claim(open)) return std::nullopt;
    const auto index = static_cast<std::uint32_t>(next - first_claim);
    std::uint32_t rows = std::min(open.rows - index * mailbox_.chunk_rows, mailbox_.chunk_rows);
    if (job != Job::read) {
      const Delivery sent = Delivery::from(read(mailbox_.sent[index].word));
      if (sent.round != open.round) return std::nullopt;
      rows = sent.rows;
    }
    const std::uint32_t first = read(mailbox_.header->first) + index * mailbox_.chunk_rows;
    if (first + rows > mailbox_.id_count) return std::nullopt;
    if (claims_.compare_exchange_weak(seen, next + 1, std::memory_order_relaxed))
      return Chunk{open.round, index, rows, mailbox_.ids + first};
  }
}

void MailboxServer::time_round(const Announcement& now) {
  // In a shorter round every thread shortens the wait, however early they finish.
  constexpr std::uint32_t kLeastChunks = 256;
  constexpr auto kLastChunk = 12us;  // From being claimed to having crossed the link.
  if (now.word() == times_.round.word()) {
    if (now.rows != 0 && !times_.all_claimed &&
        claims_.load(std::memory_order_relaxed) > last_claim(now))
      times_.all_claimed = Clock::now();
    return;
  }
  const Clock::time_point time = Clock::now();
  const RoundTimes ended = std::exchange(times_, {now, time});
  if (ended.round.rows < kLeastChunks * mailbox_.chunk_rows) return;
  const std::chrono::duration<double> busy =
      ended.all_claimed.value_or(time) + kLastChunk - ended.opened;
  budget_.observe_round(busy / (time - ended.opened));
}

/// Calls `move(index, table row)` for a chunk's rows.
template <class Move>
void MailboxServer::for_each_row(const Chunk& chunk, Move move) const {
  for (std::uint32_t row = 0; row < chunk.rows; row += kCacheLine / sizeof(RowId))
    __builtin_prefetch(chunk.ids + row);
  __builtin_prefetch(mailbox_.done + chunk.index);
  const auto row_at = [&](std::uint32_t index) {
    return key_space_.table_row(read(chunk.ids[index]));
  };
  const std::size_t prefetched = std::min(row_bytes_, kPrefetchBytes);
  const auto ahead = static_cast<std::uint32_t>(kPrefetchBytes / std::max(prefetched, kCacheLine));
  for (std::uint32_t index = 0; index < chunk.rows + ahead; ++index) {
    if (index < chunk.rows) {
      const std::byte* row = row_at(index);
      const bool whole_lines = reinterpret_cast<std::uintptr_t>(row) % kCacheLine == 0;
      for (std::size_t at = 0; at < prefetched; at += kCacheLine) __builtin_prefetch(row + at);
      if (!whole_lines) __builtin_prefetch(row + prefetched - 1);
    }
    if (index >= ahead) move(index - ahead, row_at(index - ahead));
  }
}

// Each round a thread starts at the same box, since it writes faster to lines that its core owns.
// The GPU may have given up on a chunk and gone on to later rounds. A thread that is still filling
// a box then keeps others out of it, and one that comes late gets no box of a later round.
std::optional<std::uint32_t> MailboxServer::take_box(std::uint64_t round, int thread) {
  constexpr std::uint64_t kFilling = ~std::uint64_t{0};
  const std::uint32_t boxes = mailbox_.round_chunks;
  const std::uint32_t home = boxes * thread / std::max(budget_.most(), 1);
  BoxSearch& search = searches_[thread];
  if (search.round != round) search = {round};
  while (search.tried < boxes) {
    const std::uint32_t box = (home + search.tried++) % boxes;
    std::uint64_t served = box_rounds_[box].load(std::memory_order_relaxed);
    if (served < round && box_rounds_[box].compare_exchange_strong(served, kFilling)) return box;
  }
  return std::nullopt;
}

void MailboxServer::read_rows(const Chunk& chunk, int thread) {
  const std::optional<std::uint32_t> box = take_box(chunk.round, thread);
  if (!box) return;
  std::byte* rows = mailbox_.inbox + std::size_t{*box} * mailbox_.chunk_rows * row_bytes_;
  for_each_row(chunk, [&](std::uint32_t index, const std::byte* row) {
    append_row(rows + index * row_bytes_, row, row_bytes_);
  });
  mark_done(chunk, *box);
  box_rounds_[*box].store(chunk.round, std::memory_order_release);
}

[[gnu::flatten]] void MailboxServer::write_rows(const Chunk& chunk, Job job) const {
  const std::uint32_t box = Delivery::from(read(mailbox_.sent[chunk.index].word)).box;
  const std::byte* rows = mailbox_.outboxes + box * mailbox_.outbox_bytes;
  const steps::RowFormat format = format_;
  const std::size_t sent_bytes =
      job == Job::write ? row_bytes_ : bytes_in_row(Dtype::float32, format.elements);
  for_each_row(chunk, [&](std::uint32_t index, std::byte* row) {
    const std::byte* sent = rows + index * sent_bytes;
    if (job == Job::write) {
      std::memcpy(row, sent, row_bytes_);
    } else {
      steps::add_sums_to_row(format, row, sent);
    }
  });
  mark_done(chunk, box);
}

/// Marks only rise, so that a late thread cannot hide a later round's.
void MailboxServer::mark_done(const Chunk& chunk, std::uint32_t box) const {
  const std::uint64_t word = Delivery{chunk.round, box, chunk.rows}.word();
  const std::atomic_ref mark(mailbox_.done[chunk.index].word);
  std::uint64_t seen = mark.load(std::memory_order_relaxed);
  while (seen < word && !mark.compare_exchange_weak(seen, word)) {
  }
}

}  // namespace hotrow::backing
