#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "gpu/chunk_mover.hpp"
#include "gpu/headcount.hpp"
#include "gpu/mailbox.hpp"
#include "gpu/shared_copy.hpp"

namespace hotrow::gpu {

/// The host's side of the mailbox. Threads start when first needed, poll while operations are on
/// their way, and sleep otherwise. They make no CUDA call.
class HostThreads {
 public:
  HostThreads(const EngineSetup& setup, const MailboxRef& mailbox);
  HostThreads(const HostThreads&) = delete;
  HostThreads& operator=(const HostThreads&) = delete;
  ~HostThreads();

  int count() const { return count_.load(std::memory_order_relaxed); }
  /// If they are `sparing`, only as many of them work as the link needs.
  void set_count(int count, bool sparing);

  /// Before launching an operation that may use the mailbox. At least one thread then serves it
  /// until it has finished, whatever becomes of the count. Returns a ticket for `help`.
  std::uint64_t expect_operation();
  /// If that launch failed.
  void cancel_operation() { --expected_; }

  /// Has a waiting caller work beside threads that are `sparing` and all busy, until the operation
  /// with that ticket ends. Operations end in any order, so `is_waiting` has the last word.
  void help(std::uint64_t ticket, const std::function<bool()>& is_waiting);

  /// Copies with the help of whichever threads are awake.
  void copy(std::span<const std::byte> from, std::byte* to);

 private:
  using Deadline = std::optional<std::chrono::steady_clock::time_point>;

  Announcement announcement() const {
    return Announcement::from(read(mailbox_.header->announcement));
  }
  void lead();
  void follow(int index);
  /// Serves the mailbox until it has been quiet for a while.
  void serve_while_busy(int index);
  BoxCursor boxes_of(int index) const;
  bool operations_pending() const;
  void wake_followers();
  int working() const { return working_.load(std::memory_order_relaxed); }
  /// The leader times each round, and adjusts `working_` at its end.
  void watch_round();

  std::uint64_t last_claim(const Announcement& round) const;
  /// Returns false if there was nothing to claim.
  bool serve_chunk(const Announcement& announced, BoxCursor& boxes, Deadline deadline = {});
  /// Waits until the chunk of an uncounted round is all there, or the count is.
  void await_ids(const Announcement& open, std::uint32_t chunk) const;
  /// Returns the chunk's rows once it is all there, or 0 if the round or the time ends first.
  std::uint32_t await_chunk(std::uint64_t round, std::uint32_t chunk, Deadline deadline) const;

  MailboxRef mailbox_;
  ChunkMover mover_;
  alignas(64) SharedCopy copy_;

  /// The round, times 2^24, plus its next unclaimed chunk.
  alignas(64) std::atomic<std::uint64_t> claims_ = 0;
  alignas(64) std::atomic<std::uint64_t> expected_ = 0;
  std::atomic<std::uint32_t> leader_bell_ = 0;
  std::atomic<std::uint32_t> follower_bell_ = 0;
  std::atomic<int> sleeping_followers_ = 0;
  std::atomic<int> count_ = 0;
  std::atomic<int> working_ = 0;
  std::atomic<bool> sparing_ = false;
  std::atomic<int> started_ = 0;
  std::atomic<bool> stopping_ = false;

  struct alignas(64) Watch {
    Announcement round;
    std::chrono::steady_clock::time_point opened;
    std::optional<std::chrono::steady_clock::time_point> drained;
    Headcount headcount;
  };
  Watch watch_;

  std::mutex start_mutex_;
  std::vector<std::jthread> threads_;
};

}  // namespace hotrow::gpu
