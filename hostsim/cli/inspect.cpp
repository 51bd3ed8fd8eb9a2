#include <nlohmann/json.hpp>

#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/profile.hpp"

namespace hotrow::cli {
namespace {

void add_profile(const KeyProfile& profile, Report& report) {
  const auto or_null = [](std::optional<double> value) {
    return value ? Report(*value) : Report();
  };
  report["keys"] = profile.keys;
  report["distinct"] = profile.distinct;
  report["one_time_keys"] = profile.one_time_keys;
  report["batch_repeat_share"] = static_cast<double>(profile.batch_repeats) /
                                 static_cast<double>(std::max<std::uint64_t>(profile.keys, 1));
  report["top_1pct_share"] = profile.top_1_percent_share;
  report["top_10pct_share"] = profile.top_10_percent_share;
  report["zipf_alpha"] = or_null(profile.zipf_alpha);
  report["drift_share"] = or_null(profile.drift);
}

void add_reading(const Reading& reading, bool json, Report& report) {
  const auto describe = [](const TextReading& text) {
    return Report{{"separator", name_of_separator(text.separator)},
                  {"header", text.header},
                  {"skipped_lines", text.skipped_lines}};
  };
  if (!reading.texts.empty()) report.update(describe(reading.texts[0]));
  std::string words;
  for (const std::string& key : reading.first_keys) {
    words += (words.empty() ? "" : " ") + excerpt(key);
  }
  report["first_keys"] = json ? Report(reading.first_keys) : Report(words);
  for (std::size_t i = 0; i < reading.texts.size() && reading.texts.size() > 1; ++i) {
    Report row{{"file", reading.texts[i].path}};
    row.update(describe(reading.texts[i]));
    report["files"].push_back(std::move(row));
  }
}

}  // namespace

int inspect_command(CommandLine& line) {
  add_trace_options(line);
  line.parse(1, CommandLine::kAnyNumber);

  const auto trace = open_trace(line.operands(), trace_options(line));
  const TraceProfile profile = [&] {
    Progress progress("inspect");
    return profile_trace(*trace, [&](double share) { progress.set(share); });
  }();

  Report report{{"format", name_of(trace->info().format)}};
  if (trace->info().reading) add_reading(*trace->info().reading, line.json(), report);
  report["batches"] = profile.batches;
  if (profile.bags != 0) report["bags"] = profile.bags;
  if (trace->info().recorded) {
    report["other_operations"] = profile.other_operations;
    report["ended_by_full_disk"] = trace->info().cut_short;
  }
  add_profile(profile.all, report);
  if (line.json() || profile.tables.size() > 1) {
    for (const KeyProfile& table : profile.tables) {
      Report row{{"name", table.name}};
      add_profile(table, row);
      report["tables"].push_back(std::move(row));
    }
  }
  print_report(line, report);
  return kSuccess;
}

}  // namespace hotrow::cli
