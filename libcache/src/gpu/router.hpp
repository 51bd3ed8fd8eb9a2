#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "backing/thread_budget.hpp"
#include "backing/thread_pool.hpp"
#include "gpu/operation.hpp"

namespace hotrow::gpu {

/// How an operation was asked for.
struct Call {
  bool is_ticket = false;
  bool is_captured = false;
};

/// Chooses how each operation's rows cross the link, from the config and from what this machine
/// was measured to deliver.
class Router {
 public:
  /// Times a few reads through `operation`, which must be of an empty cache.
  Router(const EngineSetup& setup, const Operation& operation, std::uint32_t most_blocks,
         Stream stream);

  /// For an operation that has its kind and keys. Its workspace adds the mailbox.
  Route route(const Operation& operation, Call call) const;

  /// Before launching an operation, so that its threads are awake in time.
  void expect(const Route& route);

  int host_threads() const { return budget_.most(); }
  void set_host_threads(int count);
  backing::ThreadPool& pool() { return *pool_; }
  backing::ThreadBudget& budget() { return budget_; }

 private:
  bool measure_translation_bound(Operation operation, Stream stream) const;
  std::size_t expected_rows(const Operation& operation, Call call) const;
  std::uint32_t least_threaded_rows() const;
  std::uint32_t least_sorted_rows(bool has_threads) const;
  Route route_for_update(const Operation& operation, Route route, Call call) const;

  const Config& config_;
  const Feedback& feedback_;
  std::uint32_t most_blocks_;
  bool may_use_threads_;
  /// Whether any backing table is in host memory.
  bool reads_host_;
  /// Whether random reads fall well short of the link's rate.
  bool is_translation_bound_ = false;
  /// Whether the user asked for threads that do not pay, which then take part however few the rows.
  std::atomic<bool> insists_ = false;
  backing::ThreadBudget budget_;
  std::shared_ptr<backing::ThreadPool> pool_ = backing::ThreadPool::of_process();
};

}  // namespace hotrow::gpu
