#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "hostsim/bench/cases.hpp"
#include "hotrow/memory/gather.hpp"

namespace hotrow::bench {
namespace {

Result time_batches(Rig& rig, Subject& subject, ConstRows table, const KeyBatches& keys) {
  Result result = subject.time_lookups(keys, [&] { subject.look_up(keys); });
  rig.add_comparisons(table, keys, result);
  return result;
}

/// Plays on from batch `first`, and times the workload's last batches.
Result time_end(Rig& rig, Subject& subject, const Layout& layout, std::size_t first) {
  const std::size_t timed = rig.scale().timed_batches;
  const std::size_t first_timed = rig.scale().batches - timed;
  const KeyBatches keys(layout.workload, first_timed, timed, rig.settings());
  subject.play(first, first_timed);
  return time_batches(rig, subject, layout.table, keys);
}

KeyBatches fill_and_draw_sparse(Rig& rig, Subject& subject, const Layout& layout,
                                std::size_t batches) {
  fill_sparse(rig, subject,
              layout.table.slice(0, divide_rounding_up<std::size_t>(layout.table.count, 4)));
  const std::vector<RowId> resident = subject.context().keys();
  std::vector<std::int64_t> keys(batches * layout.workload.batch);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    keys[i] =
        static_cast<std::int64_t>(resident[multiply_high(random_bits(0, i), resident.size())]);
  }
  return {keys, layout.workload.batch, rig.settings()};
}

KeyBatches fill_and_draw_dense(Rig& rig, Subject& subject, const Layout& layout,
                               std::size_t batches) {
  Workload every_row{.distribution = Distribution::scan, .rows = layout.workload.rows};
  every_row.batch = every_row.rows * rig.settings().tables;
  const KeyBatches all(every_row, 0, 1, rig.settings());
  subject.context().insert_from_uvm(all[0]);
  subject.context().wait();
  return {layout.workload, 0, batches, rig.settings()};
}

/// Updates rows from a thread and context of its own, every 2 ms. It writes the table's own rows,
/// so that lookups meanwhile can still be checked.
class Updater {
 public:
  Updater(const Rig& rig, const Table& table, ConstRows source, KeyBatches keys)
      : keys_(std::move(keys)),
        buffer_(engine_space(rig.settings())),
        rows_(buffer_.rows(keys_.count() * keys_.batch_keys(), source.row_bytes)),
        context_(table.make_context(stream_.get())) {
    for (std::size_t batch = 0; batch < keys_.count(); ++batch) {
      const std::vector<std::int64_t> selected = keys_.rows(batch);
      gather_rows(source, Dtype::unknown, host_span(selected), rows_of_batch(batch), Dtype::unknown,
                  stream_.get());
    }
    update(0);
    running_ = std::async(std::launch::async, [this] {
      for (std::size_t call = 1; !stopped_; ++call) {
        const auto next = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
        update(call % keys_.count());
        std::this_thread::sleep_until(next);
      }
    });
  }
  ~Updater() { stopped_ = true; }

  /// Throws what an update threw.
  void finish() {
    stopped_ = true;
    running_.get();
  }

 private:
  Rows rows_of_batch(std::size_t batch) const {
    return rows_.slice(batch * keys_.batch_keys(), keys_.batch_keys());
  }
  void update(std::size_t batch) {
    context_.update(keys_[batch], rows_of_batch(batch));
    context_.wait();
  }

  KeyBatches keys_;
  RowBuffer buffer_;
  Rows rows_;
  OwnedStream stream_;
  Context context_;
  std::atomic<bool> stopped_ = false;
  std::future<void> running_;
};

}  // namespace

Result time_steady(Rig& rig) {
  const Layout layout = rig.steady_layout();
  Subject subject(rig, layout);
  const std::size_t warm = rig.scale().warm_batch();
  subject.play(0, warm);
  rig.steady_image = subject.context().image();
  return time_end(rig, subject, layout, warm);
}

Result time_from_cold(Rig& rig, const Layout& layout, std::size_t first) {
  Subject subject(rig, layout);
  return time_end(rig, subject, layout, first);
}

Result time_first_batches(Rig& rig) {
  const Layout layout = rig.steady_layout();
  const KeyBatches keys(layout.workload, 0, rig.scale().timed_batches, rig.settings());
  Subject subject(rig, layout);
  // A context's first call loads kernels and sizes its scratch.
  subject.play(0, rig.settings().contexts + rig.settings().tickets);
  subject.context().clear();
  subject.context().wait();
  return time_batches(rig, subject, layout.table, keys);
}

Result time_from_warm(Rig& rig, const Layout& layout) {
  Subject subject(rig, layout);
  return time_end(rig, subject, layout, subject.start_warm());
}

Result time_pooled(Rig& rig, std::optional<Dtype> dtype) {
  constexpr std::uint64_t kBag = 32;
  Layout layout = rig.steady_layout();
  layout.workload.bag = kBag;
  layout.workload.batch = divide_rounding_up(layout.workload.batch, kBag) * kBag;
  if (dtype) {
    Config& config = layout.config;
    config.capacity = steady_image(rig).geometry.capacity();
    config.cache_size = 0;
    config.row_size_in_bytes =
        bytes_in_row(*dtype, elements_in_row(config.value_dtype, config.row_size_in_bytes));
    config.value_dtype = *dtype;
    layout.table = rig.table(layout.table.count, config.row_size_in_bytes);
  }
  return time_from_warm(rig, layout);
}

Result time_hits(Rig& rig, const HitsCase& hits) {
  const Settings& settings = rig.settings();
  Config config = rig.config(hits.row_bytes);
  const std::size_t row_bytes = config.row_size_in_bytes;
  const std::size_t rows =
      settings.table_bytes != 0 ? settings.table_bytes / row_bytes : rig.scale().resident_rows;
  config.cache_size = 0;
  config.capacity = divide_rounding_up<std::size_t>(rows, kWays) * kWays;
  if (!hits.learning) config.heuristic.kind = HeuristicKind::never;
  const Layout layout{config,
                      rig.table(rows, row_bytes),
                      {.distribution = Distribution::uniform,
                       .rows = rows / settings.tables,
                       .batch = hits.small_batch != 0 ? hits.small_batch : rig.scale().hits_batch}};
  const std::size_t batches = hits.small_batch != 0 ? rig.scale().latency_keys / hits.small_batch
                                                    : rig.scale().timed_batches;

  Subject subject(rig, layout, hits.sparse ? Backing::none : Backing::tables);
  const KeyBatches keys = hits.sparse ? fill_and_draw_sparse(rig, subject, layout, batches)
                                      : fill_and_draw_dense(rig, subject, layout, batches);
  const auto look_up = [&] { subject.look_up(keys); };
  subject.time_lookups(keys, look_up);  // Warms up.
  Result result = subject.time_lookups(keys, look_up);
  rig.add_comparisons(layout.table, KeyBatches(layout.workload, 0, 4, settings), result);
  return result;
}

Result time_latency(Rig& rig, std::size_t batch, std::size_t updated_rows) {
  const Layout layout = rig.steady_layout();
  Subject subject(rig, layout);
  const std::size_t keys_seen = subject.start_warm() * layout.workload.batch;
  const auto unseen_keys = [&](std::size_t size, std::size_t skipped_keys, std::size_t count) {
    Workload workload = layout.workload;
    workload.batch = size;
    return KeyBatches(workload, (keys_seen + skipped_keys) / size + 1, count, rig.settings());
  };
  const std::size_t span = rig.scale().latency_keys;
  subject.look_up_waiting_for_each(unseen_keys(batch, 0, span / batch / 8));
  const KeyBatches keys = unseen_keys(batch, span, span / batch);

  std::optional<Updater> updater;
  if (updated_rows != 0) {
    updater.emplace(rig, subject.table(), layout.table, unseen_keys(updated_rows, 3 * span, 8));
  }
  Latencies latencies;
  Result result = subject.time_lookups(keys, [&] {
    latencies = subject.look_up_waiting_for_each(keys);
    if (updater) updater->finish();
  });
  result.latencies = latencies;
  return result;
}

}  // namespace hotrow::bench
