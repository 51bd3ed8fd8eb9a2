#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hotrow/admin/protocol.hpp"
#include "hotrow/table.hpp"

namespace hotrow::admin {

/// For each of the Unix socket, the TCP port and the metrics port.
inline constexpr std::size_t kMaxClients = 128;
inline constexpr std::size_t kLeastTokenBytes = 16;

void log_to_stderr(const std::string& line);

struct ServerOptions {
  /// A Unix socket that only its owner can open. Empty for none.
  std::string socket = default_socket_path();
  /// `PORT` or `HOST:PORT` on which to take commands too. Needs `token`. Port 0 picks a free one.
  std::string tcp;
  std::string token;
  /// `PORT` or `HOST:PORT` on which to serve Prometheus metrics and a health check.
  std::string metrics;
  /// Gets a line for each change, on one of the server's threads.
  std::function<void(const std::string& line)> log = log_to_stderr;
  /// The one folder in which TCP clients can read and write files.
  std::string tcp_folder = ".";
  /// Files that the program reads, which no command replaces.
  std::vector<std::string> inputs;
};

struct NamedTable {
  std::string name;
  Table table;
};

/// Answers admin commands on threads of its own, from construction to destruction. It takes over
/// each table's journal. Backing tables must outlive it. In a forked child it does nothing, and
/// leaves the parent's socket, clients and recordings alone.
class Server {
 public:
  /// Throws std::invalid_argument if an address is bad or in use.
  explicit Server(const Table& table, const ServerOptions& options = {});
  /// Commands choose among several tables with a first word of `@NAME`.
  explicit Server(const std::vector<NamedTable>& tables, const ServerOptions& options = {});
  /// Finishes the recordings that it started, and removes its socket.
  ~Server();

  /// 0 if there is no such port.
  std::uint16_t tcp_port() const;
  std::uint16_t metrics_port() const;

  /// For traffic that may be slowed: call it before each operation, with no more than a few in
  /// flight. It waits while a recording is behind, which then never ends for a slow disk.
  void wait_for_recordings(std::size_t keys);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hotrow::admin
