#include <thread>

#include "cache/request.hpp"
#include "store/store_rig.hpp"

namespace hotrow::test {
namespace {

using namespace std::chrono_literals;

bool was_read(const Server& server) {
  return server.cli("info commandstats").find("cmdstat_mget:") != std::string::npos;
}

/// Returns once the server has read the ticket's rows, and resets its statistics.
Request fetched_ahead(const Server& server, Session& session, const KeyList& keys) {
  server.cli("config resetstat");
  Request request(session, keys);
  REQUIRE(eventually([&] { return was_read(server); }));
  server.cli("config resetstat");
  return request;
}

TEST_SUITE("valkey") {
  TEST_CASE("a commit reads only what has changed in the store since the ticket's fetch") {
    const Server server;
    put_rows(server.url(), {0, 1, 2, 3});
    const Table table = table_on(server.url());
    Session session(table);
    CHECK(fetched_ahead(server, session, {0, 1}).commit(session) == Values{0, 1});
    CHECK(!was_read(server));

    Request request = fetched_ahead(server, session, {2, 3});
    put_rows(server.url(), {10, 11, 12});
    REQUIRE(eventually([&] { return session.find({0}).rows == Values{10}; }));
    CHECK(request.commit(session) == Values{12, 3});
  }

  TEST_CASE("a ticket's rows are not used beyond max_age_ms") {
    const Server server;
    put_rows(server.url(), {5});
    Session session(table_on(server.url() + "&max_age_ms=20"));
    Request request = fetched_ahead(server, session, {0});
    std::this_thread::sleep_for(20ms);
    CHECK(request.commit(session) == Values{5});
    CHECK(was_read(server));
  }

  TEST_CASE("a ticket's rows are not used once a fetch has met a new header") {
    const Server server;
    put_rows(server.url(), {0, 1});
    Session session(table_on(server.url()));
    Request request = fetched_ahead(server, session, {0});
    connect(server.url())->set_header({8, Dtype::float32});
    CHECK_FAILS(session.find({1}), "8 bytes in a row");
    CHECK_FAILS(request.commit(session), "8 bytes in a row");
  }
}

}  // namespace
}  // namespace hotrow::test
