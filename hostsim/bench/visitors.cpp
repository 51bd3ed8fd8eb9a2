#include "hostsim/bench/visitors.hpp"

#include <optional>
#include <random>

#include "hotrow/admin/client.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::bench {

std::vector<Habit> dashboard_habits() {
  using namespace std::chrono_literals;
  return {{{"stats"}, 500ms}, {{"top 50"}, 1s}, {{"curve --no-wait"}, 1s}, {{"occupancy"}, 5s}};
}

Visitors::Visitors(const Table& table, const std::vector<Habit>& habits, OnReply on_reply)
    : on_reply_(std::move(on_reply)),
      socket_(concat(admin::default_socket_path(), '.', std::random_device{}())),
      server_(table, {.socket = socket_, .log = [](const std::string&) {}}),
      served_(std::ssize(habits)) {
  const std::shared_future<void> leave = farewell_.get_future();
  for (const Habit& habit : habits) {
    clients_.push_back(std::async(std::launch::async, &Visitors::visit, this, habit, leave));
  }
  served_.wait();
}

void Visitors::finish() {
  farewell_.set_value();
  for (std::future<void>& client : clients_) client.get();
}

void Visitors::visit(const Habit& habit, const std::shared_future<void>& leave) {
  std::shared_ptr<void> arrival(nullptr, [&](void*) { served_.count_down(); });
  const auto start = std::chrono::steady_clock::now();
  std::optional<admin::Client> client;
  std::size_t turn = 0;
  do {
    if (!client) client.emplace(admin::Address{.socket = socket_});
    const std::string& line = habit.lines[turn++ % habit.lines.size()];
    const std::string reply = client->request(line);
    if (on_reply_) on_reply_(line, reply);
    if (habit.reconnects) client.reset();
    arrival.reset();
  } while (leave.wait_until(start + turn * habit.period) == std::future_status::timeout);
}

}  // namespace hotrow::bench
