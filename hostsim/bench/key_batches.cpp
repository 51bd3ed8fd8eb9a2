#include "hostsim/bench/key_batches.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/residency.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::bench {
namespace {

/// A copy in the space that the settings name for keys.
template <class T>
Buffer<T> placed(Span<const T> values, const Settings& settings) {
  Buffer<T> copied(values.size, settings.key_space.value_or(engine_space(settings)));
  hotrow::copy(values, copied.span(), nullptr);
  synchronize(nullptr);
  return copied;
}

/// Lengths follow a Lomax distribution of shape 2, cut at 64 times the mean.
void append_ragged_offsets(const Workload& workload, std::size_t batch,
                           std::vector<std::int64_t>& offsets) {
  std::vector<double> sums(workload.batch / workload.bag);
  double sum = 0;
  for (std::size_t bag = 0; bag < sums.size(); ++bag) {
    const double unit = 1 - unit_interval(random_bits(mix64(batch), bag));
    sums[bag] = sum += std::min(1 / std::sqrt(unit) - 1, 64.0);
  }
  offsets.push_back(0);
  for (const double end : sums) {
    offsets.push_back(std::llround(end / sum * static_cast<double>(workload.batch)));
  }
}

}  // namespace

void store_keys(const KeyGenerator& generator, std::size_t first, bool sparse, Rows keys,
                [[maybe_unused]] Stream stream) {
#if HOTROW_CUDA
  if (keys.space == MemorySpace::device) {
    return store_keys_on_gpu(generator, first, sparse, keys, stream);
  }
#endif
  for (std::size_t i = 0; i < keys.count; ++i) store_key(generator, first, sparse, keys, i);
}

KeyBatches::KeyBatches(const Workload& workload, std::size_t first, std::size_t count,
                       const Settings& settings)
    : count_(count),
      sparse_(settings.sparse_ids),
      key_bytes_(sparse_ ? sizeof(std::int64_t) : settings.key_bytes),
      memory_(count * workload.batch * key_bytes_, engine_space(settings)),
      rows_per_table_(workload.rows),
      bag_(workload.bag) {
  require(key_bytes_ == 8 || workload.rows <= std::numeric_limits<std::int32_t>::max(),
          "32-bit keys cannot name ", workload.rows, " rows");
  for (std::size_t table = 1; table <= settings.tables; ++table) {
    ends_.push_back(workload.batch * table / settings.tables);
  }
  store_keys(workload.generator(), first, sparse_, rows_of(memory_.span(), key_bytes_), nullptr);
  synchronize(nullptr);
  if (settings.key_space) memory_ = placed<std::byte>(memory_.span(), settings);
  if (!settings.ragged || bag_ == 0) return;
  for (std::size_t batch = first; batch < first + count; ++batch) {
    append_ragged_offsets(workload, batch, host_offsets_);
  }
  offsets_ = placed<std::int64_t>(host_span(host_offsets_), settings);
}

KeyBatches::KeyBatches(std::span<const std::int64_t> keys, std::size_t batch_keys,
                       const Settings& settings)
    : count_(keys.size() / batch_keys),
      sparse_(true),
      key_bytes_(sizeof(std::int64_t)),
      memory_(placed(host_span(std::as_bytes(keys).data(), keys.size_bytes()), settings)),
      ends_{batch_keys} {}

Pooling KeyBatches::pooling(std::size_t batch, Span<const std::int64_t> offsets) const {
  if (offsets.empty()) return {.hotness = bag_};
  const std::size_t each = offsets.size / count_;
  return {.offsets = offsets.slice(batch * each, each)};
}

Keys KeyBatches::operator[](std::size_t batch) const {
  Indices all;
  all.data = memory_.data();
  all.space = memory_.span().space;
  all.width = key_bytes_;
  return {all.slice(batch * batch_keys(), batch_keys()), ends_};
}

std::vector<std::int64_t> KeyBatches::rows(std::size_t batch) const {
  Indices keys = (*this)[batch].indices;
  std::vector<std::byte> on_host(keys.size * key_bytes_);
  hotrow::copy(rows_of(keys), rows_of(host_span(on_host), key_bytes_), nullptr);
  keys.data = on_host.data();
  std::vector<std::int64_t> rows(keys.size);
  for (std::size_t i = 0, table = 0; i < rows.size(); ++i) {
    while (i >= ends_[table]) ++table;
    rows[i] = (sparse_ ? keys[i] & kRowOfSparseKey : keys[i]) + table * rows_per_table_;
  }
  return rows;
}

}  // namespace hotrow::bench
