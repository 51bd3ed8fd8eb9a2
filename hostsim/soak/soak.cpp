#include "hostsim/soak/soak.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <future>
#include <list>
#include <mutex>

#include "hostsim/bench/visitors.hpp"
#include "hostsim/soak/worker.hpp"
#include "hostsim/verify/resident_kernel.hpp"
#include "hotrow/memory/host_table.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::soak {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What the threads have done and found, and whether they are to go on.
class Tally {
 public:
  /// A mismatch ends the run. Returns whether it goes on.
  bool add(const Work& work, const std::optional<std::string>& mismatch) {
    const std::scoped_lock lock(mutex_);
    for (const auto count :
         {&Work::lookups, &Work::looked_up_keys, &Work::checked_rows, &Work::writes,
          &Work::written_keys, &Work::admin_replies, &Work::committed_tickets,
          &Work::dropped_tickets, &Work::graph_replays, &Work::resident_kernels}) {
      work_.*count += work.*count;
    }
    if (mismatch && !mismatch_) {
      mismatch_ = mismatch;
      ended_ = true;
      on_end_.notify_all();
    }
    return !ended_;
  }

  void end() {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    on_end_.notify_all();
  }

  /// Returns whether the run has lasted until then.
  bool wait_until(std::chrono::time_point<Clock, Seconds> time) {
    std::unique_lock lock(mutex_);
    return !on_end_.wait_until(lock, time, [&] { return ended_; });
  }

  Work work() const {
    const std::scoped_lock lock(mutex_);
    return work_;
  }

  std::optional<std::string> mismatch() const {
    const std::scoped_lock lock(mutex_);
    return mismatch_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable on_end_;
  Work work_;
  std::optional<std::string> mismatch_;
  bool ended_ = false;
};

/// An interval holds a whole number of rounds through the settings, so that all compare.
std::vector<bench::Habit> admin_habits(Seconds interval) {
  const std::vector<std::string> round{"set heuristic.kind adaptive host_threads auto",
                                       "set heuristic.kind always host_threads 8",
                                       "set heuristic.kind threshold host_threads auto",
                                       "set heuristic.kind adaptive host_threads 0",
                                       "set heuristic.kind never host_threads 2",
                                       "set heuristic.kind statistical host_threads 4"};
  const double rounds = std::max(2.0, std::round(interval.count()));
  std::vector<bench::Habit> habits = bench::dashboard_habits();
  habits.push_back({round, interval / (rounds * static_cast<double>(round.size()))});
  habits.push_back({{"stats", "config", "log"}, Seconds(0.1), true});
  return habits;
}

/// Keeps a few multiprocessors from the cache for most of the time, until the run ends.
void occupy_gpu([[maybe_unused]] Tally& tally) {
#if HOTROW_CUDA
  constexpr unsigned kMultiprocessors = 4;
  // Freeing memory waits for every kernel, and so may hold up the call that stops this one.
  constexpr std::chrono::milliseconds kStay(200);
  do {
    const ResidentKernel kernel(kMultiprocessors, kStay);
    tally.add({.resident_kernels = 1}, {});
    tally.wait_until(Clock::now() + kStay);
  } while (tally.wait_until(Clock::now() + kStay / 10));
#endif
}

std::optional<std::string> fault_in_cache(const Table& table, const VersionOracle& oracle,
                                          std::size_t& checked) {
  Context context = table.make_context();
  const std::vector<RowId> ids = context.keys();
  const std::vector<std::int64_t> keys(ids.begin(), ids.end());
  if (keys.size() != table.size()) {
    return concat("it holds ", keys.size(), " rows, but counts ", table.size());
  }
  const std::size_t row_floats = table.config().row_size_in_bytes / sizeof(float);
  const std::size_t step = divide_rounding_up<std::size_t>(4 << 20, row_floats);
  const Buffer<float> found(std::min(step, keys.size()) * row_floats, MemorySpace::host);
  for (std::size_t first = 0; first < keys.size(); first += step) {
    const auto part = host_span(keys).slice(first, std::min(step, keys.size() - first));
    const Rows rows = rows_of(found.span(), row_floats).slice(0, part.size);
    std::vector<std::uint64_t> hits(mask_words(part.size));
    context.peek(part, rows, host_span(hits));
    for (std::size_t i = 0; i < part.size; ++i, ++checked) {
      if (!mask_bit(hits.data(), i)) return concat("key ", part[i], " is listed, but not found");
      const VersionOracle::Bag key(&part[i], 1);
      if (auto fault = oracle.fault(key, floats_of(rows, i), oracle.finished(key))) return fault;
    }
  }
  return {};
}

/// Returns the last reading, and leaves no thread running.
Reading run_traffic(const Settings& settings, const Table& table, VersionOracle& oracle,
                    Tally& tally, Clock::time_point called, const OnInterval& on_interval) {
  std::list<Worker> workers;
  while (workers.size() < settings.writers + settings.readers) {
    workers.emplace_back(settings, table, oracle, workers.size());
  }
  const Seconds left = std::max<Seconds>(called + Seconds(settings.seconds) - Clock::now(),
                                         Seconds(settings.seconds / 2));
  const long intervals = std::max(1L, std::lround(left.count() / settings.interval_seconds));
  bench::Visitors visitors(
      table, admin_habits(left / intervals),
      [&](const std::string& line, const std::string& reply) {
        const bool ok = reply.starts_with(R"({"ok":true)");
        tally.add({.admin_replies = 1},
                  ok ? std::nullopt : std::optional(concat("the reply to '", line, "': ", reply)));
      });

  const Clock::time_point start = Clock::now();
  const auto read = [&]() -> Reading {
    const TableStatus status = table.status();
    return {Seconds(Clock::now() - start).count(), tally.work(), status.counters,
            status.rows_moved_by_threads, read_usage(table.engine() == EngineKind::gpu)};
  };
  const auto end_with_scope = [&] {
    return std::shared_ptr<void>(nullptr, [&](void*) { tally.end(); });
  };
  std::vector<std::future<void>> threads;
  {
    const auto ending = end_with_scope();
    const auto start_thread = [&](auto job) {
      threads.push_back(std::async(std::launch::async, [&, job] {
        const auto failing = end_with_scope();
        const DeviceScope device(settings.config.device_id);
        job();
      }));
    };
    if (table.engine() == EngineKind::gpu) start_thread([&] { occupy_gpu(tally); });
    for (Worker& worker : workers) {
      start_thread([&] {
        for (bool goes_on = true; goes_on;) {
          Work work;
          const std::optional<std::string> mismatch = worker.step(work);
          goes_on = tally.add(work, mismatch);
        }
      });
    }
    Reading previous;
    for (long i = 1; i <= intervals && tally.wait_until(start + left * i / intervals); ++i) {
      const Reading reading = read();
      on_interval(previous, reading);
      previous = reading;
    }
  }
  for (std::future<void>& thread : threads) thread.get();
  visitors.finish();
  return read();
}

}  // namespace

Outcome run(const Settings& settings, const OnInterval& on_interval) {
  const Clock::time_point called = Clock::now();
  const Config& config = settings.config;
  validate(config);
  require(config.value_dtype == Dtype::float32, "a soak needs the value_dtype float32");
  require(!config.disable_uvm_update, "a soak cannot run with disable_uvm_update");
  require(config.invalid_key < 0, "a soak needs a negative invalid_key");
  // Each writer owns one key of every group of neighbours.
  const std::size_t group = std::max<std::size_t>(settings.writers, 1);
  const std::size_t rows = settings.table_bytes / config.row_size_in_bytes / group * group;
  require(rows != 0, "--table-size must hold a row for each writer");
  if (settings.engine == EngineKind::gpu) require_gpu(config.device_id);

  const DeviceScope device(config.device_id);
  const HostTable backing(rows, config.row_size_in_bytes);
  VersionOracle oracle(backing.rows());
  const Table table(config,
                    {.engine = settings.engine, .backing = {writable_table(backing.rows())}},
                    settings.wrap_engine);
  Tally tally;
  Outcome outcome{.last = run_traffic(settings, table, oracle, tally, called, on_interval),
                  .table_rows = rows};

  const auto note = [&](const char* where, const std::optional<std::string>& fault) {
    if (fault) outcome.mismatches.push_back(where + *fault);
  };
  note("", tally.mismatch());
  note("in the backing table: ", oracle.fault_in_table());
  note("in the cache: ", fault_in_cache(table, oracle, outcome.resident_rows));
  const std::uint64_t counted = outcome.last.counters.keys();
  if (config.count_misses && counted != outcome.last.work.looked_up_keys) {
    note("in the counters: ", concat(counted, " keys of ", outcome.last.work.looked_up_keys));
  }
  return outcome;
}

}  // namespace hotrow::soak
