#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "store/layout.hpp"
#include "store/topology.hpp"

namespace hotrow::store {

/// One key of a batch on its way.
struct Item {
  static constexpr std::uint16_t kOwner = 0xFFFF;

  /// In the caller's batch, or among the command's queries.
  std::uint32_t position = 0;
  std::uint16_t slot = 0;
  /// The node that a redirect named, or `kOwner`.
  std::uint16_t detour = kOwner;
  bool asking = false;
  /// A slot in migration serves only one key at a time.
  bool alone = false;
  bool is_query = false;
};

using Items = std::span<const Item>;

/// A single command, for the node that has `slot`.
struct Query {
  std::uint16_t slot = 0;
  std::string command;
  std::function<void(const redisReply&)> read;
  /// Whether a refusal goes to `read`. Other errors never do.
  bool optional = false;
};

/// A command that takes any number of keys of one slot.
struct KeyedCommand {
  std::function<void(Items, std::string& out)> write;
  std::function<void(Items, const redisReply&)> read;
  /// What goes with each key, in either direction.
  std::size_t bytes_per_key = 1;
  /// Whether it may be sent again when it is not known to have run.
  bool repeatable = true;
  std::size_t most_keys = 128;
  /// As for a Query.
  bool optional = false;
  bool retries = true;
  /// Sent along, which saves their round trip. On a single node they follow the keys.
  std::span<const Query> queries;
};

/// Brings keyed commands to the right nodes, through redirects and failures. For any thread.
class Client {
 public:
  explicit Client(const StoreOptions& options);

  const StoreOptions& options() const { return options_; }
  const Layout& layout() const { return layout_; }
  Topology& topology() { return topology_; }
  std::unique_ptr<Session> new_session(Session::OnPush on_push = nullptr) const;

  /// For the keys whose bit of `skipped` is not set.
  std::vector<Item> items_of(std::span<const std::int64_t> keys, HitMask skipped = {}) const;
  void run(std::vector<Item> items, const KeyedCommand& command);
  void run(const Query& query) { run({}, {.queries = {&query, 1}}); }

 private:
  std::unique_ptr<Session> take_session();

  StoreOptions options_;
  Layout layout_;
  TlsContext tls_;
  ForkSafeMutex<> idle_mutex_;
  std::vector<std::unique_ptr<Session>> idle_;
  Topology topology_;
};

}  // namespace hotrow::store
