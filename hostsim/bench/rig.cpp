#include "hostsim/bench/rig.hpp"

#include <algorithm>
#include <utility>

#include "hostsim/replay/seeded_rows.hpp"
#include "hostsim/replay/timing.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/gather.hpp"
#include "hotrow/memory/residency.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::bench {
namespace {

constexpr Scale kGpuScale{.table_bytes = std::size_t{32} << 30,
                          .batch = 1 << 18,
                          .batches = 3000,
                          .timed_batches = 100,
                          .resident_rows = 1 << 22,
                          .hits_batch = 1 << 19,
                          .latency_keys = 10 << 20,
                          .timed_writes = 30};
constexpr Scale kHostScale{.table_bytes = 64 << 20,
                           .batch = 1 << 12,
                           .batches = 90,
                           .timed_batches = 20,
                           .resident_rows = 1 << 14,
                           .hits_batch = 1 << 12,
                           .latency_keys = 1 << 17,
                           .timed_writes = 5};

}  // namespace

Rig::Rig(const Settings& settings, const Listener& listener)
    : settings_(settings), listener_(listener), scale_(on_gpu() ? kGpuScale : kHostScale) {
  if (settings.table_bytes != 0) scale_.table_bytes = settings.table_bytes;
  if (settings.batch != 0) scale_.batch = scale_.hits_batch = settings.batch;
  if (settings.batches != 0) scale_.batches = settings.batches;
  scale_.timed_batches = std::min(scale_.timed_batches, scale_.batches / 2);
}

Config Rig::config(std::size_t row_bytes) const {
  Config config{.row_size_in_bytes = row_bytes, .value_dtype = Dtype::float32};
  settings_.edit_config(config);
  require(config.row_size_in_bytes != 0, "row_size_in_bytes must not be 0");
  config.uvm_num_rows = 0;
  return config;
}

Rows Rig::table(std::size_t rows, std::size_t row_bytes) {
  require(rows >= settings_.tables, "--table-size leaves a table without a row");
  if (!table_ || table_->rows().extent() < rows * row_bytes) {
    table_.reset();
    table_ = std::make_unique<HostTable>(seeded_table(rows, row_bytes));
  }
  return {table_->rows().data, rows, row_bytes, row_bytes, table_->rows().space};
}

Layout Rig::skewed_layout(std::size_t row_bytes, double cache_share, double alpha) {
  Config config = this->config(row_bytes);
  const Rows rows = table(scale_.table_bytes / config.row_size_in_bytes, config.row_size_in_bytes);
  if (settings_.cache_share != 0) cache_share = settings_.cache_share;
  if (config.cache_size == 0 && config.capacity == 0) {
    config.cache_size = static_cast<std::size_t>(cache_share * static_cast<double>(rows.extent()));
  }
  return {config,
          rows,
          {.rows = rows.count / settings_.tables,
           .alpha = settings_.alpha.value_or(alpha),
           .batch = scale_.batch}};
}

Result Rig::run_with(Settings settings, const std::function<Result(Rig&)>& run) {
  std::swap(settings_, settings);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { std::swap(settings_, settings); });
  return run(*this);
}

double Rig::gather_rate(ConstRows table, const KeyBatches& keys) {
  RowBuffer output(engine_space(settings_));
  const Rows rows = output.rows(keys.batch_keys(), table.row_bytes);
  RowBuffer uploaded(MemorySpace::device);
  const auto gather = [&](std::size_t batches) {
    for (std::size_t batch = 0; batch < batches; ++batch) {
      Indices selected = keys[keys.count() - 1 - batch].indices;
      if (on_gpu() && selected.space != MemorySpace::device) {
        const Rows copied = uploaded.rows(selected.size, selected.width);
        hotrow::copy(rows_of(selected), copied, nullptr);
        selected.data = copied.data;
        selected.space = copied.space;
      }
      gather_rows(table, Dtype::unknown, selected, rows, Dtype::unknown, nullptr);
    }
    synchronize(nullptr);
  };
  gather(1);
  const std::size_t batches = std::min<std::size_t>(keys.count(), 20);
  return static_cast<double>(batches * rows.count) / seconds_of([&] { gather(batches); });
}

const Ceilings& Rig::ceilings(ConstRows table) {
  for (const Ceilings& known : ceilings_) {
    if (known.row_bytes == table.row_bytes && known.table_bytes == table.extent()) return known;
  }
  const auto uniform_rate = [&](ConstRows rows, std::size_t batches) {
    const Workload uniform{
        .distribution = Distribution::uniform, .rows = rows.count, .batch = scale_.hits_batch};
    const Settings plain{.engine = settings_.engine, .key_bytes = settings_.key_bytes};
    return gather_rate(rows, KeyBatches(uniform, 0, batches, plain));
  };
  constexpr std::size_t kMostDeviceBytes = std::size_t{2} << 30;
  RowBuffer buffer(MemorySpace::device);
  const Rows on_device =
      buffer.rows(std::min({table.count, scale_.resident_rows, kMostDeviceBytes / table.row_bytes}),
                  table.row_bytes);
  const double copy_seconds = seconds_of([&] {
    hotrow::copy(table.slice(0, on_device.count), on_device, nullptr);
    synchronize(nullptr);
  });
  ceilings_.push_back(
      {.row_bytes = table.row_bytes,
       .table_bytes = table.extent(),
       .link_bytes_per_second = static_cast<double>(on_device.extent()) / copy_seconds,
       .host_rows_per_second = uniform_rate(table, 4),
       .device_rows_per_second = uniform_rate(on_device, 20)});
  listener_.on_ceilings(ceilings_.back());
  return ceilings_.back();
}

void Rig::add_comparisons(ConstRows table, const KeyBatches& keys, Result& result) {
  if (!keys.sparse()) result.no_cache_keys_per_second = gather_rate(table, keys);
  if (!on_gpu()) return;
  const Ceilings& machine = ceilings(table);
  const double link_seconds = static_cast<double>(result.counters.fetched_rows * table.row_bytes) /
                              machine.link_bytes_per_second;
  const auto key_count = static_cast<double>(result.keys);
  result.ceiling_keys_per_second =
      key_count / std::max(link_seconds, key_count / machine.device_rows_per_second);
}

ConstRows Rig::on_host(ConstRows rows) {
  const Rows copied = host_copy_.rows(rows.count, rows.row_bytes);
  hotrow::copy(rows, copied, nullptr);
  synchronize(nullptr);
  return copied;
}

}  // namespace hotrow::bench
