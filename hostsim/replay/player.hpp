#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "hostsim/replay/playable_trace.hpp"
#include "hostsim/replay/runner.hpp"
#include "hostsim/replay/script.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/host_table.hpp"

namespace hotrow {

struct PlayerOptions {
  EngineKind engine = EngineKind::automatic;
  /// Compare everything with the reference, and a recording's hits with the live ones.
  bool verify = false;
  /// Lookups that are started before the first is committed; 0 for plain calls.
  std::size_t tickets = 0;
  /// As for `Table`.
  EngineWrapper wrap;
  /// As in `TableOptions`. It takes the place of the seeded rows, and the trace's ids are its keys.
  /// Only lookups are played on it, and `verify` compares their rows with the source's.
  std::shared_ptr<RowSource> source;
  std::optional<std::size_t> host_cache_size;
};

struct ReplayResult {
  TableStatus status;
  /// Covers every row returned, the counters and the final contents. 0 after a mismatch.
  std::uint64_t digest = 0;
  /// From the first read until the last batch has finished.
  double seconds = 0;
  /// Lookups whose hits were compared with those recorded.
  std::uint64_t live_batches_checked = 0;
  /// The first; it ends the replay.
  std::optional<Mismatch> mismatch;
};

/// What a trace suggests, or else rows of 128 bytes. It may have no size.
Config suggested_config(const TraceInfo& info);

/// Gives a config that has no size a tenth of `rows`.
Config with_default_size(Config config, std::uint64_t rows);

/// A cache over a table of seeded rows, shaped for one trace, which it plays. For one thread at a
/// time; others may use `table()`.
class Player {
 public:
  /// `info` is a `PlayableTrace`'s. A config without a size holds a tenth of the rows, and one
  /// without a `value_dtype` holds floats.
  Player(const TraceInfo& info, const Config& config, const PlayerOptions& options = {});

  const Table& table() const { return runner_->table(); }
  const Latencies& latencies() const { return runner_->latencies(); }

  /// Runs one batch, and waits for it.
  std::optional<Mismatch> play(const Batch& batch);
  /// Runs the rest of `trace`, reading ahead on another thread.
  ReplayResult replay(Trace& trace, const OnProgress& on_progress = nullptr);

 private:
  /// Returns the live hits of a recorded lookup.
  std::optional<std::uint64_t> translate(const Batch& batch, Step& step);
  std::optional<Mismatch> run_checked(const Step& step, std::optional<std::uint64_t> live_hits);
  std::optional<Mismatch> add_contents(std::uint64_t& digest);

  bool verify_;
  std::size_t tickets_;
  DeviceScope device_;
  HostTable rows_;
  std::unique_ptr<Runner> runner_;
  Script script_;
  Step step_;
  std::uint64_t steps_checked_ = 0;
  std::uint64_t live_batches_checked_ = 0;
};

}  // namespace hotrow
