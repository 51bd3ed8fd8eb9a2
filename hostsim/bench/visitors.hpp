#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <latch>
#include <string>
#include <vector>

#include "hotrow/admin/server.hpp"

namespace hotrow::bench {

/// A client that sends its lines in turn, one in each `period`.
struct Habit {
  std::vector<std::string> lines;
  std::chrono::duration<double> period;
  /// Whether each line has a connection of its own.
  bool reconnects = false;
};

/// What an open dashboard asks.
std::vector<Habit> dashboard_habits();

/// An admin server on a socket of its own, and its clients, each on a thread. All have had a reply
/// when the constructor returns.
class Visitors {
 public:
  /// Is called on the clients' threads.
  using OnReply = std::function<void(const std::string& line, const std::string& reply)>;

  Visitors(const Table& table, const std::vector<Habit>& habits, OnReply on_reply = {});

  /// Throws what a client threw.
  void finish();

 private:
  void visit(const Habit& habit, const std::shared_future<void>& leave);

  OnReply on_reply_;
  std::string socket_;
  admin::Server server_;
  std::latch served_;
  std::vector<std::future<void>> clients_;
  /// Its destruction ends the clients too.
  std::promise<void> farewell_;
};

}  // namespace hotrow::bench
