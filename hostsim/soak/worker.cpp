#include "hostsim/soak/worker.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "hostsim/bench/key_batches.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/gather.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::soak {
namespace {

/// Checking more of a lookup would leave the GPU waiting.
constexpr std::size_t kSampledKeys = 1024;
constexpr std::size_t kOpenTickets = 4;

MemorySpace on_gpu_or_host(const Table& table, MemorySpace space) {
  return table.engine() == EngineKind::gpu ? space : MemorySpace::host;
}

std::size_t most_keys(const Settings& settings, bool writes, bool large) {
  // Between the parts of a longer write, a repeated key would go back to its old version.
  if (writes) {
    return std::min(divide_rounding_up<std::size_t>(settings.batch, 16),
                    settings.config.max_modify_size);
  }
  return large ? settings.batch : divide_rounding_up<std::size_t>(settings.batch, 32);
}

}  // namespace

Worker::Worker(const Settings& settings, const Table& table, VersionOracle& oracle,
               std::size_t number)
    : oracle_(oracle),
      number_(number),
      writers_(settings.writers),
      large_(!writes() && (number - writers_) % 2 == 0),
      most_keys_(most_keys(settings, writes(), large_)),
      row_floats_(settings.config.row_size_in_bytes / sizeof(float)),
      generator_(Workload{
          .rows = table.backing()[0].rows.count, .batch = settings.batch, .seed = settings.seed}
                     .generator()),
      dice_(random_bits(settings.seed, number)),
      keys_(most_keys_, on_gpu_or_host(table, MemorySpace::device)),
      rows_(most_keys_ * row_floats_, keys_.span().space),
      host_indices_(writes() ? most_keys_ : kSampledKeys,
                    on_gpu_or_host(table, MemorySpace::pinned)),
      host_rows_(host_indices_.size() * row_floats_, host_indices_.span().space),
      context_(table.make_context(stream_.get())) {
  context_.reserve(most_keys_);
  if (writes()) return;
  while (requests_.size() < kOpenTickets) {
    requests_.push_back({.keys = Buffer<std::int64_t>(most_keys_, keys_.span().space)});
  }
  if (table.engine() == EngineKind::gpu && settings.config.modify_on_gpu) capture_graphs();
}

std::optional<std::string> Worker::step(Work& work) {
  const std::uint64_t batch = dice_.below(std::uint64_t{1} << 35);
  if (writes()) {
    write(batch, work);
    return {};
  }
  if (dice_.one_in(3)) return renew_ticket(batch, work);
  if (!replays_.empty() && dice_.one_in(2)) {
    const Replay& replay = replays_[dice_.below(replays_.size())];
    store_keys(batch, replay.shape, keys_);
    work.graph_replays = 1;
    return check("replayed ", batch, replay.shape, work,
                 [&] { replay.graph.launch(stream_.get()); });
  }
  const Shape shape = any_shape(dice_.one_in(3));
  store_keys(batch, shape, keys_);
  return check("", batch, shape, work, [&] { find(shape); });
}

std::size_t Worker::any_size(std::size_t most) {
  const double size = std::pow(static_cast<double>(most + 1), dice_.unit());
  return std::min(static_cast<std::size_t>(size), most);
}

Rows Worker::rows_in(const Buffer<float>& buffer, std::size_t count) const {
  return rows_of(buffer.span().slice(0, count * row_floats_), row_floats_);
}

Worker::Shape Worker::any_shape(bool pools) {
  const std::size_t size = large_ ? most_keys_ - dice_.below(most_keys_ / 2) : any_size(most_keys_);
  const std::size_t bag =
      pools ? 1 + dice_.below(std::min(size, VersionOracle::kMostKeysInBag)) : 1;
  return {size / bag, pools, bag};
}

Span<std::int64_t> Worker::store_keys(std::uint64_t batch, const Shape& shape,
                                      const Buffer<std::int64_t>& buffer) {
  const Span<std::int64_t> keys = buffer.span().slice(0, shape.keys());
  bench::store_keys(generator_, batch, false, rows_of(keys, 1), stream_.get());
  return keys;
}

void Worker::find(const Shape& shape) {
  const Span<std::int64_t> keys = keys_.span().slice(0, shape.keys());
  const Rows rows = rows_in(rows_, shape.rows);
  shape.pools ? context_.find_and_pool(keys, {.hotness = shape.bag}, rows)
              : context_.find(keys, rows);
}

void Worker::commit(const Shape& shape, Ticket& ticket) {
  const Rows rows = rows_in(rows_, shape.rows);
  shape.pools ? context_.commit_find_and_pool(ticket, {.hotness = shape.bag}, rows)
              : context_.commit_find(ticket, rows);
}

void Worker::capture_graphs() {
  for (const bool pools : {false, true}) {
    const Shape plain = any_shape(pools);
    replays_.push_back({plain, CapturedGraph(stream_.get(), [&] { find(plain); })});

    const Shape ahead = any_shape(pools);
    const auto by_ticket = [&] {
      Ticket ticket = context_.start(keys_.span().slice(0, ahead.keys()));
      commit(ahead, ticket);
    };
    replays_.push_back({ahead, CapturedGraph(stream_.get(), by_ticket)});
  }
}

std::optional<std::string> Worker::renew_ticket(std::uint64_t batch, Work& work) {
  Request& request = requests_[dice_.below(requests_.size())];
  std::optional<std::string> fault;
  if (request.ticket) {
    Ticket ticket = std::move(*request.ticket);
    if (dice_.one_in(8)) {
      work.dropped_tickets = 1;
    } else {
      work.committed_tickets = 1;
      fault = check("committed ", request.batch, request.shape, work,
                    [&] { commit(request.shape, ticket); });
      ticket.check();
    }
  }
  request.batch = batch;
  request.shape = any_shape(dice_.one_in(3));
  request.ticket = context_.start(store_keys(batch, request.shape, request.keys));
  return fault;
}

std::optional<std::string> Worker::check(const char* how, std::uint64_t batch, const Shape& shape,
                                         Work& work, const std::function<void()>& look_up) {
  const std::size_t bag = shape.bag;
  const Rows rows = rows_in(rows_, shape.rows);
  const Span<std::int64_t> places =
      host_indices_.span().slice(0, std::min(rows.count, kSampledKeys / bag));
  const Rows sample = rows_in(host_rows_, places.size);
  std::vector<std::int64_t> sampled_keys(places.size * bag);
  const auto sampled_bag = [&](std::size_t i) {
    return std::span(sampled_keys).subspan(i * bag, bag);
  };
  const std::size_t shift = dice_.below(rows.count);
  for (std::size_t i = 0; i < places.size; ++i) {
    places[i] = static_cast<std::int64_t>((shift + i * rows.count / places.size) % rows.count);
    for (std::size_t j = 0; j < bag; ++j) {
      sampled_bag(i)[j] = static_cast<std::int64_t>(generator_(batch, places[i] * bag + j));
    }
  }
  std::vector<std::uint32_t> oldest(places.size);
  for (std::size_t i = 0; i < places.size; ++i) oldest[i] = oracle_.finished(sampled_bag(i));

  look_up();
  gather_rows(rows, Dtype::unknown, places, sample, Dtype::unknown, stream_.get());
  synchronize(stream_.get());
  context_.wait();
  work.lookups = 1;
  work.looked_up_keys = shape.keys();
  work.checked_rows = sampled_keys.size();

  for (std::size_t i = 0; i < places.size; ++i) {
    if (const auto fault = oracle_.fault(sampled_bag(i), floats_of(sample, i), oldest[i])) {
      return concat(how, shape.pools ? "find_and_pool" : "find", " of ", shape.keys(),
                    " keys, output row ", places[i], ": ", *fault);
    }
  }
  return {};
}

void Worker::write(std::uint64_t batch, Work& work) {
  constexpr OperationKind kKinds[] = {
      OperationKind::update,          OperationKind::update_accumulate,
      OperationKind::update,          OperationKind::update_accumulate,
      OperationKind::insert_from_uvm, OperationKind::erase};
  const OperationKind kind = kKinds[dice_.below(std::size(kKinds))];
  const Span<std::int64_t> host_keys = host_indices_.span().slice(0, any_size(most_keys_));
  const Span<std::int64_t> keys = keys_.span().slice(0, host_keys.size);
  const Rows host_rows = rows_in(host_rows_, keys.size);
  const Rows rows = rows_in(rows_, keys.size);
  generate_keys(generator_, batch, {reinterpret_cast<std::uint64_t*>(host_keys.data), keys.size});

  if (is_update(kind)) {
    const auto start = kind == OperationKind::update ? &VersionOracle::start_update
                                                     : &VersionOracle::start_accumulate;
    for (std::size_t i = keys.size; i-- > 0;) {
      // Moves to the neighbour that this writer owns.
      host_keys[i] = static_cast<std::int64_t>(host_keys[i] / writers_ * writers_ + number_);
      (oracle_.*start)(host_keys[i], floats_of(host_rows, i));
    }
    hotrow::copy(host_rows, rows, stream_.get());
  }
  hotrow::copy(host_keys, keys, stream_.get());
  if (kind == OperationKind::update) context_.update(keys, rows);
  if (kind == OperationKind::update_accumulate) {
    context_.update_accumulate(keys, rows, Dtype::float32);
  }
  if (kind == OperationKind::insert_from_uvm) context_.insert_from_uvm(keys);
  if (kind == OperationKind::erase) context_.erase(keys);
  context_.wait();
  if (is_update(kind)) {
    for (const std::int64_t key : host_keys) oracle_.finish(key);
  }
  work = {.writes = 1, .written_keys = keys.size};
}

}  // namespace hotrow::soak
