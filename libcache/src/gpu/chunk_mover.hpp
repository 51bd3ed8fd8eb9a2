#pragma once

#include <atomic>
#include <cstdint>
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

/// Moves a chunk's rows between the mailbox and the backing tables, on any host thread.
class ChunkMover {
 public:
  ChunkMover(const EngineSetup& setup, const MailboxRef& mailbox);

  /// Asks for the lines on which `move` would otherwise miss in turn.
  void prefetch(std::uint32_t chunk) const;
  /// For a chunk that is all there. It is then marked done.
  void move(std::uint64_t round, Job job, std::uint32_t chunk, std::uint32_t rows);

 private:
  void read_rows(std::uint64_t round, std::uint32_t chunk, std::uint32_t rows);
  void write_rows(Job job, std::uint32_t chunk, std::uint32_t rows, const std::byte* outbox) const;
  template <class Move>
  void for_each_row(std::uint32_t chunk, std::uint32_t rows, Move move) const;
  void mark_done(std::uint64_t round, std::uint32_t chunk) const;

  MailboxRef mailbox_;
  std::vector<steps::TableRef> tables_;
  steps::KeySpace key_space_;
  steps::RowFormat format_;
  std::size_t row_bytes_;

  struct alignas(64) Flag {
    std::atomic<bool> set = false;
  };
  /// Held while a thread fills a chunk of the inbox.
  std::vector<Flag> filling_;
};

}  // namespace hotrow::gpu
