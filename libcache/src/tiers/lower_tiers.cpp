#include "tiers/lower_tiers.hpp"

#include <algorithm>
#include <bit>

#include "hotrow/memory/cores.hpp"

namespace hotrow::tiers {
namespace {

constexpr std::size_t kLeastPendingKeys = std::size_t{1} << 20;

std::optional<Table> make_host_cache(const EngineSetup& setup, const TableOptions& options) {
  if (options.host_cache_size == 0) return std::nullopt;
  Config config = setup.config;
  config.count_misses = true;
  config.capacity = config.cache_size = 0;
  // With the top cache's hash, the keys that overflow one of its sets would meet again here.
  config.seed = ~config.seed;
  if (options.host_cache_size) {
    config.cache_size = *options.host_cache_size;
  } else {
    const std::size_t memory = memory_limit();
    config.capacity = std::clamp<std::size_t>(
        std::min(4 * setup.geometry.capacity(), memory / 16 / config.row_size_in_bytes), kWays,
        kMaxCapacity);
  }
  try {
    return Table(config, {.engine = EngineKind::cpu, .allocator = setup.allocator});
  } catch (const std::invalid_argument& error) {
    refuse("host_cache_size: ", error.what());
  }
}

std::shared_ptr<RowSource> source_for(const Config& config,
                                      const std::shared_ptr<RowSource>& source) {
  const auto checked = source->for_table(config.row_size_in_bytes, config.value_dtype);
  return checked ? checked : source;
}

}  // namespace

std::size_t count_set_bits(Span<const std::uint64_t> mask) {
  std::size_t bits = 0;
  for (const std::uint64_t word : mask) bits += std::popcount(word);
  return bits;
}

LowerTiers::LowerTiers(const EngineSetup& setup, const TableOptions& options)
    : max_admissions(setup.config.heuristic.max_admissions),
      source_(source_for(setup.config, options.source)),
      host_cache_(make_host_cache(setup, options)),
      changes_(*source_, std::max({kLeastPendingKeys, setup.geometry.capacity(),
                                   host_cache_ ? host_cache_->capacity() : 0})) {}

std::optional<Context> LowerTiers::make_host_context() const {
  if (!host_cache_) return std::nullopt;
  return host_cache_->make_context();
}

template <class Call>
void LowerTiers::call_source(std::span<const std::int64_t> written, Call call) {
  try {
    call();
  } catch (...) {
    changes_.changed(written);
    count(&TierStatus::source_errors, 1);
    throw;
  }
  changes_.changed(written);
  count(&TierStatus::source_writes, written.size());
}

void LowerTiers::fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found,
                       const std::function<void()>& ahead) {
  const std::size_t skipped = count_set_bits(found);
  if (skipped == keys.size()) return;
  if (ahead) ahead();
  if (count_set_bits(found) != keys.size())
    call_source({}, [&] { source_->fetch(keys, rows, found); });
  const std::size_t filled = count_set_bits(found);
  count(&TierStatus::source_hits, filled - skipped);
  count(&TierStatus::source_misses, keys.size() - filled);
}

void LowerTiers::write(std::span<const std::int64_t> keys, ConstRows rows) {
  call_source(keys, [&] { source_->write(keys, rows); });
}

void LowerTiers::accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype dtype,
                            HitMask found) {
  call_source(keys, [&] { source_->accumulate(keys, sums, dtype, found); });
}

void LowerTiers::count(std::uint64_t TierStatus::* counter, std::uint64_t amount) {
  const std::scoped_lock lock(counts_mutex_);
  counts_.*counter += amount;
}

TierStatus LowerTiers::status() const {
  std::unique_lock lock(counts_mutex_);
  TierStatus status = counts_;
  lock.unlock();
  status.on_track = changes_.is_on_track();
  if (host_cache_) {
    const TableStatus host = host_cache_->status();
    status.host_capacity = host_cache_->capacity();
    status.host_rows = host.resident_rows;
    status.host_hits = host.counters.hits;
    status.host_misses = host.counters.misses;
  }
  return status;
}

}  // namespace hotrow::tiers
