#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "commands/cache.hpp"
#include "live/fork.hpp"
#include "net/socket_file.hpp"

namespace hotrow::admin {

namespace asio = boost::asio;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

/// A client's socket, its place among the listener's clients, and a deadline that closes it.
struct Connection {
  Socket socket;
  std::shared_ptr<void> place;
  Timer deadline{socket.get_executor()};
  std::unique_ptr<ForkHooks> closed_in_children = close_in_children(socket.native_handle());

  /// `owner` is what holds this connection. The deadline does not keep it alive.
  void close_after(Clock::duration time, std::weak_ptr<void> owner);
};

/// Accepts up to `kMaxClients` at a time, at a bounded rate, and sends any more a refusal.
class Listener {
 public:
  using Handler = std::function<void(Connection connection)>;

  Listener(asio::io_context& io, std::string refusal, Handler handler);

  void listen_on_file(const std::string& path);
  void listen_on_port(const std::string& address);
  /// 0 unless it listens on a port.
  std::uint16_t port() const { return port_; }

 private:
  void start();
  void accept_next();
  void admit(Socket socket);

  asio::basic_socket_acceptor<asio::generic::stream_protocol, Executor> acceptor_;
  std::unique_ptr<ForkHooks> closed_in_children_;
  std::optional<SocketFile> file_;
  std::uint16_t port_ = 0;
  std::string refusal_;
  Handler handler_;
  /// Each connection holds a copy.
  std::shared_ptr<void> places_ = std::make_shared<char>();
  Pace pace_{2s};
  Timer pause_;
};

/// Answers one HTTP request.
void serve_metrics(Connection connection, Caches& caches);

}  // namespace hotrow::admin
