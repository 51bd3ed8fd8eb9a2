#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/spec/operations.hpp"

// The pinned memory through which a kernel hands rows to host threads. Work comes in numbered
// rounds of chunks. The kernel announces a round and posts its ids; a thread that has moved a
// chunk's rows marks it done. Every id and mark carries its round, so none is ever reset, and an id
// needs no fence or flag behind it.
namespace hotrow::gpu {

enum class Job : std::uint8_t { read, write, add };

/// Fits one word, so that it is seen whole.
struct Announcement {
  std::uint64_t round = 0;
  Job job = Job::read;
  /// 0 when no round is open.
  std::uint32_t rows = 0;

  static constexpr int kRowBits = 22;
  /// The rows of a round whose ids are still being found.
  static constexpr std::uint32_t kUncounted = (1U << kRowBits) - 1;

  HOTROW_HOST_DEVICE std::uint64_t word() const {
    return (round << 2 | static_cast<std::uint64_t>(job)) << kRowBits | rows;
  }
  static Announcement from(std::uint64_t word) {
    return {word >> (kRowBits + 2), static_cast<Job>(word >> kRowBits & 3),
            static_cast<std::uint32_t>(word % (1U << kRowBits))};
  }
};

/// An id under the low bits of its round. Those repeat, so each operation also rewrites one more
/// place, in turn, and no id lives to see its round's bits again.
struct PostedId {
  static constexpr int kIdBits = 44;
  static constexpr std::size_t kMostRoundRows = 1 << 18;

  std::uint64_t word;

  HOTROW_HOST_DEVICE static PostedId of(std::uint64_t round, RowId id) {
    return {round << kIdBits | id};
  }
  RowId id() const { return word % (RowId{1} << kIdBits); }
  bool is_of(std::uint64_t round) const { return word - id() == round << kIdBits; }
};

/// A word with a cache line to itself.
struct alignas(64) Mark {
  std::uint64_t word;
};

/// What a `sent` or `done` mark says: in this round, the chunk's rows are in that box.
struct Parcel {
  std::uint64_t round = 0;
  std::uint32_t box = 0;

  HOTROW_HOST_DEVICE std::uint64_t word() const { return round * PostedId::kMostRoundRows + box; }
  HOTROW_HOST_DEVICE static Parcel from(std::uint64_t word) {
    return {word / PostedId::kMostRoundRows,
            static_cast<std::uint32_t>(word % PostedId::kMostRoundRows)};
  }
};

inline constexpr std::uint32_t kOutboxes = 64;

struct MailboxHeader {
  Mark announcement;
  /// How many of the operations that may use threads have finished.
  Mark finished;
  /// 1 if the last sizeable lookup fetched too few rows for threads to help.
  Mark few_fetches;
  /// A `Turnout`.
  Mark turnout;
};

struct MailboxRef {
  MailboxHeader* header = nullptr;
  Mark* sent = nullptr;
  Mark* done = nullptr;
  PostedId* ids = nullptr;
  /// A box for each chunk of a round, on its way to the GPU. Its thread chooses which.
  std::byte* inbox = nullptr;
  /// One chunk each, on its way to the tables. They are apart from the inbox, into which a thread
  /// that the GPU has stopped waiting for may still write.
  std::byte* outboxes = nullptr;
  std::size_t outbox_bytes = 0;
  std::uint32_t chunk_rows = 0;
  std::uint32_t round_chunks = 0;

  PostedId* ids_of(std::uint32_t chunk) const { return ids + std::size_t{chunk} * chunk_rows; }
  HOTROW_HOST_DEVICE std::uint32_t round_rows() const { return chunk_rows * round_chunks; }
  HOTROW_HOST_DEVICE std::uint32_t rows_in_chunk(std::uint32_t chunk, std::uint32_t rows) const {
    return rows - chunk * chunk_rows < chunk_rows ? rows - chunk * chunk_rows : chunk_rows;
  }
};

}  // namespace hotrow::gpu
