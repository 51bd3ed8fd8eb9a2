#include <csignal>
#include <cstdio>

#include "hostsim/store/store.hpp"
#include "hotrow/admin/client.hpp"
#include "hotrow/spec/error.hpp"
#include "store/server.hpp"
#include "support/command.hpp"

namespace hotrow::test {
namespace {

std::string npy(const std::string& type, const std::string& shape, const std::string& values,
                bool fortran = false) {
  const std::string header =
      concat("{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
             ", 'shape': (", shape, "), }\n");
  return concat("\x93NUMPY\x01", '\0', static_cast<char>(header.size()), '\0', header, values);
}

/// Rows of 8 bytes that differ.
std::string numbered_table(int rows) {
  std::string values;
  for (int row = 0; row < rows; ++row) values += concat(10'000'000 + row);
  return npy("<f4", concat(rows, ", 2"), values);
}

TEST_SUITE("valkey") {
  TEST_CASE("load writes a table however it was saved, and replaces none unasked") {
    const Server server;
    const TemporaryFolder folder;
    const auto load = [&](const std::string& bytes, const Words& more = {}) {
      Words words{"load", folder.write("t.npy", bytes), "--store", server.url()};
      words.insert(words.end(), more.begin(), more.end());
      return words;
    };
    check_bad_input({"load", folder.path("absent.npy"), "--store", server.url()}, "absent.npy: ");
    check_bad_input(load(npy("<f2", "3, 2", "abcdefghijk")), "cut short");
    check_bad_input(load(npy("<U2", "1, 1", "abcdefgh")), "must hold numbers");
    check_bad_input(load(npy("|u1", "1, 3", "abc")), "even number");
    check_bad_input(load(numbered_table(2), {"--dtype", "float16"}), "not converted");
    check_bad_input(load(numbered_table(2), {"--ids", folder.write("ids", "5\n5\n")}),
                    "1 distinct");
    check_bad_input(load(numbered_table(2), {"--ids", folder.write("ids", "a1\nb2\n")}), "decimal");
    CHECK(server.cli("dbsize") == "0");

    CHECK(report_of(load(npy("<f2", "3, 2", "abcdefghijkl")))["value_dtype"] == "float16");
    check_bad_input(load(numbered_table(2)), "--force");
    CHECK(server.cli("get hotrow:default:1") == "efgh");
    report_of(load(npy(">f2", "3, 2", "bafejidchglk", true), {"--table", "swapped"}));
    CHECK(server.cli("get hotrow:swapped:1") == "efgh");
    server.cli("set hotrow:trained:77 abcd");
    check_bad_input(load(numbered_table(2), {"--table", "trained"}), "exists");

    CHECK(report_of(load(numbered_table(2), {"--force"}))["removed_rows"] == 1);
    CHECK(server.cli("mget hotrow:default:2 hotrow:default:1 hotrow:swapped:2") ==
          "\n10000001\nijkl");
    CHECK(server.cli("hget hotrow:default row_bytes") == "8");
  }

  TEST_CASE("an interrupted load is refused until the table is loaded again") {
    const Server server;
    const TemporaryFolder folder;
    const std::string table = folder.write("t.npy", numbered_table(70'000));
    const Words load{"load", table, "--store", server.url()};
    const Words replay{"replay", folder.write("ids", "1\n69999\n"), "--store", server.url()};
    for (const bool force : {false, true}) {
      Child loader([&] {
        load_table(table, {server.url()},
                   {.force = force, .on_progress = [](double) { raise(SIGKILL); }});
        return 0;
      });
      CHECK(!loader.succeeded());
      check_bad_input(replay, "incomplete");
      check_bad_input(load, "--force");
      report_of(load + Words{"--force"});
      CHECK(report_of(replay)["source_hits"] == 2);
    }
  }

  TEST_CASE("replay takes a trace's ids for the store's keys, and verifies against the store") {
    Server server;
    const TemporaryFolder folder;
    std::string ids = "-1\n-2\n9223372036854775808\n";
    for (int i = 0; i < 6000; ++i) ids += concat(i * i % 397 * 1000, '\n');
    const std::string trace = folder.write("trace.txt", ids);
    const int distinct = report_of({"inspect", trace})["distinct"];
    report_of({"load", folder.write("t.npy", numbered_table(distinct)), "--store", server.url(),
               "--ids", trace});
    CHECK(server.cli("mget hotrow:default:-1 hotrow:default:-9223372036854775808") ==
          "10000000\n10000002");
    REQUIRE(server.cli("del hotrow:default:-2") == "1");

    Words replay{"replay", trace, "--store", server.url(), "--capacity", "64", "--batch", "50"};
    const json plain = report_of(replay);
    replay.insert(replay.end(), {"--verify", "--engine", "reference"});
    const json verified = report_of(replay);
    CHECK(verified["keys"] == 6003);
    CHECK(verified["row_bytes"] == 8);
    CHECK(verified["source_misses"] == 1);
    CHECK((verified["hits"] > 0 && verified["host_hits"] > 0));
    CHECK(verified["fetched_rows"] ==
          verified["host_hits"].get<int>() + verified["source_hits"].get<int>() + 1);
    CHECK(verified["digest"] == plain["digest"]);

    check_bad_input({"replay", trace, "--store", server.url(), "--row-bytes", "16"}, "has 8 bytes");
    check_bad_input({"replay", trace, "--table", "t"}, "need --store");
    server.kill();
    check_bad_input(replay, "refused");
  }

  TEST_CASE("serve outlasts an outage, takes commands, and shows no password") {
    Server server;
    const TemporaryFolder folder;
    const std::string url = "redis://:secret@" + server.url().substr(sizeof "redis:/");
    report_of({"load", folder.write("t.npy", numbered_table(500)), "--store", url});
    const std::string workload = folder.write("w.yaml", "rows: 500\nbatch: 100\nbatches: 20\n");
    const std::string socket = folder.path("socket");
    Child serve([&] {
      if (std::freopen(folder.path("errors").c_str(), "w", stderr) == nullptr) return 1;
      const Outcome outcome = run({"serve", workload, "--store", url, "--socket", socket, "--rate",
                                   "20k", "--host-cache-size", "0"});
      folder.write("log", outcome.out + outcome.err);
      return std::fflush(stderr) | outcome.status;
    });
    REQUIRE(eventually([&] { return run({"admin", "--socket", socket, "stats"}).status == 0; }));
    admin::Client client({.socket = socket});
    std::string shown;
    const auto ask = [&](const std::string& line) {
      const json reply = json::parse(client.request(line));
      REQUIRE_MESSAGE(reply["ok"] == true, line, ": ", reply.dump());
      shown += reply.dump();
      return reply;
    };
    const auto tiers = [&] { return ask("stats")["tiers"]; };
    ask("record start " + folder.path("live.hotrow"));
    CHECK(eventually([&] { return tiers()["source_hits"] > 500; }));
    ask("save " + folder.path("snapshot"));

    server.kill();
    CHECK(eventually([&] { return tiers()["source_errors"] > 0 && tiers()["on_track"] == false; }));
    server.start();
    CHECK(eventually(
        [&] { return tiers()["on_track"] == true && ask("stats")["resident_rows"] > 0; }));
    ask("record stop");
    ask("prefetch 499");
    CHECK(ask("load " + folder.path("snapshot"))["loaded"] > 0);
    ask("config");
    serve.signal(SIGTERM);
    CHECK(serve.succeeded());

    const Words replay{"replay", folder.path("live.hotrow"), "--verify"};
    CHECK(report_of(replay)["live_batches_checked"] > 0);
    CHECK(report_of(replay + Words{"--store", url})["source_writes"] == 0);
    for (const char* file : {"log", "errors", "live.hotrow"}) shown += read_file(folder.path(file));
    CHECK(shown.find("batches are failing") != std::string::npos);
    CHECK(shown.find("secret") == std::string::npos);
  }

  TEST_CASE("a pooled workload verifies against a store") {
    const Server server;
    const TemporaryFolder folder;
    report_of({"load", folder.write("t.npy", numbered_table(500)), "--store", server.url()});
    const std::string workload =
        folder.write("w.yaml", "rows: 500\nalpha: 1.05\nbatch: 120\nbatches: 20\nbag: 6\n");
    const json plain = report_of({"replay", workload, "--store", server.url()});
    CHECK(plain["keys"] == 2400);
    CHECK(report_of({"replay", workload, "--store", server.url(), "--verify"})["digest"] ==
          plain["digest"]);
  }
}

}  // namespace
}  // namespace hotrow::test
