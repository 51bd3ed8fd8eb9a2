#include <algorithm>
#include <map>

#include "hostsim/bench/key_batches.hpp"
#include "support/command.hpp"

namespace hotrow::test {
namespace {

/// Checks what holds for every result, and returns them by name.
std::map<std::string, json> results_of(const json& report) {
  std::map<std::string, json> results;
  for (const json& result : report["results"]) {
    CAPTURE(result.dump());
    CHECK(result["mismatches"] == 0);
    CHECK(result["keys_per_second"] > 0);
    results[result["name"]] = result;
  }
  return results;
}

void check_hit_rates(const std::map<std::string, json>& results) {
  CHECK(results.at("pooled")["fetched_rows"] == results.at("steady")["fetched_rows"]);
  CHECK(results.at("cold")["hit_rate"] < results.at("steady")["hit_rate"]);
  CHECK(results.at("churn")["hit_rate"] < results.at("steady")["hit_rate"]);
  CHECK(results.at("skewed")["hit_rate"] > results.at("steady")["hit_rate"]);
  for (const char* name : {"pinned-keys", "host-keys", "sparse-ids", "ragged", "ragged-int4"}) {
    CHECK(results.at(name)["fetched_rows"] == results.at("steady")["fetched_rows"]);
  }
  CHECK(results.at("host-keys").contains("no_cache_keys_per_second"));
  CHECK(!results.at("sparse-ids").contains("no_cache_keys_per_second"));
  CHECK(results.at("uniform")["hit_rate"] < 0.11);
  CHECK(results.at("one-hot-key")["hit_rate"] > 0.999);
  for (const char* name : {"hits-32", "hits-128-learning", "hits-512-sparse"}) {
    CHECK(results.at(name)["hit_rate"] == 1);
  }
}

TEST_CASE("without a GPU, bench runs or skips every case, and says so") {
  const Outcome outcome = run({"bench", "--engine", "cpu", "--json"});
  REQUIRE(outcome.status == cli::kSuccess);
  CHECK(outcome.err.c_str() == doctest::Contains("small size"));
  const json report = json::parse(outcome.out);
  const auto results = results_of(report);
  check_hit_rates(results);
  CHECK(results.at("latency-1k")["p50_us"] <= results.at("latency-1k")["p99_us"]);
  CHECK(results.size() + report["skipped"].size() ==
        report_of({"bench", "--list"})["benchmarks"].size());
  for (const json& skipped : report["skipped"])
    CHECK(skipped["reason"] == "it needs the gpu engine");
}

TEST_CASE("bench takes other shapes") {
  const json report = report_of({"bench",        "pooled",
                                 "hits-32",      "writes",
                                 "--engine",     "cpu",
                                 "--tables",     "3",
                                 "--contexts",   "2",
                                 "--key-bits",   "32",
                                 "--dtype",      "float16",
                                 "--row-bytes",  "66",
                                 "--table-size", "2MiB",
                                 "--batches",    "8",
                                 "--set",        "heuristic.kind=always,max_modify_size=1000"});
  CHECK(results_of(report).size() == 9);
}

TEST_CASE("bench combines its corners") {
  const json report = report_of(
      Words{"bench", "pooled", "churn", "hits", "writes", "latency-1k-updates", "--engine", "cpu"} +
      Words{"--sparse-ids", "--ragged", "--keys-in", "pinned", "--alpha", "0.5", "--tables", "3"} +
      Words{"--table-size", "1MiB", "--batches", "8", "--batch", "100"});
  CHECK(results_of(report).at("pooled")["keys"] == 4 * 128);
}

TEST_CASE("ragged bags cover their batch, and some are empty and a few long") {
  const bench::KeyBatches keys({.rows = 100, .batch = 1 << 17, .bag = 32}, 5, 2,
                               {.engine = EngineKind::cpu, .ragged = true});
  const Indices offsets = keys.pooling(1).offsets;
  REQUIRE(offsets.size == 4097);
  CHECK(offsets[0] == 0);
  CHECK(offsets[4096] == 1 << 17);
  std::vector<std::int64_t> lengths(4096);
  for (std::size_t bag = 0; bag < 4096; ++bag) lengths[bag] = offsets[bag + 1] - offsets[bag];
  std::ranges::sort(lengths);
  CHECK(lengths[0] == 0);
  CHECK(lengths[80] == 0);
  CHECK(lengths[2048] < 16);
  CHECK(lengths[4090] > 500);
}

TEST_CASE("bench refuses what it cannot run") {
  check_bad_input({"bench", "stedy", "--json"}, "steady");
  check_bad_input({"bench", "map-50", "--engine", "cpu", "--json"}, "needs the gpu engine");
  check_bad_input({"bench", "--tables", "0"}, "--tables");
  check_bad_input({"bench", "--alpha", "11"}, "--alpha");
  check_bad_input({"bench", "--keys-in", "pined"}, "pinned");
  check_bad_input({"bench", "--set", "host_thread=2", "--json"}, "host_threads");
}

TEST_CASE("bench finds the rows right on the GPU" * doctest::test_suite("gpu")) {
  const auto results = results_of(
      report_of({"bench", "lookups", "corners", "hits", "writes", "writes-host", "--table-size",
                 "256MiB", "--batch", "16384", "--batches", "30", "--set", "host_threads=2"}));
  check_hit_rates(results);
  CHECK(results.at("steady-no-threads")["rows_moved_by_threads"] == 0);
  CHECK(results.at("steady-4-threads")["fetched_rows"] == results.at("steady")["fetched_rows"]);
}

}  // namespace
}  // namespace hotrow::test
