#include "hostsim/fuzz/fuzz.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/map/map_fuzz.hpp"
#include "hotrow/memory/cores.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

constexpr std::array<std::string_view, 3> kTargets{"cache", "tiers", "map"};
constexpr std::uint64_t kMostJobs = 256;
constexpr std::uint64_t kLongestTimeout = 1'000'000;

/// In quotes within which a shell expands nothing.
std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + '\'';
}

void fuzz_the_maps(const FuzzOptions& options, Report& report, Report& failures) {
  const EngineKind engine = options.target.engine;
  require(engine != EngineKind::reference, "--target map runs on the gpu or the cpu engine");
  for (const MapFuzzFailure& failure : fuzz_maps(options.first_seed, options.cases,
                                                 engine == EngineKind::gpu, options.on_progress)) {
    failures.push_back({{"seed", failure.seed}, {"message", failure.message}});
  }
  report["cases"] = options.cases;
}

void fuzz_the_cache(const CommandLine& line, FuzzOptions options, bool with_tiers, Report& report,
                    Report& failures) {
  const std::uint64_t jobs = line.has("jobs") ? line.integer("jobs") : usable_cores();
  require(jobs >= 1 && jobs <= kMostJobs, "--jobs must be from 1 to ", kMostJobs);
  options.jobs = static_cast<int>(jobs);
  options.most_failures = line.size("max-failures");
  require(options.most_failures > 0, "--max-failures must be at least 1");
  options.patience = std::chrono::seconds(std::min(line.integer("timeout"), kLongestTimeout));
  options.on_stall = [](std::uint64_t seed) {
    // A hung thread cannot be joined.
    std::cerr << "hotrow: the case of seed " << seed << " has run for longer than --timeout\n";
    std::_Exit(kMismatch);
  };
  if (line.has("config")) {
    require(!with_tiers, "--target tiers takes no --config");
    options.override_config = [&](Config& config) { config = config_option(line, config); };
  }

  const FuzzResult result = with_tiers ? fuzz_tiers(options) : fuzz_cache(options);
  const std::filesystem::path folder = line.text("out");
  for (const FuzzFailure& failure : result.failures) {
    const std::uint64_t seed = failure.fuzz_case.seed;
    failures.push_back({{"seed", seed}, {"message", failure.mismatch.message}});
    if (with_tiers) continue;
    const std::string path = folder / concat("seed-", seed, kFuzzCaseSuffix);
    std::filesystem::create_directories(folder);
    save_fuzz_case(path, failure);
    failures.back()["file"] = path;
  }
  report["cases"] = result.cases;
  report["steps"] = result.steps;
  report["keys"] = result.keys;
}

}  // namespace

int fuzz_command(CommandLine& line) {
  line.option("seed", "S", "The first case's seed; each further case takes the next", "0");
  line.option("cases", "N", "How many cases to run", "1000");
  line.option("target", "NAME", "cache, tiers (a table with a source) or map", "cache");
  line.option("engine", "NAME", "auto, gpu, cpu or reference", "auto");
  line.option("jobs", "N", "Cache or tiers cases to run at once; by default one for each core");
  line.option("max-failures", "N", "Start no more such cases after this many have failed", "3");
  line.option("timeout", "SECONDS", "Give up if one such case runs for longer", "60");
  line.option("out", "FOLDER", "Where shrunk failures are saved", "fuzz-failures");
  add_config_option(line);
  line.parse();

  FuzzOptions options{.first_seed = line.integer("seed"), .cases = line.size("cases")};
  EngineKind& engine = options.target.engine;
  engine = parse_engine_kind(line.text("engine"));
  if (engine == EngineKind::automatic) engine = gpu_available() ? EngineKind::gpu : EngineKind::cpu;
  const std::string_view target =
      kTargets[index_of_name("--target", line.text("target"), kTargets)];

  Report report{{"target", target}, {"engine", name_of(engine)}};
  Report failures = Report::array();
  {
    Progress progress("fuzz");
    options.on_progress = [&](std::uint64_t done) {
      progress.set(static_cast<double>(done) / static_cast<double>(options.cases));
    };
    if (target == "map") {
      fuzz_the_maps(options, report, failures);
    } else {
      fuzz_the_cache(line, options, target == "tiers", report, failures);
    }
  }
  report["mismatches"] = failures.size();
  if (line.json()) report["failures"] = failures;
  print_report(line, report);
  for (const Report& failure : line.json() ? Report::array() : failures) {
    std::cout << "\nseed " << failure["seed"] << ": " << failure["message"].get<std::string>()
              << '\n';
    if (!failure.contains("file")) continue;
    std::cout << "  hotrow replay " << printable(shell_word(failure["file"])) << " --engine "
              << name_of(engine) << '\n';
  }
  return failures.empty() ? kSuccess : kMismatch;
}

}  // namespace hotrow::cli
