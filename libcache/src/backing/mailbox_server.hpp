#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "backing/mailbox.hpp"
#include "backing/thread_budget.hpp"
#include "backing/thread_pool.hpp"
#include "hotrow/spec/engine.hpp"
#include "steps/decode.hpp"
#include "steps/keys.hpp"

namespace hotrow::backing {

/// The host's side of a mailbox: moves chunks of rows between it and the backing tables.
class MailboxServer final : public ThreadPool::Client {
 public:
  /// The pool serves the mailbox, whose header, marks and ids must be zeros, while this lives.
  MailboxServer(const EngineSetup& setup, const MailboxRef& mailbox, ThreadPool& pool,
                ThreadBudget& budget);
  MailboxServer(const MailboxServer&) = delete;
  MailboxServer& operator=(const MailboxServer&) = delete;
  ~MailboxServer() override;

  int serve(int thread) override;

 private:
  using Clock = std::chrono::steady_clock;

  struct Chunk {
    std::uint64_t round;
    std::uint32_t index;
    std::uint32_t rows;
    const RowId* ids;
  };

  /// The boxes that a thread has tried in its latest round.
  struct alignas(64) BoxSearch {
    std::uint64_t round = 0;
    std::uint32_t tried = 0;
  };

  /// Thread 0's notes on the round that it saw last.
  struct alignas(64) RoundTimes {
    Announcement round;
    Clock::time_point opened;
    std::optional<Clock::time_point> all_claimed;
  };

  std::uint64_t last_claim(const Announcement& open) const;
  std::optional<Chunk> claim(const Announcement& open, Job job);
  void time_round(const Announcement& now);
  std::optional<std::uint32_t> take_box(std::uint64_t round, int thread);
  void read_rows(const Chunk& chunk, int thread);
  void write_rows(const Chunk& chunk, Job job) const;
  template <class Move>
  void for_each_row(const Chunk& chunk, Move move) const;
  void mark_done(const Chunk& chunk, std::uint32_t box) const;

  MailboxRef mailbox_;
  ThreadPool& pool_;
  ThreadBudget& budget_;
  std::vector<steps::TableRef> tables_;
  steps::KeySpace key_space_;
  steps::RowFormat format_;
  std::size_t row_bytes_;

  /// For each box of the inbox: the last round that it served, or all ones while it is filled.
  std::vector<std::atomic<std::uint64_t>> box_rounds_;
  std::vector<BoxSearch> searches_;
  /// The round, times `2 * kMostRoundChunks`, plus its next unclaimed chunk.
  alignas(64) std::atomic<std::uint64_t> claims_ = 0;
  RoundTimes times_;
};

}  // namespace hotrow::backing
