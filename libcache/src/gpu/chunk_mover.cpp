#include "gpu/chunk_mover.hpp"

#include <algorithm>
#include <cstring>

namespace hotrow::gpu {
namespace {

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

}  // namespace

ChunkMover::ChunkMover(const EngineSetup& setup, const MailboxRef& mailbox)
    : mailbox_(mailbox),
      tables_(steps::table_refs(setup.backing)),
      key_space_(steps::key_space(tables_, setup.config.invalid_key, setup.padding_id())),
      format_(steps::row_format(setup.config.value_dtype, setup.config.row_size_in_bytes)),
      row_bytes_(setup.config.row_size_in_bytes),
      box_rounds_(mailbox.round_chunks) {}

void ChunkMover::prefetch(std::uint32_t chunk) const {
  for (std::uint32_t row = 0; row < mailbox_.chunk_rows; row += kCacheLine / sizeof(PostedId))
    __builtin_prefetch(mailbox_.ids_of(chunk) + row);
  __builtin_prefetch(mailbox_.done + chunk);
}

void ChunkMover::move(std::uint64_t round, Job job, std::uint32_t chunk, std::uint32_t rows,
                      BoxCursor& boxes) {
  if (job != Job::read) {
    const std::uint32_t outbox = Parcel::from(read(mailbox_.sent[chunk])).box;
    write_rows(job, chunk, rows, mailbox_.outboxes + outbox * mailbox_.outbox_bytes);
    mark_done({round, outbox}, chunk);
  } else if (const std::optional<std::uint32_t> box = take_box(round, boxes)) {
    read_rows({round, *box}, chunk, rows);
  }
}

/// Calls `move(index, table row)` for a chunk's rows. A late thread may see a later round's ids,
/// which are as valid; nothing reads what it makes of them.
template <class Move>
void ChunkMover::for_each_row(std::uint32_t chunk, std::uint32_t rows, Move move) const {
  PostedId* ids = mailbox_.ids_of(chunk);
  const auto row_at = [&](std::uint32_t index) {
    return key_space_.table_row(read(ids[index]).id());
  };
  const std::size_t prefetched = std::min(row_bytes_, kPrefetchBytes);
  const auto ahead = static_cast<std::uint32_t>(kPrefetchBytes / std::max(prefetched, kCacheLine));
  for (std::uint32_t index = 0; index < rows + ahead; ++index) {
    if (index < rows) {
      const std::byte* row = row_at(index);
      const bool whole_lines = reinterpret_cast<std::uintptr_t>(row) % kCacheLine == 0;
      for (std::size_t at = 0; at < prefetched; at += kCacheLine) __builtin_prefetch(row + at);
      if (!whole_lines) __builtin_prefetch(row + prefetched - 1);
    }
    if (index >= ahead) move(index - ahead, row_at(index - ahead));
  }
}

// The GPU may have given up on a chunk and gone on to later rounds. A thread that is still filling
// a box then keeps others out of it, and one that comes late gets no box of a later round.
std::optional<std::uint32_t> ChunkMover::take_box(std::uint64_t round, BoxCursor& boxes) {
  constexpr std::uint64_t kFilling = ~std::uint64_t{0};
  if (boxes.round != round) boxes = {boxes.home, round, 0};
  while (boxes.passed < mailbox_.round_chunks) {
    const std::uint32_t box = (boxes.home + boxes.passed++) % mailbox_.round_chunks;
    std::uint64_t served = box_rounds_[box].load(std::memory_order_relaxed);
    if (served < round && box_rounds_[box].compare_exchange_strong(served, kFilling)) return box;
  }
  return std::nullopt;
}

void ChunkMover::read_rows(Parcel parcel, std::uint32_t chunk, std::uint32_t rows) {
  std::byte* box = mailbox_.inbox + std::size_t{parcel.box} * mailbox_.chunk_rows * row_bytes_;
  for_each_row(chunk, rows, [&](std::uint32_t index, const std::byte* row) {
    append_row(box + index * row_bytes_, row, row_bytes_);
  });
  mark_done(parcel, chunk);
  box_rounds_[parcel.box].store(parcel.round, std::memory_order_release);
}

[[gnu::flatten]] void ChunkMover::write_rows(Job job, std::uint32_t chunk, std::uint32_t rows,
                                             const std::byte* outbox) const {
  const steps::RowFormat format = format_;
  for_each_row(chunk, rows, [&](std::uint32_t index, std::byte* row) {
    if (job == Job::write) {
      std::memcpy(row, outbox + index * row_bytes_, row_bytes_);
    } else {
      steps::add_sums_to_row(format, row,
                             outbox + index * bytes_in_row(Dtype::float32, format.elements));
    }
  });
}

/// Marks only rise, so that a late thread cannot hide a later round's.
void ChunkMover::mark_done(Parcel parcel, std::uint32_t chunk) const {
  const std::atomic_ref mark(mailbox_.done[chunk].word);
  std::uint64_t seen = mark.load(std::memory_order_relaxed);
  while (seen < parcel.word() && !mark.compare_exchange_weak(seen, parcel.word())) {
  }
}

}  // namespace hotrow::gpu
