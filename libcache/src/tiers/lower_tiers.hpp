#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "hotrow/table.hpp"
#include "tiers/change_log.hpp"

namespace hotrow::tiers {

/// What all contexts of a tiered table share beneath the top cache.
class LowerTiers {
 public:
  LowerTiers(const EngineSetup& setup, const TableOptions& options);

  ChangeLog& changes() { return changes_; }
  /// For calls that are not to be counted.
  RowSource& source() const { return *source_; }
  /// Empty without a host cache.
  std::optional<Context> make_host_context() const;

  /// Those of `RowSource`, counted. The writes also report their keys as changed, even if they
  /// fail. What `ahead` fills is not asked for, but counts as the source's.
  void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found,
             const std::function<void()>& ahead = nullptr);
  void write(std::span<const std::int64_t> keys, ConstRows rows);
  void accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype dtype, HitMask found);

  void count(std::uint64_t TierStatus::* counter, std::uint64_t amount);
  TierStatus status() const;

  /// The heuristic's. The caches themselves apply it to lookups only.
  std::atomic<std::uint32_t> max_admissions;
  /// The top cache's distinct misses, which it does not count since it fetches nothing.
  std::atomic<std::uint64_t> fetched_rows = 0;

 private:
  template <class Call>
  void call_source(std::span<const std::int64_t> written, Call call);

  std::shared_ptr<RowSource> source_;
  std::optional<Table> host_cache_;
  mutable ForkSafeMutex<> counts_mutex_;
  TierStatus counts_;
  ChangeLog changes_;
};

std::size_t count_set_bits(Span<const std::uint64_t> mask);

inline void clear_mask_bit(HitMask mask, std::size_t key) {
  mask[key / 64] &= ~(std::uint64_t{1} << (key % 64));
}

inline MemorySpace engine_space(bool on_gpu) {
  return on_gpu ? MemorySpace::device : MemorySpace::host;
}

}  // namespace hotrow::tiers
