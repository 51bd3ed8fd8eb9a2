#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "hotrow/admin/protocol.hpp"

namespace hotrow::admin {

/// The server cannot be reached, has gone, or did not answer in time.
struct ConnectionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Address {
  std::string socket = default_socket_path();
  /// If given, it is used in place of `socket`, with `token`.
  std::string tcp;
  std::string token;

  const std::string& name() const { return tcp.empty() ? socket : tcp; }
};

/// The first line of `file` or, if that name is empty, `$HOTROW_TOKEN`.
std::string read_token(const std::string& file);

/// A blocking connection, for one thread at a time. It connects when a command is sent, also after
/// a ConnectionError and in a forked child. At the default socket it trusts only its own user.
class Client {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  /// `timeout` bounds the wait for each reply. Saving a large cache takes seconds. With or
  /// without one, a server that has stopped is given up after 8 s.
  explicit Client(Address address, Timeout timeout = std::nullopt);
  Client(Client&& other) noexcept;
  ~Client();

  /// Sends one command and returns the JSON of its reply, which may be a refusal.
  std::string request(std::string_view line);
  /// The reply that follows one with `"more": true`.
  std::string next_reply();

  /// From any thread: makes the present call and all later ones throw ConnectionError.
  void cancel();

 private:
  struct State;
  State& own_state();

  std::unique_ptr<State> state_;
};

}  // namespace hotrow::admin
