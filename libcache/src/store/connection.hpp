#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "store/resp.hpp"
#include "store/socket.hpp"
#include "store/tls.hpp"

namespace hotrow::store {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  auto operator<=>(const Address&) const = default;
  std::string text() const {
    return host.find(':') == std::string::npos ? concat(host, ':', port)
                                               : concat('[', host, "]:", port);
  }
};

/// A RESP3 connection that never blocks. After a SourceError it is of no further use.
class Connection {
 public:
  /// Starts to connect and to log in.
  Connection(const Address& address, const StoreOptions& options, const TlsContext& tls);

  /// Negative in a child of fork().
  int socket() const { return context_->fd; }
  /// Commands must wait for this: after a failed login they would run as the default user.
  bool is_logged_in() const { return greetings_due_ == 0; }
  bool is_cluster() const { return is_cluster_; }

  /// Where commands are appended.
  std::string& outbox() { return outbox_; }
  /// Sends what the socket takes, and returns whether that was anything.
  bool send();
  bool is_sending() const { return !wire_.empty(); }

  /// Reads once, and returns whether anything came.
  bool receive();
  /// Null until a whole reply or push has come.
  Reply next_reply();

 private:
  void take_greeting(const redisReply& reply);

  Socket context_;
  std::optional<Tls> tls_;
  std::string outbox_;
  std::string wire_;
  std::size_t wire_sent_ = 0;
  std::string decrypted_;
  int greetings_due_ = 1;
  bool is_cluster_ = false;
};

}  // namespace hotrow::store
