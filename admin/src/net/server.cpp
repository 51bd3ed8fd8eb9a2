#include "hotrow/admin/server.hpp"

#include <fcntl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <cstdio>
#include <thread>
#include <tuple>
#include <utility>

#include "commands/interpreter.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "net/listener.hpp"

namespace hotrow::admin {
namespace {

constexpr Clock::duration kAcceptCost = 4ms;
/// Of a line, and of each further KiB in it.
constexpr Clock::duration kLineCost = 20ms;
constexpr Clock::duration kLineBurst = 256 * kLineCost;
constexpr Clock::duration kTimeToAuthenticate = 5s;
constexpr Clock::duration kTimeToTakeReply = 30s;
constexpr Clock::duration kNoDeadline = std::chrono::years(100);

/// A child process would otherwise keep the socket open after the server has gone.
void close_on_exec(int descriptor) { fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

/// Its duration does not tell where the two differ.
bool is_token(std::string_view given, std::string_view token) {
  std::size_t difference = given.size() ^ token.size();
  for (std::size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

/// One client. It reads no further line until the last reply has been taken, so its queue of output
/// is one reply long.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// The client must first present `token`, unless that is empty.
  Session(Connection connection, Caches& caches, asio::io_context& worker, std::string token,
          FileAccess files)
      : connection_(std::move(connection)),
        pause_(connection_.socket.get_executor()),
        caches_(caches),
        worker_(worker),
        token_(std::move(token)),
        files_(std::move(files)) {}

  void start() {
    if (!token_.empty()) connection_.close_after(kTimeToAuthenticate, weak_from_this());
    read_line();
  }

 private:
  using Next = std::function<void()>;

  void after(Clock::duration delay, Next next) {
    if (delay <= 0s) return next();
    pause_.expires_after(delay);
    pause_.async_wait([self = shared_from_this(), next = std::move(next)](const error_code& error) {
      if (!error) next();
    });
  }

  void send(std::string line, Next next) {
    if (line.empty()) return next();
    output_ = std::move(line);
    connection_.close_after(kTimeToTakeReply, weak_from_this());
    asio::async_write(
        connection_.socket, asio::buffer(output_),
        [self = shared_from_this(), next = std::move(next)](const error_code& error, std::size_t) {
          self->connection_.close_after(kNoDeadline, self);
          if (!error && next) next();
        });
  }

  void read_line() {
    if (at_end_) return;
    after(pace_.delay(), [this] {
      asio::async_read_until(connection_.socket, asio::dynamic_buffer(input_, kMaxLineBytes + 1),
                             '\n',
                             [self = shared_from_this()](const error_code& error, size_t size) {
                               self->take_line(error, size);
                             });
    });
  }

  void take_line(const error_code& error, std::size_t size) {
    if (error == asio::error::not_found) {
      return send(error_line(concat("a line may have ", kMaxLineBytes, " bytes at most")), {});
    }
    at_end_ = error == asio::error::eof;  // The last line may lack its newline.
    if (error && (!at_end_ || input_.empty())) return;
    const std::string line = input_.substr(0, at_end_ ? input_.size() : size);
    input_.erase(0, line.size());
    pace_.spend(kLineCost * static_cast<int>(1 + line.size() / 1024));
    if (!token_.empty()) return authenticate(line);
    Job job = interpret(caches_, line, files_);
    streaming_ = false;
    run(std::move(job.run), job.slow);
  }

  void authenticate(const std::string& line) {
    try {
      const std::vector<std::string> words = split_words(line);
      require(words.size() == 2 && words[0] == "auth", "the first line must be 'auth TOKEN'");
      require(is_token(words[1], token_), "the token is wrong");
    } catch (const std::invalid_argument& error) {
      return send(error_line(error.what()), {});
    }
    token_.clear();
    send(success_line(), [this] { read_line(); });
  }

  void run(Step step, bool slow) {
    if (!slow) return deliver(step(), false);
    asio::post(worker_, [self = shared_from_this(), step = std::move(step)]() mutable {
      const Executor network = self->pause_.get_executor();
      asio::post(network, [self = std::move(self), reply = step()] { self->deliver(reply, true); });
    });
  }

  void deliver(const Reply& reply, bool slow) {
    streaming_ = streaming_ || !reply.line.empty();
    send(reply.line, [this, next = reply.next, delay = reply.delay, slow] {
      if (!next) return read_line();
      after(std::max<Clock::duration>(delay, 1ms), [this, next, slow] {
        error_code gone;
        const bool has_spoken = !input_.empty() || connection_.socket.available(gone) > 0;
        streaming_&& has_spoken ? read_line() : run(next, slow);
      });
    });
  }

  Connection connection_;
  Timer pause_;
  Caches& caches_;
  asio::io_context& worker_;
  std::string token_;
  FileAccess files_;
  std::string input_;
  std::string output_;
  Pace pace_{kLineBurst};
  /// The command has replied and goes on, until the client says something.
  bool streaming_ = false;
  bool at_end_ = false;
};

/// Runs a context's handlers until it is destroyed.
class Runner {
 public:
  Runner(asio::io_context& io, const Table& table)
      : io_(io), thread_([&io, table] {
          ignore_graph_captures(table);
          const auto work = asio::make_work_guard(io);
          while (!io.stopped()) {
            try {
              io.run();
            } catch (const std::exception& error) {
              // It costs one client its connection, and must not cost the program its life.
              log_to_stderr(error.what());
            }
          }
        }) {}
  ~Runner() {
    io_.stop();
    thread_.join();
  }

 private:
  asio::io_context& io_;
  std::thread thread_;
};

}  // namespace

void Connection::close_after(Clock::duration time, std::weak_ptr<void> owner) {
  deadline.expires_after(time);
  deadline.async_wait([this, owner = std::move(owner)](const error_code& error) {
    if (error || !owner.lock() || deadline.expiry() > Clock::now()) return;
    closed_in_children.reset();
    socket.close();
  });
}

Listener::Listener(asio::io_context& io, std::string refusal, Handler handler)
    : acceptor_(io), refusal_(std::move(refusal)), handler_(std::move(handler)), pause_(io) {}

void Listener::listen_on_file(const std::string& path) {
  acceptor_.open({AF_UNIX, 0});
  file_.emplace(acceptor_.native_handle(), path);
  start();
}

void Listener::listen_on_port(const std::string& address) {
  using asio::ip::tcp;
  const HostAndPort where = parse_address(address);
  try {
    tcp::endpoint endpoint =
        *tcp::resolver(acceptor_.get_executor()).resolve(where.host, where.port).begin();
    acceptor_.open(endpoint.protocol());
    acceptor_.set_option(asio::socket_base::reuse_address(true));
    acceptor_.bind(endpoint);
    auto size = static_cast<socklen_t>(endpoint.size());
    getsockname(acceptor_.native_handle(), endpoint.data(), &size);
    port_ = endpoint.port();
    start();
  } catch (const boost::system::system_error& error) {
    refuse("cannot listen on ", address, ": ", error.code().message());
  }
}

void Listener::start() {
  close_on_exec(acceptor_.native_handle());
  closed_in_children_ = close_in_children(acceptor_.native_handle());
  acceptor_.listen();
  accept_next();
}

void Listener::accept_next() {
  pause_.expires_after(pace_.delay());
  pause_.async_wait([this](const error_code& cancelled) {
    if (cancelled) return;
    acceptor_.async_accept([this](const error_code& error, Socket socket) {
      pace_.spend(kAcceptCost);
      accept_next();
      if (!error) admit(std::move(socket));
    });
  });
}

void Listener::admit(Socket socket) {
  close_on_exec(socket.native_handle());
  if (std::cmp_less_equal(places_.use_count(), kMaxClients)) {
    return handler_({std::move(socket), places_});
  }
  error_code ignored;
  socket.write_some(asio::buffer(refusal_), ignored);  // A new socket has room for it.
}

struct Server::State {
  State(const std::vector<NamedTable>& tables, const ServerOptions& options)
      : local(network, too_many(), sessions_with({}, FileAccess(options.inputs))),
        remote(network, too_many(), sessions_with(options.token, tcp_files(options))),
        metrics(network, "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n",
                [this](Connection client) { serve_metrics(std::move(client), caches); }) {
    require(!tables.empty(), "a server needs a table");
    require(options.tcp.empty() || options.token.size() >= kLeastTokenBytes,
            "commands over TCP need a token of at least ", kLeastTokenBytes, " bytes");
    for (const NamedTable& table : tables) {
      for (const Cache& other : caches) {
        require(other.name() != table.name, "two caches are named '", table.name, "'");
      }
      caches.emplace_back(table, options.log);
    }
    if (!options.tcp.empty()) remote.listen_on_port(options.tcp);
    if (!options.metrics.empty()) metrics.listen_on_port(options.metrics);
    if (!options.socket.empty()) local.listen_on_file(options.socket);
    worker_thread.emplace(worker, tables[0].table);
    network_thread.emplace(network, tables[0].table);
  }

  static FileAccess tcp_files(const ServerOptions& options) {
    return options.tcp.empty() ? FileAccess() : FileAccess(options.inputs, options.tcp_folder);
  }

  static std::string too_many() {
    return error_line(concat("the server has ", kMaxClients, " clients, and takes no more"));
  }

  Listener::Handler sessions_with(const std::string& token, const FileAccess& files) {
    return [this, token, files](Connection client) {
      std::make_shared<Session>(std::move(client), caches, worker, token, files)->start();
    };
  }

  HomeProcess home;
  // In this order: the worker's handlers hold sockets of the network, and all use the caches.
  Caches caches;
  asio::io_context network;
  asio::io_context worker;
  Listener local;
  Listener remote;
  Listener metrics;
  std::optional<Runner> worker_thread;
  std::optional<Runner> network_thread;
};

void log_to_stderr(const std::string& line) {
  std::fprintf(stderr, "hotrow: %s\n", printable(line).c_str());
}

Server::Server(const Table& table, const ServerOptions& options)
    : Server(std::vector{NamedTable{"default", table}}, options) {}

Server::Server(const std::vector<NamedTable>& tables, const ServerOptions& options)
    : state_(std::make_unique<State>(tables, options)) {}

Server::~Server() {
  // A child lacks the threads, and the socket's name and the recordings are the parent's.
  if (!state_->home.is_current()) std::ignore = state_.release();
}

std::uint16_t Server::tcp_port() const { return state_->remote.port(); }
std::uint16_t Server::metrics_port() const { return state_->metrics.port(); }

void Server::wait_for_recordings(std::size_t keys) {
  if (!state_->home.is_current()) return;
  for (const Cache& cache : state_->caches) cache.tap().wait_for_recording(keys);
}

}  // namespace hotrow::admin
