#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "store/expiries.hpp"
#include "store/store_rig.hpp"

namespace hotrow::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("no row outlives its time, also when there are more than the list holds") {
  for (const std::size_t room : {8, 10'000}) {
    std::mt19937 random(1);
    store::Expiries expiries(room);
    std::map<std::int64_t, store::Clock::time_point> cached;
    int flushes = 0;
    store::Clock::time_point now;
    for (std::int64_t key = 0; key < 1000; ++key, now += 1ms) {
      cached[key] = now + 1ms * (random() % 100);
      expiries.add({cached[key], key});
      KeyList expired;
      if (expiries.take(now, expired)) {
        cached.clear();
        ++flushes;
      }
      for (const std::int64_t gone : expired) {
        CHECK(cached.at(gone) <= now);
        cached.erase(gone);
      }
      CHECK(std::ranges::all_of(cached, [&](const auto& row) { return row.second > now; }));
    }
    CHECK((flushes > 0) == (room == 8));
  }
}

TEST_SUITE("valkey") {
  TEST_CASE("a row is not served after its time to live, among many other keys with one") {
    const Server server;
    server.cli(R"(eval "for i = 1, 200000 do redis.call('set', i, '', 'ex', 9999) end" 0)");
    std::optional<Session> session;
    REQUIRE(eventually([&] {
      put_rows(server.url(), {1, 2});
      server.cli("pexpire hotrow:default:0 500");
      session.emplace(table_on(server.url()));
      session->find({0, 1});
      return session->peek({0, 1}).hits == std::vector{1, 1};
    }));
    std::this_thread::sleep_for(502ms);
    CHECK(session->peek({0, 1}).hits == std::vector{0, 1});
    CHECK(session->find({0, 1}).hits == std::vector{0, 1});
  }

  TEST_CASE("the first time to live in a database is noticed while a table runs") {
    const Server server({"--enable-debug-command", "yes"});
    REQUIRE(server.cli("debug set-active-expire 0") == "OK");
    put_rows(server.url(), {1});
    Session session(table_on(server.url()));
    REQUIRE(gets_cached(session, 0));
    CHECK(server.cli("info commandstats").find("pttl") == std::string::npos);
    server.cli("pexpire hotrow:default:0 300");
    CHECK(eventually([&] { return session.find({0}).hits[0] == 0; }));
  }

  TEST_CASE("update and accumulate keep a row's time to live") {
    const Server server;
    Session session(table_on(server.url()));
    session.update({0, 1}, {1, 1});
    server.cli("expire hotrow:default:0 9999");
    session.update({0, 1, 2}, {2, 3, 4});
    session.accumulate({0, 1}, {10, 10});
    CHECK(session.find({0, 1, 2}).rows == Values{12, 13, 4});
    CHECK(std::stoi(server.cli("ttl hotrow:default:0")) > 9000);
    CHECK(server.cli("ttl hotrow:default:1") == "-1");
  }

  TEST_CASE("without CLIENT TRACKING, max_age_ms bounds a row's age") {
    std::optional<Server> server;
    SUBCASE("forbidden") {
      REQUIRE(server.emplace().cli("acl setuser default '-client|tracking'") == "OK");
    }
    SUBCASE("absent") {
      server.emplace(std::vector<std::string>{"--rename-command", "CLIENT", ""});
    }
    CHECK_FAILS(table_on(server->url()), "max_age_ms");
    put_rows(server->url(), {1});
    Session session(table_on(server->url() + "&max_age_ms=200"));
    REQUIRE(gets_cached(session, 0));
    put_rows(server->url(), {2});
    std::this_thread::sleep_for(200ms);
    CHECK(session.find({0}).rows == Values{2});
  }
}

}  // namespace
}  // namespace hotrow::test
