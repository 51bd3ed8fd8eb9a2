#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/spec/operations.hpp"

// The pinned memory through which a kernel and host threads pass rows.
//
// The GPU lists an operation's ids and then announces them in rounds, of as many chunks as the
// inbox has boxes. A thread that has moved a chunk's rows marks it done. Rounds are numbered for
// the life of the mailbox and every mark carries its round, so nothing is ever reset.
namespace hotrow::backing {

/// What happens to the tables' rows.
enum class Job : std::uint32_t { read, write, add };

inline constexpr std::uint32_t kMostChunkRows = 512;
inline constexpr std::uint32_t kMostRoundChunks = 4096;

/// Fits one word, so that it is seen whole.
struct Announcement {
  static constexpr int kRowBits = 22;

  std::uint64_t round = 0;
  /// 0 once the round has ended.
  std::uint32_t rows = 0;

  HOTROW_HOST_DEVICE std::uint64_t word() const { return round << kRowBits | rows; }
  static Announcement from(std::uint64_t word) {
    return {word >> kRowBits, static_cast<std::uint32_t>(word % (1U << kRowBits))};
  }
};

/// What a mark says: in this round, so many rows of the chunk are in that box.
struct Delivery {
  std::uint64_t round = 0;
  std::uint32_t box = 0;
  std::uint32_t rows = 0;

  HOTROW_HOST_DEVICE std::uint64_t word() const {
    return (round * kMostRoundChunks + box) * kMostChunkRows + (rows - 1);
  }
  HOTROW_HOST_DEVICE static Delivery from(std::uint64_t word) {
    return {word / kMostChunkRows / kMostRoundChunks,
            static_cast<std::uint32_t>(word / kMostChunkRows % kMostRoundChunks),
            static_cast<std::uint32_t>(word % kMostChunkRows + 1)};
  }
};

/// A `Delivery` with a cache line to itself.
struct alignas(64) Mark {
  std::uint64_t word;
};

struct alignas(64) MailboxHeader {
  std::uint64_t announcement;
  /// Written before the announcement: the round's job, and its first place in `ids`.
  Job job;
  std::uint32_t first;
};

struct MailboxRef {
  MailboxHeader* header = nullptr;
  /// For each chunk of a round: the GPU has filled an outbox, and a thread has finished.
  Mark* sent = nullptr;
  Mark* done = nullptr;
  /// Always valid ids, since a late thread may read any of them.
  RowId* ids = nullptr;
  std::uint32_t id_count = 0;
  /// A box for each chunk of a round, on its way to the GPU. Its thread chooses which.
  std::byte* inbox = nullptr;
  /// Boxes on their way to the tables. They are apart from the inbox, into which a thread that the
  /// GPU has stopped waiting for may still write.
  std::byte* outboxes = nullptr;
  std::uint32_t outbox_count = 0;
  std::size_t outbox_bytes = 0;
  std::uint32_t chunk_rows = 0;
  std::uint32_t round_chunks = 0;

  HOTROW_HOST_DEVICE std::uint32_t round_rows() const { return chunk_rows * round_chunks; }
};

}  // namespace hotrow::backing
