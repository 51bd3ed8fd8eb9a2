#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "store/expiries.hpp"
#include "store/header.hpp"

namespace hotrow::store {

/// Finds the changes that a server does not report in time, or at all: a header that is replaced,
/// and rows that expire. For any thread.
class Freshness {
 public:
  /// One cache's share of those changes, for as long as it lives.
  class Subscription {
   public:
    explicit Subscription(Freshness& freshness);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    bool is_due() const;
    /// For one thread at a time.
    void report(ChangeListener& listener);

   private:
    friend class Freshness;

    Freshness& freshness_;
    Expiries expiries_;
    /// Never later than the first expiry that the listener has not been told of.
    std::atomic<Clock::time_point> due_ = Clock::time_point::max();
  };

  explicit Freshness(std::shared_ptr<Client> client) : client_(std::move(client)) {}
  /// Reads the header, and refuses one that does not suit `format`, now or later.
  Freshness(std::shared_ptr<Client> client, const TableHeader& format);

  /// Runs `command`, which sets the bit in `found` of each row of `bytes_per_key` that it reads.
  /// Throws unless the header vouches for those rows, and notes when they expire.
  void read(std::span<const std::int64_t> keys, KeyedCommand command, HitMask found);
  /// Throws unless the header allows a write.
  void check_write(std::size_t row_bytes);
  /// Removes and returns the items whose rows have a time to live. Call `check_write` first.
  std::vector<Item> take_those_with_ttl(std::span<const std::int64_t> keys,
                                        std::vector<Item>& items);

  /// Looks for a new header, in one attempt.
  void poll_header();
  /// Takes a node's answer to INFO keyspace, or its refusal.
  void note_keyspace(const redisReply& info);

 private:
  void note_header(const StoredHeader& stored);
  void check_header(const StoredHeader& stored, std::size_t row_bytes);
  /// PTTL's answer for each item, by position; kNoTtl where it is unknown.
  std::vector<std::int64_t> ttls_of(std::span<const std::int64_t> keys, std::vector<Item> items);
  void note_expiries(std::span<const std::int64_t> keys, const std::vector<Item>& items,
                     Clock::time_point fetched);
  /// Needs `mutex_`.
  void expire_everything();

  std::shared_ptr<Client> client_;
  std::optional<TableHeader> format_;
  /// The header's when the table was made.
  std::optional<Dtype> first_dtype_;
  /// Whether the database has had a key with a time to live. Until then no row is asked for its
  /// own.
  std::atomic<bool> has_ttls_ = false;
  std::atomic<bool> may_ask_ttls_ = true;

  ForkSafeMutex<> mutex_;
  std::optional<StoredHeader> last_header_;
  std::vector<Subscription*> subscriptions_;
  ForkHooks fork_hooks_{{.in_child = [this] { subscriptions_.clear(); }}};
};

}  // namespace hotrow::store
