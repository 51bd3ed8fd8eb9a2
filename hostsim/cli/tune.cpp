#include "hostsim/sweep/tune.hpp"

#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/outputs.hpp"
#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/replay/player.hpp"
#include "hotrow/io/config_file.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::cli {
namespace {

/// The kind, and the parameters that differ from their defaults.
Report report_of(const Heuristic& heuristic) {
  const nlohmann::json fields = heuristic;
  const nlohmann::json defaults = Heuristic{};
  Report report{{"kind", name_of(heuristic.kind)}};
  for (const auto& [name, value] : fields.items()) {
    if (value != defaults.at(name)) report[name] = Report::parse(value.dump());
  }
  return report;
}

}  // namespace

int tune_command(CommandLine& line) {
  line.option("out", "FILE", "the config to write, as YAML or, if so named, JSON");
  line.option("search-share", "SHARE", "the first part of the trace, on which to search", "50%");
  line.option("sample", "SHARE", "use only this share of the distinct keys: 1%", "1");
  add_force_option(line);
  add_config_edits(line);
  add_trace_options(line);
  line.parse(1, CommandLine::kAnyNumber);

  const double search_share = line.number("search-share");
  require(search_share > 0 && search_share < 1, "--search-share must lie between 0 and 100%");
  require_separate_outputs(line, line.operands(), paths_of(line, {"out"}));
  {
    // Refuses a name that is taken before the search, not after it.
    const io::AtomicFile trial(line.text("out"), force_option(line));
  }

  auto progress = std::make_unique<Progress>("tune");
  const OnProgress on_progress = [&](double share) { progress->set(share); };
  sweep::Sample sample(line.operands(), trace_options(line), line.number("sample"), true,
                       on_progress);
  Config config = with_default_size(
      edited_config(line, suggested_config(sample.info()), sample.rows()), sample.rows());
  validate(config);
  // The config names no number of rows unless the user did: the real table may have more.
  Config sized = config;
  if (sized.uvm_num_rows == 0) sized.uvm_num_rows = sample.rows();
  const std::size_t capacity = geometry_for(sized).capacity();
  const sweep::Tuning tuning = sweep::tune(sample, {{.heuristic = config.heuristic}, capacity},
                                           search_share, config.seed, on_progress);
  progress.reset();

  const bool gains = tuning.fetched_by_best < tuning.fetched_by_start;
  if (gains) config.heuristic = tuning.best;
  io::save_config(line.text("out"), config, force_option(line));
  const auto start = static_cast<double>(tuning.fetched_by_start);
  const double gain = (start - static_cast<double>(tuning.fetched_by_best)) / std::max(start, 1.0);
  print_report(line, {{"capacity", capacity},
                      {"row_bytes", config.row_size_in_bytes},
                      {"heuristics_tried", tuning.heuristics_tried},
                      {"searched_batches", tuning.searched_batches},
                      {"best", report_of(tuning.best)},
                      {"judged_batches", tuning.judged_batches},
                      {"fetched_rows",
                       {{"lru", tuning.fetched_by_lru},
                        {"untuned", tuning.fetched_by_start},
                        {"best", tuning.fetched_by_best}}},
                      {"gain_share", gain},
                      {"written", gains ? "best" : "untuned"},
                      {"file", line.text("out")}});
  return kSuccess;
}

}  // namespace hotrow::cli
