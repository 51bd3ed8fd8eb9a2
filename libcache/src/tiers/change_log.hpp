#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "hotrow/memory/fork.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow::tiers {

struct Changes {
  bool everything = false;
  std::vector<std::int64_t> keys;
};

/// Keeps stale rows out of the caches. A change is noted twice: for the next operation, which first
/// erases its row, and for each read under way, which will not admit it. Erasing and admitting take
/// turns, so a change that comes too late to stop an admission is erased after it.
class ChangeLog final : public ChangeListener {
 public:
  using Use = std::function<void(const Changes&)>;

  /// Spans a ticket's fetch and its wait for the commit, or an operation that may admit rows. It
  /// must start before that operation's `catch_up`.
  class Read {
   public:
    explicit Read(ChangeLog& log);
    Read(const Read&) = delete;
    Read& operator=(const Read&) = delete;
    ~Read();

    /// What has changed since the start. Not after `admit`.
    Changes changes() const;
    /// Calls `insert` once, with what it must leave out. Its work must finish before it returns.
    void admit(const Use& insert);

   private:
    ChangeLog& log_;
    Changes since_start_;
  };

  /// Watches `source`, in this process and in its children. More keys than `most_keys` count as
  /// everything. Make it after the caches, so that fork() takes their locks in the usual order.
  ChangeLog(RowSource& source, std::size_t most_keys);

  void changed(std::span<const std::int64_t> keys) override;
  void lost_track() override;
  void on_track() override;
  void everything_changed() override;
  bool is_on_track() const { return on_track_ && !forked_; }

  /// Returns once every change reported before the call has been through some thread's `erase`.
  void catch_up(const Use& erase);

 private:
  void note(std::span<const std::int64_t> keys, bool everything);
  /// Takes the changes that the source reports only when asked.
  void poll();
  void forget_parent();

  RowSource& source_;
  std::size_t most_keys_;
  /// Guards `pending_` and `reads_`.
  ForkSafeMutex<> mutex_;
  ForkSafeMutex<> turn_;
  Changes pending_;
  std::vector<Changes*> reads_;
  std::atomic<bool> on_track_ = true;
  std::atomic<std::uint64_t> reported_ = 0;
  std::atomic<std::uint64_t> erased_ = 0;
  /// From a fork until the child has a watch of its own.
  std::atomic<bool> forked_ = false;
  std::unique_ptr<RowSource::Watch> watch_;
  ForkHooks fork_hooks_{{.in_child = [this] { forget_parent(); }}};
};

}  // namespace hotrow::tiers
