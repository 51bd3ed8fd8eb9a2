#include <iomanip>
#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/replay_options.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/fuzz/fuzz.hpp"
#include "hostsim/replay/timing.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::cli {
namespace {

void add_counts(const Table& table, const TableStatus& status, Report& report) {
  const Counters& counters = status.counters;
  report.update({{"heuristic", name_of(table.config().heuristic.kind)},
                 {"table_rows", table.config().uvm_num_rows},
                 {"row_bytes", table.config().row_size_in_bytes},
                 {"capacity", table.capacity()},
                 {"batches", counters.batches},
                 {"keys", counters.keys()},
                 {"hits", counters.hits},
                 {"misses", counters.misses},
                 {"hit_rate", counters.hit_rate()},
                 {"fetched_rows", counters.fetched_rows},
                 {"admitted", counters.admitted},
                 {"evicted", counters.evicted}});
  if (table.engine() == EngineKind::gpu) {
    report["host_threads"] = status.host_threads;
    report["rows_moved_by_threads"] = status.rows_moved_by_threads;
  }
  for (std::size_t index = 0; status.tables.size() > 1 && index < status.tables.size(); ++index) {
    const TableCounters& share = status.tables[index];
    report["tables"].push_back({{"name", table.backing()[index].name},
                                {"hits", share.hits},
                                {"misses", share.misses},
                                {"fetched_rows", share.fetched_rows}});
  }
}

void add_verdict(const std::optional<Mismatch>& mismatch, Report& report) {
  report["mismatches"] = mismatch ? 1 : 0;
  if (mismatch) report["first_mismatch"] = mismatch->message;
}

/// A case holds its own config and tables, and is always verified.
int replay_fuzz_case(const CommandLine& line) {
  require(line.operands().size() == 1, "a fuzz case is replayed alone");
  const FuzzCase fuzz_case = load_fuzz_case(line.operands()[0]);
  const EngineKind engine = engine_option(line);
  const std::optional<Mismatch> mismatch = run_fuzz_case(fuzz_case, {engine});
  Report report{
      {"engine", name_of(engine)}, {"seed", fuzz_case.seed}, {"steps", fuzz_case.steps.size()}};
  add_verdict(mismatch, report);
  print_report(line, report);
  return mismatch ? kMismatch : kSuccess;
}

}  // namespace

int replay_command(CommandLine& line) {
  add_replay_options(line);
  line.parse(1, CommandLine::kAnyNumber);
  if (is_fuzz_case(line.operands()[0])) return replay_fuzz_case(line);

  std::unique_ptr<PlayableTrace> trace;
  std::unique_ptr<Player> player;
  const double setup_seconds = seconds_of([&] {
    trace = open_playable(line);
    player = make_player(line, trace->info());
  });
  const ReplayResult result = [&] {
    Progress progress("replay");
    return player->replay(*trace->open(), [&](double share) { progress.set(share); });
  }();

  Report report{{"engine", name_of(player->table().engine())}};
  add_counts(player->table(), result.status, report);
  add_tiers(player->table(), result.status, report);
  report["setup_seconds"] = setup_seconds;
  report["seconds"] = result.seconds;
  report["keys_per_second"] = static_cast<double>(result.status.counters.keys()) / result.seconds;
  if (const auto median = player->latencies().microseconds_at(0.5)) {
    report["p50_us"] = *median;
    report["p99_us"] = *player->latencies().microseconds_at(0.99);
  }
  report["verified"] = line.has("verify");
  if (line.has("verify") && trace->info().recorded) {
    report["live_batches_checked"] = result.live_batches_checked;
  }
  add_verdict(result.mismatch, report);
  report["digest"] =
      result.mismatch ? Report()
                      : Report(concat(std::hex, std::setfill('0'), std::setw(16), result.digest));
  print_report(line, report);
  return result.mismatch ? kMismatch : kSuccess;
}

}  // namespace hotrow::cli
