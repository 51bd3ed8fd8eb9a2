#include <algorithm>

#include "hostsim/sweep/oversized.hpp"
#include "hotrow/io/config_file.hpp"
#include "hotrow/simulator.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"
#include "hotrow/table.hpp"
#include "support/command.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {
namespace {

struct Fixture {
  TemporaryFolder folder;
  std::string workload = folder.write("zipf.yaml", "rows: 20000\nbatch: 512\nbatches: 100\nbag: 4");

  json results(const Words& words) const {
    return report_of(Words{"sweep", workload} + words)["results"];
  }
};

TEST_CASE_FIXTURE(Fixture, "sweep runs the very policy that replay does") {
  for (const json& result : results({"--capacities", "1000", "--policies", "all", "--set",
                                     "seed=3,heuristic.threshold=0.1"})) {
    CAPTURE(result.dump());
    CHECK(result["cold_misses"].get<int>() + result["capacity_misses"].get<int>() +
              result["conflict_misses"].get<int>() ==
          result["fetched_rows"]);
    if (result["cache_bytes"].is_null()) continue;
    const json replayed = report_of(
        {"replay", workload, "--engine", "cpu", "--cache-size", result["cache_bytes"].dump(),
         "--set",
         "seed=3,heuristic.threshold=0.1,heuristic.kind=" + result["policy"].get<std::string>()});
    CHECK(replayed["hits"] == result["hits"]);
    CHECK(replayed["fetched_rows"] == result["fetched_rows"]);
  }
}

TEST_CASE_FIXTURE(Fixture, "capacities are rows, shares or bytes, and no policy beats Belady") {
  const json all =
      results({"--capacities", "5%,64KiB,1000", "--policies", "belady,lru,fifo,s3fifo,adaptive"});
  REQUIRE(all.size() == 10);
  CHECK(all[1]["capacity"] == 1000);
  CHECK(all[8]["cache_bytes"] <= 65536);
  CHECK(all[8]["cache_bytes"] > 60000);
  for (std::size_t i = 2; i < all.size(); ++i)
    CHECK(all[i]["fetched_rows"] > all[i % 2]["fetched_rows"]);
  CHECK(results({"--policies", "lru"}).back()["capacity_misses"] == 0);
}

TEST_CASE_FIXTURE(Fixture, "the least capacity reaches the target, and a little less does not") {
  const json least = report_of(
      {"sweep", workload, "--policies", "lru,never", "--target-hit-rate", "70%"})["least"];
  const int rows = least[0]["least_capacity"];
  const json near = results(
      {"--policies", "lru", "--capacities", concat(rows - std::max(16, rows / 100), ',', rows)});
  CHECK(near[0]["hit_rate"] < 0.7);
  CHECK(near[1]["hit_rate"] >= 0.7);
  CHECK(least[1]["reaches_target"] == false);
}

TEST_CASE_FIXTURE(Fixture, "with --table-rows, a log's ids meet in the sets of the live cache") {
  std::vector<RowId> ids(4096);
  std::string pass;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    pass += concat(ids[i] = random_bits(1, i) % 1'000'000, '\n');
  }
  workload = folder.write("log", pass + pass + pass + pass + pass);
  Simulator live(4096, {}, 0, 1'000'000);
  for (int round = 0; round < 5; ++round) live.find(ids);
  CHECK(live.counters().hits < 15'000);

  const Words kept{"--table-rows", "1M", "--policies", "adaptive"};
  CHECK(results(kept + Words{"--capacities", "4096"})[0]["hits"] == live.counters().hits);
  CHECK(results(kept + Words{"--capacities", "1%"})[0]["capacity"] == 10'000);
  CHECK(report_of({"replay", workload, "--table-rows", "1M", "--capacity", "4096", "--engine",
                   "cpu", "--row-bytes", "4"})["hits"] == live.counters().hits);
  check_bad_input({"sweep", workload, "--table-rows", "1000"}, "not one of the 1000 rows");
  check_bad_input({"sweep", workload, "--table-rows", "1M,1M"}, "each of the 1 tables");
}

TEST_CASE_FIXTURE(Fixture,
                  "caches far larger than the trace are not simulated, and count the same") {
  workload = folder.write("wide.yaml", "rows: 64Mi\nbatch: 512\nbatches: 20");
  const Words policies{"--policies", "adaptive,always"};
  json simulated = results(policies + Words{"--capacities", "1Mi"});
  json both = results(policies + Words{"--capacities", "1Mi,64Mi"});
  CHECK(both[0] == simulated[0]);
  CHECK(both[2] == simulated[1]);

  sweep::Sample sample({workload}, {}, 1, false);
  const std::vector runs = sweep::without_oversized({{{}, 1024}, {{}, 1 << 26}}, sample, 0);
  CHECK(runs[0].policy.family == sweep::Policy::Family::hotrow);
  CHECK(runs[1].policy.family == sweep::Policy::Family::lru);
  check_bad_input({"sweep", workload, "--policies", "all"}, "give smaller capacities");
  CHECK(report_of({"tune", workload, "--out", folder.path("out.yaml"), "--capacity",
                   "64Mi"})["written"] == "untuned");
}

TEST_CASE_FIXTURE(Fixture, "a sample estimates the whole") {
  workload = folder.write("large.yaml", "rows: 400k\nbatch: 4096\nbatches: 200");
  const Words words{"--capacities", "10%", "--policies", "adaptive,lru"};
  const json exact = results(words);
  const json sampled = results(words + Words{"--sample", "10%"});
  for (const int run : {0, 1}) {
    CHECK(sampled[run]["capacity"] == 40000);
    for (const char* field : {"hits", "fetched_rows", "cold_misses"}) {
      CHECK(sampled[run][field].get<double>() ==
            doctest::Approx(exact[run][field].get<double>()).epsilon(0.03));
    }
  }
}

TEST_CASE_FIXTURE(Fixture, "sweep writes CSV and a plot, and replaces neither unasked") {
  const std::string named = folder.write("a<b>&\xFF.txt", "1\n2\n1\n");
  const Words words{
      "sweep", named,   "--capacities",         "1,2",    "--policies",          "lru", "--batch",
      "1",     "--csv", folder.path("out.csv"), "--plot", folder.path("out.svg")};
  report_of(words);
  const std::string csv = read_file(folder.path("out.csv"));
  CHECK(csv.starts_with("policy,capacity,cache_bytes,hits,hit_rate,fetched_rows,"));
  CHECK(csv.c_str() == doctest::Contains("\nlru,1,,0,0.0,3,2,1,0\n"));
  const std::string svg = read_file(folder.path("out.svg"));
  CHECK(svg.c_str() == doctest::Contains(">a&#60;b&#62;&#38;\\xff.txt<"));
  CHECK(svg.find("nan") == std::string::npos);
  check_bad_input(words, "out.svg");
  report_of(words + Words{"--force"});
}

TEST_CASE_FIXTURE(Fixture, "tune writes a config that loads and gives the gain it reports") {
  const std::string out = folder.path("tuned.yaml");
  const json report = report_of({"tune", workload, "--out", out, "--capacity", "512", "--row-bytes",
                                 "64", "--set", "heuristic.kind=always"});
  CHECK(report["gain_share"] > 0);
  CHECK(report["written"] == "best");
  const Config config = io::load_config(out);
  CHECK(name_of(config.heuristic.kind) == report["best"]["kind"].get<std::string>());
  CHECK(Table(config, {.engine = EngineKind::cpu}).capacity() == 512);

  const auto fetched = [&](const std::string& trace) {
    return report_of({"replay", trace, "--config", out, "--engine", "cpu"})["fetched_rows"]
        .get<int>();
  };
  const std::string first_half = folder.write("half.yaml", "rows: 20000\nbatch: 512\nbatches: 50");
  CHECK(fetched(workload) - fetched(first_half) == report["fetched_rows"]["best"]);
  check_bad_input({"tune", workload, "--out", out}, "tuned.yaml");
}

TEST_CASE_FIXTURE(Fixture, "tune keeps the heuristic that does better on the rest") {
  // Holding on to old rows wins the first part, and loses once they have all gone cold.
  workload =
      folder.write("replaced.yaml", "rows: 20000\nbatch: 512\nbatches: 220\nreplace_at: 200");
  const std::string out = folder.path("tuned.json");
  const json report =
      report_of({"tune", workload, "--out", out, "--capacity", "512", "--search-share", "91%"});
  CHECK(report["gain_share"] < 0);
  CHECK(io::load_config(out).heuristic == Heuristic{});
}

TEST_CASE_FIXTURE(Fixture, "sweep and tune name the cause of bad input") {
  const Words sweep{"sweep", workload};
  check_bad_input(sweep + Words{"--policies", "lur"}, "lru");
  check_bad_input(sweep + Words{"--capacities", "0", "--policies", "lru"}, "capacity");
  check_bad_input(sweep + Words{"--capacities", "8"}, "one set");
  check_bad_input(sweep + Words{"--sample", "0"}, "--sample");
  check_bad_input(sweep + Words{"--sample", "1%", "--capacities", "100"}, "larger share");
  check_bad_input(sweep + Words{"--target-hit-rate", "90"}, "--target-hit-rate");
  check_bad_input({"tune", workload}, "--out");
  check_bad_input({"tune", workload, "--out", folder.path("out.yaml"), "--batch", "1M"},
                  "two batches");
  CHECK(folder.file_count() == 1);
}

}  // namespace
}  // namespace hotrow::test
