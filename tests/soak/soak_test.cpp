#include "hostsim/soak/soak.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "hostsim/soak/version_oracle.hpp"
#include "support/command.hpp"
#include "support/wrong_engine.hpp"

namespace hotrow::test {
namespace {

using doctest::Contains;

void check_clean_run(const json& report) {
  CAPTURE(report.dump());
  CHECK(report["mismatches"] == 0);
  CHECK(report["writes"] > 0);
  CHECK(report["admin_replies"] > 0);
  CHECK(report["committed_tickets"] > 0);
  CHECK((report["graph_replays"] > 0) == (report["engine"] == "gpu"));
  CHECK((report["resident_kernels"] > 0) == (report["engine"] == "gpu"));
  CHECK(report["checked_rows"]["in_lookups"] > 0);
  CHECK(report["checked_rows"]["in_cache"] > 0);
  REQUIRE(!report["intervals"].empty());
  const json& interval = report["intervals"][0];
  CHECK(interval["host_bytes"] > 1 << 20);
  CHECK(interval["threads"] > 6);
  CHECK(interval["descriptors"] > 6);
  CHECK((interval["gpu_bytes"] > 0) == (report["engine"] == "gpu"));
}

/// All that a soak finds wrong with an engine.
std::string mismatches_of(const Sabotage& sabotage, std::size_t readers = 2) {
  const soak::Outcome outcome =
      soak::run({.config = {.capacity = 64, .row_size_in_bytes = 32, .value_dtype = Dtype::float32},
                 .table_bytes = 512 * 32,
                 .batch = 256,
                 .readers = readers,
                 .seconds = readers == 0 ? 0.3 : 60,
                 .wrap_engine = sabotaged(sabotage)},
                [](const soak::Reading&, const soak::Reading&) {});
  std::string all;
  for (const std::string& mismatch : outcome.mismatches) all += mismatch + '\n';
  return all;
}

TEST_CASE("a soak finds the cpu engine right") {
  const json report = report_of({"soak", "--engine", "cpu", "--seconds", "1", "--interval", "0.5",
                                 "--table-size", "1MiB", "--seed", "7"});
  check_clean_run(report);
  CHECK(report["checked_rows"]["in_table"] == 2048);
}

TEST_CASE("a soak takes other shapes") {
  check_clean_run(report_of({"soak", "--engine", "cpu", "--seconds", "0.3", "--table-size", "100k",
                             "--row-bytes", "36", "--capacity", "50%", "--writers", "3", "--set",
                             "max_modify_size=20"}));
}

TEST_CASE("a soak finds the gpu engine right" * doctest::test_suite("gpu")) {
  check_clean_run(report_of({"soak", "--engine", "gpu", "--seconds", "2", "--interval", "0.5",
                             "--table-size", "256MiB", "--batch", "64Ki"}));
}

TEST_CASE("a soak refuses what it cannot check") {
  check_bad_input({"soak", "--seconds", "0"}, "--seconds");
  check_bad_input({"soak", "--readers", "0"}, "--readers");
  check_bad_input({"soak", "--dtype", "float16"}, "float32");
  check_bad_input({"soak", "--set", "disable_uvm_update=true"}, "disable_uvm_update");
}

TEST_CASE("a soak notices a wrong engine") {
  const auto dropping = [](OperationKind kind) {
    return Sabotage{.write = [kind](EngineContext& right, const Write& write) {
      if (write.kind != kind) right.write(write);
    }};
  };
  const auto spoiling = [](OperationKind kind, void (*spoil)(Rows)) {
    return Sabotage{.lookup = [=](EngineContext& right, const Lookup& lookup) {
      right.lookup(lookup);
      if (lookup.kind == kind) spoil(lookup.output);
    }};
  };
  const auto tear = [](Rows rows) { soak::floats_of(rows, rows.count - 1)[7] += 1; };
  const auto misplace = [](Rows rows) {
    std::memmove(rows[0], rows[rows.count - 1], rows.row_bytes);
  };

  CHECK(mismatches_of(dropping(OperationKind::update)).c_str() == Contains("is stale"));
  CHECK(mismatches_of(dropping(OperationKind::update_accumulate)).c_str() == Contains("is stale"));
  CHECK(mismatches_of(spoiling(OperationKind::find, tear)).c_str() == Contains("is torn"));
  CHECK(mismatches_of(spoiling(OperationKind::find_and_pool, tear)).c_str() == Contains("is torn"));
  CHECK(mismatches_of(spoiling(OperationKind::find, misplace)).c_str() == Contains("invented"));

  // Without readers, only the checks at the end can tell.
  CHECK(mismatches_of(dropping(OperationKind::update), 0).c_str() ==
        Contains("in the backing table"));
  CHECK(mismatches_of(spoiling(OperationKind::peek, tear), 0).c_str() == Contains("in the cache"));
}

TEST_CASE("a soak notices a ticket that gives the rows from the time of its start") {
  std::map<const void*, std::vector<float>> early;
  const auto start = [&](EngineContext& right, const Keys& keys) {
    std::vector<float>& rows = early[keys.indices.data];
    rows.resize(keys.size() * 8);
    right.lookup({OperationKind::find, keys, rows_of(host_span(rows), 8)});
  };
  const auto commit = [&](EngineContext& right, const Lookup& lookup) {
    if (lookup.pools()) return right.lookup(lookup);
    std::ranges::copy(early[lookup.keys.indices.data], soak::floats_of(lookup.output, 0).data());
  };
  const std::string mismatches = mismatches_of({.start = start, .commit = commit}, 1);
  CHECK(mismatches.c_str() == Contains("committed find"));
  CHECK(mismatches.c_str() == Contains("is stale"));
}

TEST_CASE("the oracle allows the versions of a lookup's time and no others, also as they wrap") {
  using Row = std::array<float, 4>;
  std::vector<float> table(4);
  soak::VersionOracle oracle(rows_of(host_span(table), 4));
  const std::int64_t key[] = {0};
  Row row{};
  for (int version = 1; version < 1 << 16; ++version) {
    oracle.start_update(0, row);
    oracle.finish(0);
  }
  const std::uint32_t before = oracle.finished(key);
  Row next{};
  Row repeat{};
  oracle.start_accumulate(0, next);
  oracle.start_accumulate(0, repeat);
  CHECK(repeat == Row{});
  std::ranges::transform(row, next, next.begin(), std::plus());
  CHECK(!oracle.fault(key, row, before));
  CHECK(!oracle.fault(key, next, before));
  oracle.finish(0);
  CHECK(oracle.fault(key, row, oracle.finished(key)).value_or("").c_str() == Contains("stale"));
  for (float& element : next) element += 1;
  CHECK(oracle.fault(key, next, before).value_or("").c_str() == Contains("invented"));
}

}  // namespace
}  // namespace hotrow::test
