#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/fuzz/case.hpp"
#include "hotrow/table.hpp"

namespace hotrow {

using ConfigOverride = std::function<void(Config&)>;

/// The seed decides config, tables and steps. `override_config` may change the config before the
/// rest is drawn to suit it.
FuzzCase generate_fuzz_case(std::uint64_t seed, const ConfigOverride& override_config = nullptr);

/// The engine under test.
struct FuzzTarget {
  EngineKind engine = EngineKind::automatic;
  EngineWrapper wrap;
  std::shared_ptr<Allocator> allocator;
};

/// Runs the case under a `Checker`; `Mismatch::batch` is the index of a step. Throws if the case is
/// not a valid one or the table cannot be made.
std::optional<Mismatch> run_fuzz_case(const FuzzCase& fuzz_case, const FuzzTarget& target);

struct FuzzFailure {
  FuzzCase fuzz_case;
  Mismatch mismatch;
};

/// Drops steps, keys and settings for as long as the case still fails, within a few seconds.
FuzzFailure shrink(FuzzFailure failure, const FuzzTarget& target);

struct FuzzOptions {
  FuzzTarget target;
  std::uint64_t first_seed = 0;
  std::uint64_t cases = 0;
  int jobs = 1;
  /// No case is started after this many have failed.
  std::size_t most_failures = 1;
  ConfigOverride override_config;

  /// Both are called in the caller's thread: with the number of finished cases, and with the seed
  /// of one that has run for longer than `patience`.
  std::function<void(std::uint64_t)> on_progress;
  std::function<void(std::uint64_t)> on_stall;
  std::chrono::seconds patience{60};
};

struct FuzzResult {
  std::uint64_t cases = 0;
  std::uint64_t steps = 0;
  std::uint64_t keys = 0;
  /// Shrunk, by seed.
  std::vector<FuzzFailure> failures;
};

/// Runs the cases `first_seed`, `first_seed + 1` and so on.
FuzzResult fuzz_cache(const FuzzOptions& options);
/// Likewise for tables with a source, without `override_config`. A failure's case has only its
/// seed.
FuzzResult fuzz_tiers(const FuzzOptions& options);

/// A case as a versioned JSON file. Whether a file is one is told by its name.
inline constexpr std::string_view kFuzzCaseSuffix = ".fuzz.json";
inline bool is_fuzz_case(const std::string& path) { return path.ends_with(kFuzzCaseSuffix); }
FuzzCase load_fuzz_case(const std::string& path);
/// Replaces the file.
void save_fuzz_case(const std::string& path, const FuzzFailure& failure);

}  // namespace hotrow
