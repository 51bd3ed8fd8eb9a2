#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hotrow/spec/latencies.hpp"
#include "hotrow/table.hpp"

namespace hotrow::bench {

/// Departures from the cases' own definitions. A 0 keeps the definition.
struct Settings {
  EngineKind engine = EngineKind::automatic;
  std::size_t table_bytes = 0;
  std::size_t batch = 0;
  std::size_t batches = 0;
  double cache_share = 0;
  std::size_t key_bytes = 8;
  std::size_t tables = 1;
  std::size_t contexts = 1;
  /// Lookups that are started before the first is committed; 0 for plain calls.
  std::size_t tickets = 0;
  /// Zipf's exponent, where traffic is skewed.
  std::optional<double> alpha;
  /// Where keys and offsets lie, if not in the engine's own memory.
  std::optional<MemorySpace> key_space;
  /// Backing tables are addressed by random 64-bit ids.
  bool sparse_ids = false;
  /// Bags differ in length.
  bool ragged = false;
  /// Edits each case's config. What defines a case, such as its heuristic, is set afterwards.
  std::function<void(Config&)> edit_config = [](Config&) {};
};

/// What this machine delivers without a cache, for one size of row and table.
struct Ceilings {
  std::size_t row_bytes = 0;
  std::size_t table_bytes = 0;
  double link_bytes_per_second = 0;
  /// Uniformly random rows that the GPU reads from the host table, and from its own memory.
  double host_rows_per_second = 0;
  double device_rows_per_second = 0;
};

struct Result {
  std::string name;
  std::uint64_t keys = 0;
  std::uint64_t calls = 0;
  double seconds = 0;
  /// Of all threads, with the caller's waiting.
  double host_cpu_seconds = 0;
  Counters counters;
  std::uint64_t rows_moved_by_threads = 0;
  /// Where each call is waited for.
  Latencies latencies;
  /// The same keys, gathered straight from the host table. Sparse ids cannot be.
  std::optional<double> no_cache_keys_per_second;
  /// What the link allows at this miss rate, or a gather in GPU memory if that is less.
  std::optional<double> ceiling_keys_per_second;
  /// Hash maps, whose `keys` are those found.
  std::optional<double> inserts_per_second;
  std::optional<double> misses_per_second;
  /// Wrong rows in the last timed call.
  std::uint64_t mismatches = 0;

  double keys_per_second() const { return static_cast<double>(keys) / seconds; }
};

struct Listener {
  std::function<void(const Result&)> on_result;
  std::function<void(const Ceilings&)> on_ceilings;
  /// For a case of a group that the engine or the settings rule out.
  std::function<void(const std::string& name, const std::string& reason)> on_skip;
};

struct CaseName {
  std::string group;
  std::string name;
};

std::vector<CaseName> case_names();

/// Runs the cases and groups in `names`, or all. `settings.engine` must not be `automatic`.
void run(const std::vector<std::string>& names, const Settings& settings, const Listener& listener);

}  // namespace hotrow::bench
