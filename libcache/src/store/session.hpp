#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "store/connection.hpp"

namespace hotrow::store {

using Clock = std::chrono::steady_clock;

/// The requests that go to one node, and how far they came.
struct Lane {
  Address address;
  std::size_t requests = 0;
  /// Those from `answered` up to `sent` may or may not have run.
  std::size_t sent = 0;
  std::size_t answered = 0;
  /// Empty unless the connection failed.
  std::string error;
};

struct Pipeline {
  /// Appends the request numbered `Lane::sent`.
  std::function<void(std::size_t lane, std::string& out)> write;
  /// Takes a reply to the request numbered `Lane::answered`, and returns whether that was its last.
  std::function<bool(std::size_t lane, Reply reply)> read;
  /// Unanswered requests on a connection. It bounds what the server must buffer.
  std::size_t window = 1;
};

/// One thread's connections, opened as they are needed. If a member throws, replies may be left
/// unread, and the session must be dropped.
class Session {
 public:
  using OnPush = std::function<void(const redisReply&)>;

  Session(const StoreOptions& options, TlsContext tls, OnPush on_push = nullptr)
      : options_(options), tls_(std::move(tls)), on_push_(std::move(on_push)) {}

  /// Runs all lanes side by side, until each is answered or has failed. With `on_push` it also
  /// takes pushes, for at least `listen`.
  void exchange(std::span<Lane> lanes, const Pipeline& pipeline,
                std::chrono::milliseconds listen = {});

  /// Sends one command to each node. A failed connection or an error reply throws, except for the
  /// refusal of an `optional` command.
  std::vector<Reply> call(std::span<const Address> nodes, Words command, bool optional = false);
  Reply call(const Address& node, Words command) { return std::move(call({&node, 1}, command)[0]); }

  void close(const Address& node) { connections_.erase(node); }

  /// Of a node that has answered.
  bool is_cluster(const Address& node) const { return connections_.at(node).is_cluster(); }

 private:
  struct Flow;

  Connection& open(const Address& address);
  void fail(Flow& flow, const std::string& cause);
  void feed(Flow& flow, const Pipeline& pipeline);
  void drain(Flow& flow, const Pipeline& pipeline);

  const StoreOptions& options_;
  TlsContext tls_;
  OnPush on_push_;
  std::map<Address, Connection> connections_;
};

[[noreturn]] inline void fail_at(const Address& node, std::string_view cause) {
  throw SourceError(concat("the store at ", node.text(), ": ", cause));
}

}  // namespace hotrow::store
