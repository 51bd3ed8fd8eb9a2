#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "store/freshness.hpp"

namespace hotrow::store {

/// A thread that holds a tracking connection to each primary and passes on its invalidations.
///
/// Tracking is by prefix (BCAST), which costs the server nothing for each row that is cached. The
/// other mode remembers a million keys by default, and invalidates rows to stay below that.
class Watcher final : public RowSource::Watch {
 public:
  /// Is on track when it returns, or throws.
  Watcher(std::shared_ptr<Client> client, std::shared_ptr<Freshness> freshness,
          ChangeListener& listener);
  ~Watcher() override;

  bool is_due() const override { return subscription_->is_due(); }
  void poll() override { subscription_->report(listener_); }

 private:
  void subscribe();
  /// Asks the nodes for what they send no message about. Returns whether databases were swapped
  /// since the last call.
  bool read_statistics();
  /// Returns when it may have missed a change, and throws when a node fails.
  void follow();
  void run();
  void take_push(const redisReply& push);

  std::shared_ptr<Client> client_;
  std::shared_ptr<Freshness> freshness_;
  ChangeListener& listener_;
  std::optional<Freshness::Subscription> subscription_;
  std::unique_ptr<Session> session_;
  std::vector<Address> nodes_;
  std::vector<std::int64_t> keys_;
  std::uint64_t failovers_ = 0;
  bool may_ask_info_ = true;
  std::string swap_count_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace hotrow::store
