#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hostsim/soak/usage.hpp"
#include "hotrow/table.hpp"

namespace hotrow::soak {

struct Settings {
  /// Not `automatic`.
  EngineKind engine = EngineKind::cpu;
  /// Of float32 rows, with write-through.
  Config config;
  std::size_t table_bytes = 0;
  /// Keys in the largest lookup. The largest write has a sixteenth of them.
  std::size_t batch = 0;
  std::size_t readers = 4;
  std::size_t writers = 2;
  /// The traffic ends so long after the call, unless making the table takes over half of that.
  double seconds = 0;
  /// Roughly; all intervals are equally long.
  double interval_seconds = 10;
  /// Decides each thread's operations, but not how they interleave.
  std::uint64_t seed = 1;
  EngineWrapper wrap_engine;
};

struct Work {
  std::uint64_t lookups = 0;
  std::uint64_t looked_up_keys = 0;
  /// A bag counts as its keys.
  std::uint64_t checked_rows = 0;
  std::uint64_t writes = 0;
  std::uint64_t written_keys = 0;
  std::uint64_t admin_replies = 0;
  /// Committed tickets and replays of graphs are among the lookups.
  std::uint64_t committed_tickets = 0;
  std::uint64_t dropped_tickets = 0;
  std::uint64_t graph_replays = 0;
  std::uint64_t resident_kernels = 0;
};

/// The totals at some time after the traffic began.
struct Reading {
  double seconds = 0;
  Work work;
  Counters counters;
  std::uint64_t rows_moved_by_threads = 0;
  Usage usage;
};

struct Outcome {
  /// Once the traffic has ended.
  Reading last;
  /// Rows that were then checked.
  std::size_t table_rows = 0;
  std::size_t resident_rows = 0;
  std::vector<std::string> mismatches;
};

using OnInterval = std::function<void(const Reading& start, const Reading& end)>;

/// Runs lookups, writes and admin commands side by side, until the time is up or a row is wrong.
Outcome run(const Settings& settings, const OnInterval& on_interval);

}  // namespace hotrow::soak
