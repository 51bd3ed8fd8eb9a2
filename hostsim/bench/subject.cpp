#include "hostsim/bench/subject.hpp"

#include <algorithm>
#include <cstring>
#include <ctime>
#include <deque>

#include "hostsim/replay/timing.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::bench {
namespace {

Table make_table(const Settings& settings, const Layout& layout, Backing backing) {
  TableOptions options{.engine = settings.engine};
  const std::size_t rows = layout.workload.rows;
  const bool sparse = settings.sparse_ids && backing == Backing::tables;
  require(!sparse || rows <= kRowOfSparseKey, "--sparse-ids cannot name ", rows, " rows");
  const Buffer<std::int64_t> ids(sparse ? rows : 0, MemorySpace::host);
  for (std::size_t row = 0; row < ids.size(); ++row) ids.data()[row] = sparse_key(row);
  for (std::size_t table = 0; backing == Backing::tables && table < settings.tables; ++table) {
    options.backing.push_back(writable_table(layout.table.slice(table * rows, rows)));
    options.backing.back().name = concat("table", table);
    options.backing.back().sparse_ids = ids.span();
  }
  return Table(layout.config, options);
}

}  // namespace

Subject::Subject(Rig& rig, const Layout& layout, Backing backing)
    : rig_(rig),
      layout_(layout),
      table_(make_table(rig.settings(), layout, backing)),
      mask_memory_(engine_space(rig.settings())) {
  while (lanes_.size() < rig.settings().contexts) {
    OwnedStream stream;
    Context context = table_.make_context(stream.get());
    lanes_.push_back(
        {std::move(stream), RowBuffer(engine_space(rig.settings())), std::move(context)});
  }
}

Rows Subject::output(Lane& lane, std::size_t keys) const {
  const std::size_t bag = layout_.workload.bag;
  const std::size_t row_bytes = layout_.table.row_bytes;
  if (bag == 0) return lane.output.rows(keys, row_bytes);
  return lane.output.rows(keys / bag,
                          elements_in_row(layout_.config.value_dtype, row_bytes) * sizeof(float));
}

void Subject::prepare(const KeyBatches& keys) {
  for (Lane& lane : lanes_) fill_bytes(output(lane, keys.batch_keys()), std::byte{0}, nullptr);
  if (table_.backing().empty()) {
    masks_ = mask_memory_.values<std::uint64_t>(keys.count() * mask_words(keys.batch_keys()));
    zero(masks_, nullptr);
  }
  synchronize(nullptr);
}

Subject::Lane& Subject::enqueue(const KeyBatches& keys, std::size_t batch, Ticket* ticket) {
  Lane& lane = lane_of(batch);
  const Rows rows = output(lane, keys.batch_keys());
  const std::size_t words = masks_.empty() ? 0 : mask_words(keys.batch_keys());
  Context& context = lane.context;
  if (layout_.workload.bag == 0) {
    const HitMask hits = masks_.slice(batch * words, words);
    ticket ? context.commit_find(*ticket, rows, hits) : context.find(keys[batch], rows, hits);
  } else if (ticket != nullptr) {
    context.commit_find_and_pool(*ticket, keys.pooling(batch), rows);
  } else {
    context.find_and_pool(keys[batch], keys.pooling(batch), rows);
  }
  return lane;
}

void Subject::look_up(const KeyBatches& keys) {
  std::deque<Ticket> tickets;
  for (std::size_t batch = 0; batch < keys.count(); ++batch) {
    const std::size_t end = std::min(batch + rig_.settings().tickets, keys.count());
    for (std::size_t next = batch + tickets.size(); next < end; ++next)
      tickets.push_back(lane_of(next).context.start(keys[next]));
    enqueue(keys, batch, tickets.empty() ? nullptr : &tickets.front());
    if (!tickets.empty()) tickets.pop_front();
  }
  for (Lane& lane : lanes_) lane.context.wait();
}

Latencies Subject::look_up_waiting_for_each(const KeyBatches& keys) {
  Latencies latencies;
  for (std::size_t batch = 0; batch < keys.count(); ++batch) {
    latencies.add(seconds_of([&] { enqueue(keys, batch).context.wait(); }));
  }
  return latencies;
}

void Subject::play(std::size_t first, std::size_t end) {
  constexpr std::size_t kKeysAtOnce = std::size_t{1} << 27;
  const std::size_t step = divide_rounding_up<std::size_t>(kKeysAtOnce, layout_.workload.batch);
  // Keys from elsewhere teach the same, more slowly. A context needs one such batch for its
  // scratch.
  Settings quick = rig_.settings();
  const std::size_t slow = quick.key_space ? std::min(end - first, lanes_.size()) : 0;
  quick.key_space.reset();
  for (end -= slow; first < end; first += step) {
    look_up(KeyBatches(layout_.workload, first, std::min(step, end - first), quick));
  }
  if (slow != 0) look_up(KeyBatches(layout_.workload, end, slow, rig_.settings()));
}

std::size_t Subject::start_warm() {
  context().load_image(steady_image(rig_));
  return rig_.scale().warm_batch();
}

void Subject::time(Result& result, const std::function<void()>& work) {
  const TableStatus before = table_.status();
  const std::clock_t cpu_before = std::clock();
  result.seconds += seconds_of(work);
  result.host_cpu_seconds += static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const TableStatus after = table_.status();
  result.counters += after.counters - before.counters;
  result.rows_moved_by_threads += after.rows_moved_by_threads - before.rows_moved_by_threads;
}

Result Subject::time_lookups(const KeyBatches& keys, const std::function<void()>& work) {
  prepare(keys);
  Result result{.keys = keys.count() * keys.batch_keys(), .calls = keys.count()};
  time(result, work);
  result.mismatches = wrong_rows(keys);
  return result;
}

std::uint64_t Subject::wrong_rows(const KeyBatches& keys) {
  const std::size_t last = keys.count() - 1;
  const ConstRows found = rig_.on_host(output(lane_of(last), keys.batch_keys()));
  const std::vector<std::int64_t> rows = keys.rows(last);
  const std::size_t bag = layout_.workload.bag;
  RowBuffer buffer(MemorySpace::host);
  const Rows pooled = buffer.rows(bag == 0 ? 0 : found.count, found.row_bytes);
  if (bag != 0) {
    model_of(layout_.table, layout_.config.value_dtype)
        .find_and_pool(host_span(rows), keys.pooling_on_host(last), pooled);
  }
  std::uint64_t wrong = 0;
  for (std::size_t i = 0; i < found.count; ++i) {
    const std::byte* expected = bag == 0 ? layout_.table[rows[i]] : pooled[i];
    wrong += std::memcmp(found[i], expected, found.row_bytes) != 0 ? 1 : 0;
  }
  return wrong;
}

const CacheImage& steady_image(Rig& rig) {
  if (!rig.steady_image) {
    Subject steady(rig, rig.steady_layout());
    steady.play(0, rig.scale().warm_batch());
    rig.steady_image = steady.context().image();
  }
  return *rig.steady_image;
}

Context model_of(Rows rows, Dtype dtype) {
  const Config config{.capacity = kWays,
                      .row_size_in_bytes = rows.row_bytes,
                      .max_modify_size = kMaxBatchKeys,
                      .value_dtype = dtype,
                      .heuristic = {.kind = HeuristicKind::never}};
  return Table(config, {.engine = EngineKind::cpu, .backing = {writable_table(rows)}})
      .make_context();
}

}  // namespace hotrow::bench
