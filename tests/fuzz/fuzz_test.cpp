#include "hostsim/fuzz/fuzz.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/cores.hpp"
#include "support/command.hpp"
#include "support/temporary_folder.hpp"
#include "support/wrong_engine.hpp"

namespace hotrow::test {
namespace {

constexpr const char* kSample = "traces/failures/journal-hits-uncounted.fuzz.json";

void check_seeds(const FuzzTarget& target, std::uint64_t cases, int jobs) {
  const FuzzResult result = fuzz_cache({.target = target, .cases = cases, .jobs = jobs});
  for (const FuzzFailure& failure : result.failures) {
    FAIL_CHECK("hotrow fuzz --engine " << name_of(target.engine) << " --cases 1 --seed "
                                       << failure.fuzz_case.seed << "\n"
                                       << failure.mismatch.message);
  }
  CHECK(result.cases == cases);
}

void check_saved_failures(EngineKind engine) {
  for (const auto& entry : std::filesystem::directory_iterator("traces/failures")) {
    INFO(entry.path());
    CHECK(run_fuzz_case(load_fuzz_case(entry.path()), {engine}).value_or(Mismatch{}).message == "");
  }
}

TEST_CASE("the cpu engine matches the reference") {
  check_seeds({EngineKind::cpu}, 3000, usable_cores());
  check_saved_failures(EngineKind::cpu);
}

TEST_CASE("the gpu engine matches the reference" * doctest::test_suite("gpu")) {
  // Exact allocations let a memory checker see overruns.
  check_seeds({.engine = EngineKind::gpu, .allocator = default_allocator()}, 20, 1);
  check_saved_failures(EngineKind::gpu);
}

TEST_CASE("large: the gpu engine matches the reference on many seeds" *
          doctest::test_suite("gpu")) {
  check_seeds({EngineKind::gpu}, 500, usable_cores());
}

void check_tiers(EngineKind engine, std::uint64_t cases) {
  const FuzzResult result = fuzz_tiers({.target = {engine}, .cases = cases, .jobs = 2});
  for (const FuzzFailure& failure : result.failures) {
    FAIL_CHECK("hotrow fuzz --target tiers --engine " << name_of(engine) << " --cases 1 --seed "
                                                      << failure.fuzz_case.seed << "\n"
                                                      << failure.mismatch.message);
  }
  CHECK(result.cases == cases);
}

TEST_CASE("a table with a source gives the last writes, with and without tickets") {
  check_tiers(EngineKind::cpu, 200);
}

TEST_CASE("a gpu table with a source gives the last writes" * doctest::test_suite("gpu")) {
  check_tiers(EngineKind::gpu, 20);
}

TEST_CASE("tiers that give a wrong row, or do not erase, are found") {
  const auto message_of = [](const Sabotage& sabotage) {
    const FuzzResult result =
        fuzz_tiers({.target = {EngineKind::cpu, sabotaged(sabotage)}, .cases = 20});
    return result.failures.at(0).mismatch.message;
  };
  const auto spoil = [](EngineContext& right, const Lookup& lookup) {
    right.lookup(lookup);
    if (lookup.output.count != 0) *lookup.output.data ^= std::byte{1};
  };
  const auto keep = [](EngineContext& right, const Write& write) {
    if (write.kind != OperationKind::erase) right.write(write);
  };
  CHECK(message_of({.lookup = spoil}).c_str() == doctest::Contains("last writes"));
  CHECK(message_of({.write = keep}).c_str() == doctest::Contains("the reference has"));
}

TEST_CASE("the seeds reach every setting and operation") {
  std::map<std::string, std::set<std::int64_t>> seen;
  const auto note = [&](const char* what, auto value) {
    seen[what].insert(static_cast<std::int64_t>(value));
  };
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const FuzzCase drawn = generate_fuzz_case(seed);
    const Config& config = drawn.config;
    note("format", config.value_dtype);
    note("heuristic", config.heuristic.kind);
    note("route", 2 * static_cast<int>(config.kernel_mode_type) + (config.modify_on_gpu ? 1 : 0));
    note("threads", std::min(config.host_threads, 2));
    note("tables", std::min<std::size_t>(drawn.tables.size(), 2));
    for (const FuzzTable& table : drawn.tables)
      note("table", 3 * static_cast<int>(table.keys) + static_cast<int>(table.space));
    for (const FuzzStep& planned : drawn.steps) {
      note("operation", planned.step.kind);
      note("pooling", planned.step.pooling);
      note("prelude", planned.prelude);
      note("captured", planned.step.captured);
      note("batch bits", std::bit_width(std::min<std::size_t>(planned.step.keys.size(), 4096)));
      note("full grid", planned.step.keys.size() > 50'000);
    }
  }
  const std::map<std::string, std::size_t> expected{{"format", kDtypeCount},
                                                    {"heuristic", 6},
                                                    {"route", 8},
                                                    {"threads", 4},
                                                    {"tables", 3},
                                                    {"table", 12},
                                                    {"operation", std::size(kOperationNames)},
                                                    {"pooling", 5},
                                                    {"prelude", 4},
                                                    {"captured", 2},
                                                    {"batch bits", 14},
                                                    {"full grid", 2}};
  for (const auto& entry : expected)
    CHECK_MESSAGE(seen[entry.first].size() == entry.second, entry.first);
}

TEST_CASE("a wrong engine is found, and its case is shrunk, saved and replayed") {
  const auto skip_last_key = [](EngineContext& right, Write write) {
    if (write.kind == OperationKind::erase && write.keys.table_ends.empty())
      --write.keys.indices.size;
    right.write(write);
  };
  const FuzzTarget wrong{EngineKind::cpu, sabotaged({.write = skip_last_key})};
  const FuzzResult result = fuzz_cache({.target = wrong, .cases = 100});
  REQUIRE(result.failures.size() == 1);
  const FuzzFailure& failure = result.failures[0];
  CHECK(failure.fuzz_case.steps.size() <= 2);
  CHECK(failure.fuzz_case.steps.back().step.keys.size() == 1);

  const TemporaryFolder folder;
  const std::string path = folder.path("case.fuzz.json");
  save_fuzz_case(path, failure);
  CHECK(run_fuzz_case(load_fuzz_case(path), wrong).value().message == failure.mismatch.message);
  CHECK(report_of({"replay", path, "--engine", "cpu"})["mismatches"] == 0);
}

TEST_CASE("an engine that does not refresh is found") {
  const FuzzTarget wrong{EngineKind::cpu, sabotaged({.refresh = [](EngineContext&) {}})};
  const FuzzResult result = fuzz_cache({.target = wrong, .cases = 100});
  REQUIRE(result.failures.size() == 1);
  CHECK(result.failures[0].fuzz_case.steps.back().step.kind == OperationKind::refresh);
  CHECK(run_fuzz_case(load_fuzz_case("traces/failures/refresh-skipped.fuzz.json"), wrong));
}

TEST_CASE("a case survives saving") {
  const TemporaryFolder folder;
  const std::string path = folder.path("case.fuzz.json");
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const FuzzCase saved = generate_fuzz_case(seed);
    save_fuzz_case(path, {saved});
    CHECK(load_fuzz_case(path) == saved);
  }
}

TEST_CASE("a damaged case is refused with its cause") {
  const TemporaryFolder folder;
  const auto check_edit = [&](const std::string& from, const std::string& to, const char* cause) {
    std::string text = read_file(kSample);
    text.replace(text.find(from), from.size(), to);
    check_bad_input({"replay", folder.write("a.fuzz.json", text), "--engine", "cpu"}, cause);
  };
  check_edit("version\": 1", "version\": 99", "version 99");
  check_edit("\"find\"", "\"fnid\"", "did you mean 'find'");
  check_edit("without_mask", "no_mask", "unknown field");
  check_edit("\"rows\":95", "\"rows\":-1", "rows");
  check_edit("[17]", "[17],\"table_ends\":[0]", "table_ends");
  check_edit("}]\n}", "", "parse error");
}

TEST_CASE("hotrow fuzz reports on each target and refuses bad options") {
  for (const char* target : {"cache", "tiers", "map"}) {
    const auto report =
        report_of({"fuzz", "--seed", "5", "--cases", "7", "--target", target, "--engine", "cpu"});
    CHECK(report["engine"] == "cpu");
    CHECK(report["cases"] == 7);
    CHECK(report["mismatches"] == 0);
  }
  const TemporaryFolder folder;
  check_bad_input({"fuzz", "--config", folder.write("odd.yaml", "row_size_in_bytes: 3")},
                  "row_size_in_bytes");
  check_bad_input({"fuzz", "--target", "cash"}, "did you mean 'cache'");
  check_bad_input({"fuzz", "--target", "tiers", "--config", folder.path("odd.yaml")}, "--config");
  check_bad_input({"fuzz", "--jobs", "0"}, "--jobs");
}

}  // namespace
}  // namespace hotrow::test
