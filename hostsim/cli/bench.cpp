#include "hostsim/bench/bench.hpp"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

using bench::Ceilings;
using bench::Result;

std::string fixed(std::optional<double> value, double unit, int digits, const char* suffix = "") {
  return value ? concat(std::fixed, std::setprecision(digits), *value / unit, suffix) : "-";
}

void print_row(std::ostream& out, std::initializer_list<std::string> cells) {
  out << std::left << std::setw(23) << *cells.begin() << std::right;
  for (const std::string& cell : std::span(cells).subspan(1)) out << std::setw(10) << cell;
  out << '\n' << std::flush;
}

std::optional<double> hit_rate_of(const Result& result) {
  return result.counters.keys() == 0 ? std::nullopt : std::optional(result.counters.hit_rate());
}

double microseconds_per_call(const Result& result) {
  return result.seconds * 1e6 / static_cast<double>(result.calls);
}

void print_result(std::ostream& out, const Result& result) {
  const std::string verdict =
      result.mismatches == 0 ? "right" : concat(result.mismatches, " WRONG");
  if (result.inserts_per_second) {
    out << std::left << std::setw(23) << result.name << " M keys/s: insert "
        << fixed(result.inserts_per_second, 1e6, 0) << ", find hit "
        << fixed(result.keys_per_second(), 1e6, 0) << ", find miss "
        << fixed(result.misses_per_second, 1e6, 0) << "; " << verdict << '\n'
        << std::flush;
    return;
  }
  print_row(out, {result.name, fixed(result.keys_per_second(), 1e6, 1),
                  fixed(result.ceiling_keys_per_second, 1e6, 0),
                  fixed(result.no_cache_keys_per_second, 1e6, 1),
                  fixed(microseconds_per_call(result), 1, 1),
                  fixed(result.latencies.microseconds_at(0.5), 1, 1),
                  fixed(result.latencies.microseconds_at(0.99), 1, 1),
                  fixed(hit_rate_of(result), 0.01, 2, "%"),
                  format_count(result.counters.fetched_rows / result.calls),
                  format_count(result.rows_moved_by_threads / result.calls),
                  fixed(result.host_cpu_seconds, result.seconds, 1), verdict});
}

Report report_of(const Result& result) {
  Report report{{"name", result.name}, {"keys_per_second", result.keys_per_second()}};
  const auto add = [&](const char* name, std::optional<double> value) {
    if (value) report[name] = *value;
  };
  add("inserts_per_second", result.inserts_per_second);
  add("misses_per_second", result.misses_per_second);
  add("ceiling_keys_per_second", result.ceiling_keys_per_second);
  add("no_cache_keys_per_second", result.no_cache_keys_per_second);
  add("p50_us", result.latencies.microseconds_at(0.5));
  add("p99_us", result.latencies.microseconds_at(0.99));
  add("hit_rate", hit_rate_of(result));
  if (!result.inserts_per_second) {
    report.update({{"keys", result.keys},
                   {"calls", result.calls},
                   {"call_us", microseconds_per_call(result)},
                   {"fetched_rows", result.counters.fetched_rows},
                   {"rows_moved_by_threads", result.rows_moved_by_threads},
                   {"host_cpu_seconds", result.host_cpu_seconds}});
  }
  report["mismatches"] = result.mismatches;
  return report;
}

Report report_of(const Ceilings& ceilings) {
  return {{"row_bytes", ceilings.row_bytes},
          {"table_bytes", ceilings.table_bytes},
          {"link_bytes_per_second", ceilings.link_bytes_per_second},
          {"host_rows_per_second", ceilings.host_rows_per_second},
          {"device_rows_per_second", ceilings.device_rows_per_second}};
}

void print_ceilings(std::ostream& out, const Ceilings& ceilings) {
  out << "  [" << ceilings.row_bytes << "-byte rows of " << format_bytes(ceilings.table_bytes)
      << ": link " << fixed(ceilings.link_bytes_per_second, 1e9, 1) << " GB/s, random host reads "
      << fixed(ceilings.host_rows_per_second, 1e6, 0) << " M rows/s, gather in GPU memory "
      << fixed(ceilings.device_rows_per_second, 1e6, 0) << " M rows/s]\n";
}

bench::Settings settings_of(const CommandLine& line) {
  const auto count = [&](const char* name, std::size_t least, std::size_t most) {
    const std::size_t value = line.has(name) ? line.size(name) : least;
    require(value >= least && value <= most, "--", name, " must be from ", least, " to ", most);
    return value;
  };
  bench::Settings settings{
      .engine = engine_option(line),
      .tables = count("tables", 1, kMaxTables),
      .contexts = count("contexts", 1, 64),
      .tickets = count("tickets", 0, kMostTickets),
      .sparse_ids = line.has("sparse-ids"),
      .ragged = line.has("ragged"),
      .edit_config = [&](Config& config) { config = edited_config(line, config); }};
  if (line.has("table-size")) settings.table_bytes = count("table-size", 1, std::size_t{1} << 46);
  if (line.has("batch")) settings.batch = count("batch", 1, kMaxBatchKeys);
  if (line.has("batches")) settings.batches = count("batches", 2, std::size_t{1} << 32);
  if (line.has("cache-share")) {
    settings.cache_share = line.number("cache-share");
    require(settings.cache_share > 0 && settings.cache_share <= 2,
            "--cache-share must be above 0 and at most 200%");
  }
  constexpr std::string_view kWidths[] = {"32", "64"};
  settings.key_bytes = 4 << index_of_name("--key-bits value", line.text("key-bits"), kWidths);
  if (line.has("alpha")) {
    settings.alpha = line.number("alpha");
    require(settings.alpha >= 0 && settings.alpha <= 10, "--alpha must be from 0 to 10");
  }
  if (line.has("keys-in")) {
    constexpr std::string_view kSpaces[] = {"host", "pinned"};
    const bool pinned = index_of_name("--keys-in value", line.text("keys-in"), kSpaces) == 1;
    settings.key_space = pinned ? MemorySpace::pinned : MemorySpace::host;
  }
  return settings;
}

}  // namespace

int bench_command(CommandLine& line) {
  line.flag("list", "print the names and their groups");
  add_engine_option(line);
  line.option("table-size", "BYTES", "the host table [32GiB; for hits, 4Mi rows]");
  line.option("cache-share", "SHARE", "the cache's bytes over the table's: 10%");
  line.option("batch", "N", "keys in a batch");
  line.option("batches", "N", "batches of a workload, the last 100 timed [3000]");
  line.option("key-bits", "32|64", "the width of dense keys", "64");
  line.option("alpha", "A", "Zipf's exponent, from 0 (uniform) to 10 (one hot key)");
  line.option("keys-in", "host|pinned", "keep keys and offsets in ordinary or pinned host memory");
  line.flag("sparse-ids", "address the backing tables by random 64-bit ids");
  line.flag("ragged", "give bags unequal lengths, by offsets");
  line.option("tables", "N", "cut the table into so many, which share the cache");
  line.option("contexts", "N", "contexts that take the lookups in turn");
  line.option("tickets", "N", "keep so many lookups in flight, as tickets");
  add_config_edits(line);
  line.parse(0, CommandLine::kAnyNumber);

  if (line.has("list")) {
    Report report;
    for (const auto& [group, name] : bench::case_names()) {
      report["benchmarks"].push_back({{"name", name}, {"group", group}});
    }
    print_report(line, report);
    return kSuccess;
  }

  const bench::Settings settings = settings_of(line);
  std::ostream& out = line.json() ? std::cerr : std::cout;
  out << "engine " << name_of(settings.engine)
      << (settings.engine == EngineKind::gpu ? ""
                                             : ": without a GPU, the cases run at a small size")
      << "\nThe first three figures are M keys/s; fetched and threaded are rows a call.\n\n";
  print_row(out, {"name", "speed", "ceiling", "no cache", "us/call", "p50 us", "p99 us", "hit rate",
                  "fetched", "threaded", "CPU cores", "rows"});

  Report report{{"engine", name_of(settings.engine)},
                {"results", Report::array()},
                {"ceilings", Report::array()},
                {"skipped", Report::array()}};
  bool all_right = true;
  const auto on_result = [&](const Result& result) {
    print_result(out, result);
    report["results"].push_back(report_of(result));
    all_right = all_right && result.mismatches == 0;
  };
  const auto on_ceilings = [&](const Ceilings& ceilings) {
    print_ceilings(out, ceilings);
    report["ceilings"].push_back(report_of(ceilings));
  };
  const auto on_skip = [&](const std::string& name, const std::string& reason) {
    out << std::left << std::setw(23) << name << " skipped: " << reason << '\n';
    report["skipped"].push_back({{"name", name}, {"reason", reason}});
  };
  bench::run(line.operands(), settings, {on_result, on_ceilings, on_skip});
  if (line.json()) print_report(line, report);
  return all_right ? kSuccess : kMismatch;
}

}  // namespace hotrow::cli
