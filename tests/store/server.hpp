#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "support/temporary_folder.hpp"

namespace hotrow::test {

/// Whether `holds` became true within a time that is long even for a busy machine.
bool eventually(const std::function<bool()>& holds);

/// Runs a shell command, and returns what it printed, less the last newline.
std::string output_of(const std::string& command);

/// A child process, which does not outlive this object or this process.
class Child {
 public:
  /// `body` returns the exit status.
  explicit Child(const std::function<int()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void signal(int number) const;
  bool has_ended();
  bool succeeded() {
    return eventually([&] { return has_ended(); }) && status_ == 0;
  }

 private:
  pid_t pid_;
  int status_ = -1;
};

/// A valkey-server on a free port of loopback. Its data survive `kill` and `start`.
class Server {
 public:
  /// `port_option` is `--tls-port` for TLS.
  explicit Server(const std::vector<std::string>& options = {},
                  const std::string& port_option = "--port");

  void start();
  void kill() { process_.reset(); }
  void signal(int number) const { process_->signal(number); }

  /// Runs valkey-cli on a private socket.
  std::string cli(const std::string& words) const;
  int port() const { return port_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  /// With a time-out that a busy machine does not reach.
  std::string url() const { return "redis://" + address() + "?timeout_ms=30000"; }

 private:
  TemporaryFolder folder_;
  int port_;
  std::vector<std::string> arguments_;
  std::unique_ptr<Child> process_;
};

/// Three primaries that share the slots evenly.
struct Cluster {
  /// The arguments are those of each Server.
  explicit Cluster(std::vector<std::string> options = {}, std::string port_option = "--port");

  /// A primary without slots.
  Server& add_node();
  void wait_until_ok() const;

  std::deque<Server> nodes;

 private:
  std::vector<std::string> options_;
  std::string port_option_;
};

}  // namespace hotrow::test
