#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/mailbox.hpp"
#include "hotrow/spec/engine.hpp"
#include "steps/decode.hpp"
#include "steps/keys.hpp"

namespace hotrow::gpu {

inline std::uint64_t read(Mark& mark) {
  return std::atomic_ref(mark.word).load(std::memory_order_acquire);
}

inline PostedId read(PostedId& posted) {
  return {std::atomic_ref(posted.word).load(std::memory_order_acquire)};
}

/// Where a thread looks for a box of the inbox. It starts each round at its `home`, since it writes
/// faster to the lines that its core still owns.
struct BoxCursor {
  std::uint32_t home = 0;
  std::uint64_t round = 0;
  std::uint32_t passed = 0;
};

/// Moves a chunk's rows between the mailbox and the backing tables, on any host thread.
class ChunkMover {
 public:
  ChunkMover(const EngineSetup& setup, const MailboxRef& mailbox);

  /// Asks for the lines on which `move` would otherwise miss in turn.
  void prefetch(std::uint32_t chunk) const;
  /// For a chunk that is all there. It is then marked done.
  void move(std::uint64_t round, Job job, std::uint32_t chunk, std::uint32_t rows,
            BoxCursor& boxes);

 private:
  std::optional<std::uint32_t> take_box(std::uint64_t round, BoxCursor& boxes);
  void read_rows(Parcel parcel, std::uint32_t chunk, std::uint32_t rows);
  void write_rows(Job job, std::uint32_t chunk, std::uint32_t rows, const std::byte* outbox) const;
  template <class Move>
  void for_each_row(std::uint32_t chunk, std::uint32_t rows, Move move) const;
  void mark_done(Parcel parcel, std::uint32_t chunk) const;

  MailboxRef mailbox_;
  std::vector<steps::TableRef> tables_;
  steps::KeySpace key_space_;
  steps::RowFormat format_;
  std::size_t row_bytes_;

  /// For each box of the inbox: the last round that it served, or all ones while it is filled.
  std::vector<std::atomic<std::uint64_t>> box_rounds_;
};

}  // namespace hotrow::gpu
