#include "hostsim/cli/replay_options.hpp"

#include <iostream>
#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/cli/store_options.hpp"
#include "hostsim/store/store_keys.hpp"

namespace hotrow::cli {

void add_replay_options(CommandLine& line) {
  add_config_edits(line);
  add_engine_option(line);
  line.flag("verify", "compare every result with the reference engine, or with the store");
  line.option("tickets", "N", "keep so many lookups in flight, as tickets", "0");
  add_store_options(line);
  line.option("host-cache-size", "BYTES",
              "of the tier between cache and store; 0 for none [4 times the cache]");
  add_trace_options(line);
}

std::unique_ptr<PlayableTrace> open_playable(const CommandLine& line, bool rereads) {
  // Bad options are refused before a long trace is read.
  engine_option(line);
  edited_config(line, {.row_size_in_bytes = kMaxRowBytes}, kMaxCapacity);
  const bool has_store = line.has("store");
  require(has_store || (!line.has("table") && !line.has("host-cache-size")),
          "--table and --host-cache-size need --store");
  if (has_store) open_store(store_option(line));
  TraceOptions options = trace_options(line);
  options.integer_ids = has_store;
  Progress progress("read");
  return std::make_unique<PlayableTrace>(
      [paths = line.operands(), options] {
        auto trace = open_trace(paths, options);
        if (options.integer_ids) require_store_keys(trace->info());
        return trace;
      },
      rereads && has_pipe(line.operands()), [&](double share) { progress.set(share); }, has_store);
}

std::unique_ptr<Player> make_player(const CommandLine& line, const TraceInfo& info) {
  Config suggested = suggested_config(info);
  PlayerOptions options{
      .engine = engine_option(line), .verify = line.has("verify"), .tickets = line.size("tickets")};
  require(options.tickets <= kMostTickets, "--tickets must be at most ", kMostTickets);
  if (line.has("store")) {
    const OpenStore store = open_store(store_option(line));
    options.source = store.source;
    suggested.disable_uvm_update = false;
    if (store.header) {
      suggested.row_size_in_bytes = store.header->row_bytes;
      suggested.value_dtype = store.header->value_dtype;
    }
  }
  const Config config = edited_config(line, suggested, info.rows());
  if (line.has("host-cache-size")) {
    options.host_cache_size = line.size("host-cache-size", info.rows() * config.row_size_in_bytes);
  }
  return std::make_unique<Player>(info, config, options);
}

void add_tiers(const Table& table, const TableStatus& status, Report& report) {
  if (!status.tiers) return;
  const TierStatus& tiers = *status.tiers;
  report.erase("table_rows");
  report["store"] = table.source()->description();
  for_each_tier_count([&](const char* name, auto count, bool) { report[name] = tiers.*count; });
  if (tiers.source_misses == 0) return;
  std::cerr << "hotrow: the store lacked " << format_count(tiers.source_misses) << " of the "
            << format_count(tiers.source_hits + tiers.source_misses) << " keys asked of it\n";
}

}  // namespace hotrow::cli
