#include <atomic>
#include <thread>

#include "store/store_rig.hpp"

namespace hotrow::test {
namespace {

constexpr store::TableHeader kFloats{16, Dtype::float32};
constexpr store::TableHeader kHalves{16, Dtype::float16};

void write_all(store::TableLoad& load, float value, std::size_t rows = 100) {
  const Values elements(4 * rows, value);
  load.write(key_range(0, rows), rows_of(host_span(elements), 4));
}

void load(const std::string& url, const store::TableHeader& header, float value) {
  store::TableLoad load(*connect(url), header);
  write_all(load, value);
  load.finish();
}

Config config_of(Dtype dtype, std::size_t row_bytes = 16) {
  return {.capacity = 256, .row_size_in_bytes = row_bytes, .value_dtype = dtype};
}

TEST_SUITE("valkey") {
  TEST_CASE("a table of another format is refused by new readers, old readers and writers") {
    const Server server;
    load(server.url(), kFloats, 3);
    const auto source = connect(server.url());
    Session old(Table(kConfig, {.engine = EngineKind::cpu, .source = source}));
    Session untyped(table_on(server.url(), config_of(Dtype::unknown)));
    REQUIRE(gets_cached(old, 1));
    CHECK_FAILS(table_on(server.url(), config_of(Dtype::float32, 32)), "has 16 bytes in a row");

    load(server.url(), kHalves, 4);
    CHECK_FAILS(table_on(server.url()), "value_dtype float16, but this table was made for float32");
    Session fitting(
        Table(config_of(Dtype::float16), {.engine = EngineKind::cpu, .source = source}));
    CHECK(fitting.find({2}).hits[0] == 1);
    CHECK_FAILS(old.find({2}), "float16");
    CHECK_FAILS(old.find({1}), "float16");
    CHECK_FAILS(untyped.find({2}), "made for float32");
    CHECK_FAILS(old.update({1}, {5}), "float16");
    CHECK_FAILS(old.accumulate({1}, {5}), "float16");
    CHECK(fitting.find({1}).rows == Values{4});

    source->set_header({16, Dtype::unknown});
    CHECK_FAILS(old.find({2}), "value_dtype unknown");
    load(server.url(), kFloats, 6);
    CHECK(old.find({1, 2}).rows == Values{6, 6});
  }

  TEST_CASE("a reader whose rows are all cached notices a new header") {
    const Server server;
    load(server.url(), kFloats, 3);
    Session session(table_on(server.url()));
    REQUIRE(gets_cached(session, 1));
    server.cli("hset hotrow:default value_dtype bfloat");
    CHECK(eventually([&] { return !failure_of([&] { session.find({1}); }).empty(); }));
    server.cli("hset hotrow:default value_dtype float32 version 3");
    CHECK_FAILS(session.find({1}), "layout version");
    server.cli("hset hotrow:default version 2 row_bytes 16x");
    CHECK_FAILS(session.find({1}), "row_bytes");
  }

  TEST_CASE("a table is incomplete until its load ends, and loads that overlap leave it so") {
    const Server server;
    load(server.url(), kFloats, 1);
    Session session(table_on(server.url()));
    store::TableLoad first(*connect(server.url()), kFloats);
    write_all(first, 2, 50);
    CHECK_FAILS(session.find({0, 99}), "incomplete");
    CHECK_FAILS(session.update({0}, {9}), "incomplete");
    CHECK_FAILS(table_on(server.url()), "incomplete");

    load(server.url(), kFloats, 3);
    CHECK(session.find({0, 99}).rows == Values{3, 3});
    CHECK_FAILS(write_all(first, 2, 50), "another program");
    CHECK_FAILS(session.find({1, 98}), "incomplete");

    store::TableLoad flushed(*connect(server.url()), kFloats);
    server.cli("flushall");
    CHECK_FAILS(flushed.finish(), "another program");
    CHECK_FAILS(table_on(server.url()), "incomplete");
  }

  TEST_CASE("no fetch from a cluster mixes the rows of two loads") {
    const Cluster cluster;
    const std::string url = cluster.nodes[0].url();
    load(url, kFloats, 0);
    std::atomic<int> whole = 0;
    std::atomic<int> mixed = 0;
    const auto source = connect(url);
    const std::jthread reader([&](const std::stop_token& stop) {
      for (Values rows(400); !stop.stop_requested(); std::this_thread::yield()) {
        std::vector<std::uint64_t> found(2);
        const auto fetch = [&] {
          source->fetch(key_range(0, 100), rows_of(host_span(rows), 4), host_span(found));
        };
        if (failure_of(fetch).empty()) ++(rows == Values(400, rows[0]) ? whole : mixed);
      }
    });
    for (int version = 1; version <= 3; ++version) {
      load(url, kFloats, static_cast<float>(version));
      const int before = whole;
      CHECK(eventually([&] { return whole > before + 1; }));
    }
    CHECK(mixed == 0);
  }

  TEST_CASE("cached rows do not outlast a swap of databases") {
    const Server server;
    const std::string other = "redis://" + server.address() + "/1?timeout_ms=30000";
    SUBCASE("which the headers show, to a user who may not ask for statistics") {
      load(server.url(), kFloats, 1);
      load(other, kFloats, 2);
      server.cli("acl setuser default -info");
    }
    SUBCASE("which only the server's statistics show") {
      put_rows(server.url(), {1});
      put_rows(other, {2});
    }
    Session session(table_on(server.url()));
    REQUIRE(gets_cached(session, 0));
    REQUIRE(server.cli("swapdb 0 1") == "OK");
    CHECK(eventually([&] { return session.find({0}).rows == Values{2}; }));
    CHECK(gets_cached(session, 0));
  }

  TEST_CASE("a table of each layout opens whole") {
    for (const char* version : {"1", "2"}) {
      const Server server;
      server.cli(concat("< traces/samples/store-v", version, ".txt"));
      REQUIRE(server.cli("hget hotrow:items version") == version);
      const std::string url = server.url() + "&table=items";
      const store::TableHeader header = connect(url)->header().value();
      CHECK((header.row_bytes == 16 && header.value_dtype == Dtype::float32));
      Session session(table_on(url));
      CHECK(session.find({0, -7, 4611686018427387904}).rows == Values{1.5, -2, 3});
      session.accumulate({0}, {1});
      CHECK(session.find({0}).rows == Values{2.5});
      CHECK_FAILS(table_on(url, config_of(Dtype::float16)), "float32");
    }
  }
}

}  // namespace
}  // namespace hotrow::test
