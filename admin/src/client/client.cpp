#include "hotrow/admin/client.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <tuple>
#include <utility>

namespace hotrow::admin {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Endpoint = asio::generic::stream_protocol::endpoint;

using Clock = std::chrono::steady_clock;
using Socket =
    asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

constexpr std::size_t kMaxReplyBytes = std::size_t{16} << 20;
constexpr std::chrono::seconds kConnectTimeout{5};
/// While a reply is awaited, a second connection asks this often whether the server is alive.
constexpr std::chrono::seconds kProbePeriod{1};
constexpr std::chrono::seconds kProbeTimeout{7};

struct NoAnswer : ConnectionError {
  using ConnectionError::ConnectionError;
};

/// What a client's connections share.
struct Shared {
  Address address;
  asio::io_context io;
  std::atomic<bool> cancelled = false;
};

class Connection {
 public:
  /// `has_stopped` is asked while a reply is late, and may be empty.
  Connection(Shared& shared, Client::Timeout timeout, std::function<bool()> has_stopped = {})
      : shared_(shared), timeout_(timeout), has_stopped_(std::move(has_stopped)) {}

  std::string request(std::string line) {
    if (!socket_.is_open()) connect();
    line += '\n';
    // A server that turns a client away says why and hangs up, so the reply is read in any case.
    await_server([&](auto done) {
      asio::async_write(socket_, asio::buffer(line),
                        [done](const error_code& /*unsent*/, std::size_t) { done({}); });
    });
    return read_line();
  }

  std::string read_line() {
    await_server([&](auto done) {
      asio::async_read_until(socket_, asio::dynamic_buffer(input_, kMaxReplyBytes), '\n', done);
    });
    std::string line = input_.substr(0, input_.find('\n'));
    input_.erase(0, line.size() + 1);
    return line;
  }

 private:
  /// Runs the operation that `start` begins. The socket is closed if it fails.
  template <class Start>
  error_code complete(Client::Timeout limit, const std::function<bool()>& has_stopped,
                      Start start) {
    std::optional<error_code> outcome;
    start([&outcome](const error_code& error, std::size_t /*bytes*/ = 0) { outcome = error; });
    const Clock::time_point deadline = limit ? Clock::now() + *limit : Clock::time_point::max();
    while (!outcome) {
      shared_.io.restart();
      if (shared_.cancelled) break;
      if (shared_.io.run_one_until(std::min(deadline, Clock::now() + kProbePeriod)) != 0) continue;
      if (Clock::now() >= deadline || (has_stopped && has_stopped())) break;
    }
    if (outcome && !*outcome) return {};
    const error_code cause = outcome.value_or(asio::error::timed_out);
    socket_.close();
    while (!outcome) {
      shared_.io.restart();
      shared_.io.run_one();
    }
    return cause;
  }

  template <class Start>
  void await_server(Start start) {
    const error_code error = complete(timeout_, has_stopped_, start);
    if (error == asio::error::timed_out) {
      throw NoAnswer("timed out: " + shared_.address.name() +
                     " does not answer; if it is stopped or busy, it may still run the command");
    }
    if (error) fail("lost the connection to ", error);
  }

  std::vector<Endpoint> endpoints() {
    const Address& address = shared_.address;
    try {
      if (address.tcp.empty()) return {asio::local::stream_protocol::endpoint(address.socket)};
      const HostAndPort where = parse_address(address.tcp);
      std::vector<Endpoint> found;
      for (const auto& entry :
           asio::ip::tcp::resolver(shared_.io).resolve(where.host, where.port)) {
        found.emplace_back(entry.endpoint());
      }
      return found;
    } catch (const boost::system::system_error& error) {
      fail("cannot connect to ", error.code());
    }
  }

  void connect() {
    const Address& address = shared_.address;
    // Anybody can take the default name in /tmp first, with a socket or a link.
    const bool must_be_own = address.tcp.empty() && address.socket == default_socket_path();
    if (struct stat file{}; must_be_own && lstat(address.socket.c_str(), &file) == 0) {
      require_own(file.st_uid);
    }
    input_.clear();
    error_code error;
    for (const Endpoint& endpoint : endpoints()) {
      error =
          complete(kConnectTimeout, {}, [&](auto done) { socket_.async_connect(endpoint, done); });
      if (!error) break;
    }
    if (error) fail("cannot connect to ", error);
    if (must_be_own) require_own(peer_user());
    if (address.tcp.empty()) return;
    const std::string reply =
        request(join_words(std::array<std::string, 2>{"auth", address.token}));
    if (reply.starts_with(R"({"ok":true)")) return;
    socket_.close();
    throw ConnectionError(address.tcp + " refused the connection: " + reply);
  }

  uid_t peer_user() {
    ucred peer{.uid = static_cast<uid_t>(-1)};
    socklen_t size = sizeof peer;
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.uid;
  }

  void require_own(uid_t user) {
    if (user == geteuid()) return;
    socket_.close();
    throw ConnectionError(shared_.address.socket + " belongs to another user (" +
                          std::to_string(user) + "), and is not trusted");
  }

  [[noreturn]] void fail(const char* what, const error_code& cause) const {
    throw ConnectionError(what + shared_.address.name() + ": " +
                          (cause == asio::error::eof ? "the server closed it" : cause.message()));
  }

  Shared& shared_;
  Client::Timeout timeout_;
  std::function<bool()> has_stopped_;
  Socket socket_{shared_.io};
  std::string input_;
};

/// A server answers `caches` at once, also while it runs a slow command. A refusal shows life too.
bool has_stopped(Shared& shared) {
  try {
    Connection(shared, kProbeTimeout).request("caches");
    return false;
  } catch (const NoAnswer&) {
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

}  // namespace

struct Client::State {
  State(Address address, Timeout limit) : shared{std::move(address)}, timeout(limit) {}

  Shared shared;
  Timeout timeout;
  pid_t process = getpid();
  Connection connection{shared, timeout, [this] {
                          // A limit shorter than a probe needs none, and must not wait for one.
                          return (!timeout || *timeout > kProbeTimeout) && has_stopped(shared);
                        }};
};

std::string read_token(const std::string& file) {
  if (file.empty()) {
    const char* token = std::getenv("HOTROW_TOKEN");
    return token == nullptr ? "" : token;
  }
  std::ifstream text(file);
  std::string token;
  if (!std::getline(text >> std::ws, token)) {
    throw std::invalid_argument("cannot read a token from " + file);
  }
  return token.erase(token.find_last_not_of(" \t\r") + 1);
}

Client::Client(Address address, Timeout timeout)
    : state_(std::make_unique<State>(std::move(address), timeout)) {
  const std::string& tcp = state_->shared.address.tcp;
  if (!tcp.empty()) parse_address(tcp);
}

Client::Client(Client&& other) noexcept = default;

Client::~Client() {
  if (state_ && state_->process != getpid()) std::ignore = state_.release();
}

Client::State& Client::own_state() {
  if (state_->process != getpid()) {
    const State* const parents = state_.release();  // Its socket and its epoll set are shared.
    state_ = std::make_unique<State>(parents->shared.address, parents->timeout);
  }
  return *state_;
}

std::string Client::request(std::string_view line) {
  if (line.find('\n') != std::string_view::npos) {
    throw std::invalid_argument("a command must be one line");
  }
  if (split_words(line).empty()) throw std::invalid_argument("the command is empty");
  return own_state().connection.request(std::string(line));
}

std::string Client::next_reply() { return own_state().connection.read_line(); }

void Client::cancel() {
  Shared& shared = own_state().shared;
  shared.cancelled = true;
  shared.io.stop();
}

}  // namespace hotrow::admin
