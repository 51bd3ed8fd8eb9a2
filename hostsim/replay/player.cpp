#include "hostsim/replay/player.hpp"

#include <algorithm>

#include "hostsim/replay/read_ahead.hpp"
#include "hostsim/replay/seeded_rows.hpp"
#include "hostsim/replay/timing.hpp"
#include "hotrow/memory/cores.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kDefaultRowBytes = 128;

/// Batches that are read, and sent to the GPU, together.
struct Group {
  static constexpr std::size_t kEnoughBytes = std::size_t{4} << 20;
  static constexpr std::size_t kMostBatches = 4096;

  std::vector<Batch> batches;
  double progress = 0;

  bool fill(Trace& trace, std::size_t row_bytes) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; bytes < kEnoughBytes && count < kMostBatches; ++count) {
      if (count == batches.size()) batches.emplace_back();
      Batch& batch = batches[count];
      if (!trace.read(batch)) break;
      // By capacity, so that the memory kept for reuse is bounded too.
      bytes += (batch.ids.capacity() + batch.offsets.capacity()) * sizeof(RowId);
      if (!is_lookup(batch.kind))
        bytes += batch.image ? kEnoughBytes : batch.ids.size() * row_bytes;
    }
    batches.resize(count);
    progress = trace.progress();
    return count != 0;
  }
};

bool uses_gpu(EngineKind engine) {
  return engine == EngineKind::gpu || (engine == EngineKind::automatic && gpu_available());
}

/// The highest negative number that is no id of the trace.
RowId unused_id(std::span<const RowId> ids) {
  std::vector<bool> taken(ids.size() + 1);
  for (const RowId id : ids) {
    if (~id < taken.size()) taken[~id] = true;
  }
  return ~static_cast<RowId>(std::find(taken.begin(), taken.end(), false) - taken.begin());
}

Config completed(Config config, const TraceInfo& info, const PlayerOptions& options) {
  config.uvm_num_rows = 0;
  config.count_misses = true;
  // No row is negative, and a backed recording's padding is all ones.
  config.invalid_key = static_cast<std::int64_t>(info.padding.value_or(~RowId{0}));
  if (info.ids_of_rows)
    config.invalid_key = static_cast<std::int64_t>(unused_id(*info.ids_of_rows));
  config = with_default_size(config, info.rows());
  if (config.value_dtype == Dtype::unknown) {
    config.value_dtype = config.row_size_in_bytes % 4 == 0 ? Dtype::float32 : Dtype::float16;
  }
  // Left to itself, a cache uses no threads for a small table, and they would go unchecked.
  if (options.verify && uses_gpu(options.engine) && config.host_threads == kAutomaticHostThreads) {
    config.host_threads = std::clamp(usable_cores() - 2, 1, 8);
  }
  return config;
}

int checked_device(const TraceInfo& info, const Config& config, const PlayerOptions& options) {
  const Config whole = completed(config, info, options);
  validate(whole);
  geometry_for(whole);  // Refuses a cache that is too small before the table is filled.
  if (uses_gpu(options.engine)) require_gpu(config.device_id);
  return uses_gpu(options.engine) ? config.device_id : 0;
}

std::unique_ptr<Runner> make_runner(const TraceInfo& info, const Config& config,
                                    const PlayerOptions& options, Rows rows) {
  TableOptions table{.engine = options.engine,
                     .source = options.source,
                     .host_cache_size = options.host_cache_size};
  if (options.source) {
    return (options.verify ? make_source_checked_runner : make_direct_runner)(
        completed(config, info, options), table, options.wrap);
  }
  // Only a live cache's own batches have each table's keys together.
  if (info.backed && info.live_batches) {
    std::size_t first = 0;
    for (const auto& [name, count] : info.tables) {
      table.backing.push_back({.rows = rows.slice(first, count), .writable = true, .name = name});
      first += count;
    }
  } else if (info.backed) {
    table.backing.push_back({.rows = rows, .writable = info.recorded});
  }
  return (options.verify ? make_checked_runner : make_direct_runner)(
      completed(config, info, options), table, options.wrap);
}

}  // namespace

Config suggested_config(const TraceInfo& info) {
  Config config = info.config.value_or(Config{});
  if (info.workload) {
    config.row_size_in_bytes = info.workload->row_bytes;
    config.cache_size = info.workload->cache_size;
  }
  if (config.row_size_in_bytes == 0) config.row_size_in_bytes = kDefaultRowBytes;
  if (info.recorded) {
    // These describe the machine that made the recording.
    config.device_id = 0;
    config.host_threads = kAutomaticHostThreads;
  }
  return config;
}

Config with_default_size(Config config, std::uint64_t rows) {
  if (config.cache_size == 0 && config.capacity == 0) {
    config.capacity = std::clamp<std::size_t>(rows / 10 / kWays * kWays, kWays, kMaxCapacity);
  }
  return config;
}

Player::Player(const TraceInfo& info, const Config& config, const PlayerOptions& options)
    : verify_(options.verify),
      tickets_(options.tickets),
      device_(checked_device(info, config, options)),
      rows_(
          seeded_table(info.backed && !options.source ? info.rows() : 1, config.row_size_in_bytes)),
      runner_(make_runner(info, config, options, rows_.rows())),
      script_(info, table()) {}

std::optional<std::uint64_t> Player::translate(const Batch& batch, Step& step) {
  const std::optional<std::uint64_t> live_hits = script_.translate(batch, step);
  step.ticket = tickets_ != 0 && is_lookup(step.kind) ? TicketUse::committed : TicketUse::none;
  step.ticket_lead = tickets_ - std::min<std::size_t>(tickets_, 1);
  return live_hits;
}

std::optional<Mismatch> Player::run_checked(const Step& step,
                                            std::optional<std::uint64_t> live_hits) {
  const std::uint64_t hits_before = runner_->context().counters().hits;
  const std::uint64_t number = steps_checked_++;
  if (auto mismatch = runner_->run({&step, 1})) return mismatch;
  if (!live_hits) return std::nullopt;
  ++live_batches_checked_;
  const std::uint64_t hits = runner_->context().counters().hits - hits_before;
  if (hits == live_hits) return std::nullopt;
  return Mismatch{
      number, concat("batch ", number, ": ", hits, " hits, but the live cache had ", *live_hits)};
}

std::optional<Mismatch> Player::play(const Batch& batch) {
  const std::optional<std::uint64_t> live_hits = translate(batch, step_);
  if (verify_) return run_checked(step_, live_hits);
  if (auto mismatch = runner_->run({&step_, 1})) return mismatch;
  return runner_->finish();
}

/// The resident rows join the outputs' digest, as the result of a peek.
std::optional<Mismatch> Player::add_contents(std::uint64_t& digest) {
  std::vector<RowId> ids;
  for (const ScoredRow& row : resident_rows(runner_->context().image(ImageScope::resident))) {
    digest = random_bits(random_bits(digest, row.id), static_cast<std::uint64_t>(row.score));
    ids.push_back(row.id);
  }
  std::ranges::sort(ids);
  const std::size_t part_rows =
      std::max<std::size_t>((std::size_t{16} << 20) / rows_.rows().row_bytes, 1);
  Step peek{.kind = OperationKind::peek};
  for (std::size_t first = 0; first < ids.size(); first += part_rows) {
    const auto part = std::span(ids).subspan(first, std::min(part_rows, ids.size() - first));
    std::vector<std::size_t> table_ends;
    RowId end = 0;
    for (const BackingTable& backing : table().backing()) {
      end += backing.rows.count;
      table_ends.push_back(std::ranges::lower_bound(part, end) - part.begin());
    }
    script_.set_keys(part, table_ends, peek);
    if (auto mismatch = runner_->run({&peek, 1})) return mismatch;
  }
  return std::nullopt;
}

ReplayResult Player::replay(Trace& trace, const OnProgress& on_progress) {
  ReplayResult result;
  std::optional<Mismatch>& mismatch = result.mismatch;
  std::vector<Step> steps;
  // Decoding the file is the slowest stage, so its thread does nothing else.
  const auto run = [&](const Group& group) {
    if (verify_) {
      for (std::size_t i = 0; !mismatch && i < group.batches.size(); ++i)
        mismatch = play(group.batches[i]);
    } else {
      steps.resize(group.batches.size());
      for (std::size_t i = 0; i < steps.size(); ++i) translate(group.batches[i], steps[i]);
      mismatch = runner_->run(steps);
    }
    if (on_progress) on_progress(group.progress);
    return !mismatch;
  };
  result.seconds = seconds_of([&] {
    read_ahead<Group>([&](Group& group) { return group.fill(trace, rows_.rows().row_bytes); }, run);
    if (!mismatch) mismatch = runner_->finish();
  });
  result.status = table().status();
  result.live_batches_checked = live_batches_checked_;

  std::uint64_t digest = 0;
  for_each_counter([&](const char*, auto counter) {
    digest = random_bits(digest, result.status.counters.*counter);
  });
  if (!mismatch) mismatch = add_contents(digest);
  if (!mismatch) result.digest = random_bits(digest, runner_->output_digest());
  return result;
}

}  // namespace hotrow
