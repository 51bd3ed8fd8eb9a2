#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/outputs.hpp"
#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/replay/player.hpp"
#include "hostsim/sweep/plot.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

using sweep::Point;

constexpr std::size_t kMostCapacities = 256;

/// The words that give capacities, if any do.
std::vector<std::string> capacity_words(const CommandLine& line) {
  return line.has("capacities") ? line.list("capacities") : std::vector<std::string>{};
}

bool has_one_size(const CommandLine& line) {
  return line.has("capacity") || line.has("cache-size");
}

/// Whether the trace's rows must be known before it is swept, or it is swept more than once.
bool needs_rereads(const CommandLine& line) {
  const auto is_plain_count = [](const std::string& word) {
    return !word.ends_with('%') && !word.ends_with('B');
  };
  return line.has("target-hit-rate") || !line.has("capacities") ||
         !std::ranges::all_of(capacity_words(line), is_plain_count);
}

std::vector<std::size_t> capacities_of(const CommandLine& line, Config config,
                                       const sweep::Sample& sample) {
  require(!line.has("capacities") || !has_one_size(line),
          "give --capacities or one size, not both");
  if (has_one_size(line)) return {geometry_for(config).capacity()};
  std::vector<std::size_t> capacities;
  for (const std::string& word : capacity_words(line)) {
    const std::size_t size = parse_size("--capacities", word, sample.rows());
    config.capacity = 0;
    config.cache_size = size;
    capacities.push_back(word.ends_with('B') ? geometry_for(config).capacity() : size);
  }
  if (capacities.empty()) {
    require(sample.rows() != 0, "this trace has no table to take shares of; give --capacities");
    for (const std::size_t divisor : {500, 200, 100, 50, 20, 10, 5, 2, 1}) {
      const std::size_t rows = std::max(sample.rows() / divisor, sample.least_capacity());
      capacities.push_back(
          std::min(divide_rounding_up<std::size_t>(rows, kWays) * kWays, kMaxCapacity));
    }
  }
  std::ranges::sort(capacities);
  capacities.erase(std::ranges::unique(capacities).begin(), capacities.end());
  require(capacities.size() <= kMostCapacities, "--capacities takes at most ", kMostCapacities);
  return capacities;
}

std::vector<sweep::Policy> policies_of(const CommandLine& line, const Heuristic& parameters) {
  std::vector<std::string> names = line.list("policies");
  if (names == std::vector<std::string>{"all"}) {
    names = {"adaptive", "always", "threshold", "fsm",   "statistical",
             "lru",      "fifo",   "s3fifo",    "belady"};
  }
  std::vector<sweep::Policy> policies;
  for (const std::string& name : names) {
    const sweep::Policy policy = sweep::parse_policy(name, parameters);
    if (std::ranges::count(policies, policy) == 0) policies.push_back(policy);
  }
  require(!policies.empty(), "--policies names no policy");
  return policies;
}

/// The `cache_size` that holds the run's capacity.
Report cache_bytes(const sweep::Run& run, const Config& config) {
  if (run.policy.family != sweep::Policy::Family::hotrow) return {};
  const Geometry geometry = make_geometry(run.capacity, config.seed, config.uvm_num_rows);
  return geometry.capacity() * config.row_size_in_bytes + metadata_bytes(geometry);
}

Report report_of(const Point& point, const Config& config) {
  return {{"policy", name_of(point.run.policy)},
          {"capacity", point.run.capacity},
          {"cache_bytes", cache_bytes(point.run, config)},
          {"hits", point.hits},
          {"hit_rate", point.hit_rate},
          {"fetched_rows", point.fetched_rows},
          {"cold_misses", point.cold},
          {"capacity_misses", point.capacity},
          {"conflict_misses", point.conflict}};
}

Report report_of_least(const std::vector<sweep::Policy>& policies, const std::vector<Point>& least,
                       const Config& config) {
  Report rows;
  for (const sweep::Policy& policy : policies) {
    const auto found =
        std::ranges::find(least, policy, [](const Point& point) { return point.run.policy; });
    Report row{{"policy", name_of(policy)},
               {"reaches_target", found != least.end()},
               {"least_capacity", nullptr}};
    if (found != least.end()) {
      row.update({{"least_capacity", found->run.capacity},
                  {"cache_bytes", cache_bytes(found->run, config)},
                  {"hit_rate", found->hit_rate}});
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

/// No cell needs quotes: they are numbers and the names of policies.
std::string csv_of(const Report& rows) {
  std::string csv;
  for (const auto& field : rows.front().items()) csv += field.key() + ',';
  csv.back() = '\n';
  for (const Report& row : rows) {
    for (const Report& cell : row) {
      if (!cell.is_null()) csv += cell.is_string() ? cell.get<std::string>() : cell.dump();
      csv += ',';
    }
    csv.back() = '\n';
  }
  return csv;
}

std::string title_of(const CommandLine& line) {
  const std::vector<std::string>& paths = line.operands();
  std::string title =
      paths[0] == "-" ? "standard input" : std::filesystem::path(paths[0]).filename().string();
  if (paths.size() > 1) title += concat(" and ", paths.size() - 1, " more");
  if (line.has("sample"))
    title += concat(" (estimated from ", line.number("sample") * 100, "% of the keys)");
  return title;
}

}  // namespace

int sweep_command(CommandLine& line) {
  line.option("capacities", "LIST",
              "rows, shares of the table or bytes: 100k,5%,4GiB [0.2% to 100%]");
  line.option(
      "policies", "LIST",
      "adaptive, always, never, threshold, fsm, statistical, lru, fifo, s3fifo, belady, or all",
      "adaptive,always,lru,s3fifo");
  line.option("target-hit-rate", "RATE", "also find the least capacity that reaches it: 90%");
  line.option("sample", "SHARE", "estimate from this share of the distinct keys: 1%", "1");
  line.option("plot", "FILE", "write the curves as SVG");
  line.option("csv", "FILE", "write the results as CSV");
  add_force_option(line);
  add_config_edits(line);
  add_trace_options(line);
  line.parse(1, CommandLine::kAnyNumber);

  // Bad options are refused before a long trace is read.
  policies_of(line, {});
  std::optional<double> target;
  if (line.has("target-hit-rate")) target = line.number("target-hit-rate");
  require(!target || (*target > 0 && *target <= 1),
          "--target-hit-rate must be above 0 and at most 100%");
  require_separate_outputs(line, line.operands(), paths_of(line, {"plot", "csv"}));
  std::optional<io::AtomicFile> plot_file;
  std::optional<io::AtomicFile> csv_file;
  if (line.has("plot")) plot_file.emplace(line.text("plot"), force_option(line));
  if (line.has("csv")) csv_file.emplace(line.text("csv"), force_option(line));

  auto progress = std::make_unique<Progress>("sweep");
  const OnProgress on_progress = [&](double share) { progress->set(share); };
  sweep::Sample sample(line.operands(), trace_options(line), line.number("sample"),
                       needs_rereads(line), on_progress);
  Config config = edited_config(line, suggested_config(sample.info()), sample.rows());
  if (config.uvm_num_rows == 0) config.uvm_num_rows = sample.rows();
  validate(config);
  const std::vector<sweep::Policy> policies = policies_of(line, config.heuristic);
  std::vector<sweep::Run> runs;
  for (const sweep::Policy& policy : policies) {
    for (const std::size_t capacity : capacities_of(line, config, sample))
      runs.push_back({policy, capacity});
  }
  const sweep::Curves curves = sweep::measure(sample, runs, config.seed, on_progress);
  if (config.uvm_num_rows == 0 && sample.info().backed)
    config.uvm_num_rows = curves.totals.distinct;

  Report report{{"batches", curves.totals.batches},
                {"keys", curves.totals.keys},
                {"distinct", curves.totals.distinct},
                {"row_bytes", config.row_size_in_bytes}};
  if (line.has("sample")) report["sample_share"] = sample.share();
  for (const Point& point : curves.points) report["results"].push_back(report_of(point, config));
  if (target) {
    report["target_hit_rate"] = *target;
    report["least"] = report_of_least(
        policies, sweep::least_capacities(sample, curves, *target, config.seed, on_progress),
        config);
  }
  progress.reset();

  const auto save = [](io::AtomicFile& file, const std::string& text) {
    file.write(text);
    file.commit();
  };
  if (plot_file) save(*plot_file, sweep::plot(curves, title_of(line), target));
  if (csv_file) save(*csv_file, csv_of(report["results"]));
  print_report(line, report);
  return kSuccess;
}

}  // namespace hotrow::cli
