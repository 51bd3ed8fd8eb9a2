#include <atomic>
#include <deque>
#include <random>
#include <thread>

#include "store/store_rig.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

constexpr std::int64_t kRows = 5000;

/// Row k holds k. Most of the keys miss both caches.
bool finds_right_rows(Session& session, std::mt19937& random, int batches) {
  for (KeyList keys(50); batches-- > 0;) {
    for (std::int64_t& key : keys) key = 1 + static_cast<std::int64_t>(random() % (kRows - 1));
    if (session.find(keys).rows != values_of(keys)) return false;
  }
  return true;
}

std::size_t count_of(const std::string& text, const std::string& word) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST_SUITE("valkey") {
  TEST_CASE("forked workers get right, fresh rows, while a thread of the parent looks up") {
    const Server server;
    put_rows(server.url(), values_of(key_range(0, kRows)));
    const Table table = table_on(server.url());
    Session session(table);
    REQUIRE(gets_cached(session, 0));
    std::atomic<int> wrong = 0;
    std::jthread busy([&](const std::stop_token& stop) {
      Session own(table);
      for (std::mt19937 random(9); !stop.stop_requested();) {
        if (!finds_right_rows(own, random, 1)) ++wrong;
      }
    });

    std::deque<Child> workers;
    for (int worker = 0; worker < 4; ++worker) {
      workers.emplace_back([&] {
        std::mt19937 random(worker);
        if (!finds_right_rows(session, random, 100) || !gets_cached(session, 0)) return 1;
        session.accumulate({kRows - 1}, {0});
        server.cli("incr ready");
        if (!eventually([&] { return session.find({0}).rows == Values{-5}; })) return 2;
        return holds_in_child([&] { return finds_right_rows(session, random, 5); }) ? 0 : 3;
      });
    }
    CHECK(eventually([&] { return server.cli("get ready") == "4"; }));
    session.update({0}, {-5});
    for (Child& worker : workers) CHECK(worker.succeeded());
    for (int round = 0; round < 20; ++round) {
      std::mt19937 random(round);
      CHECK(holds_in_child([&] { return finds_right_rows(session, random, 2); }));
    }
    busy = {};
    CHECK(wrong == 0);
    CHECK(table.status().tiers->flushes == 0);
    CHECK(table.status().tiers->source_errors == 0);
  }

  TEST_CASE("a child sees a change from before its first lookup, and can drop the table") {
    const Server server;
    put_rows(server.url(), {1});
    std::optional<Session> session(table_on(server.url()));
    REQUIRE(gets_cached(*session, 0));
    for (const bool looks_up : {false, true}) {
      CHECK(holds_in_child([&] {
        if (looks_up) put_rows(server.url(), {2});
        const bool fresh = !looks_up || session->find({0}).rows == Values{2};
        session.reset();
        return fresh;
      }));
    }
    CHECK(eventually([&] { return session->find({0}).rows == Values{2}; }));
  }

  TEST_CASE("a child keeps none of its parent's connections alive") {
    const Server server;
    std::optional<Table> table = table_on(server.url());
    const auto connections = [&] { return count_of(server.cli("client list"), "resp=3"); };
    CHECK(connections() >= 2);
    const Child idle([] { return pause(); });
    table.reset();
    CHECK(eventually([&] { return connections() == 0; }));
  }
}

}  // namespace
}  // namespace hotrow::test
