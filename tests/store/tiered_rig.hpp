#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "cache/rig.hpp"
#include "hostsim/fuzz/memory_source.hpp"

namespace hotrow::test {

/// A user's own source, which cannot add.
class MapSource final : public MemorySource {
 public:
  void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) override {
    const bool fails = is_down;
    if (!fails) {
      const std::scoped_lock lock(mutex_);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (!mask_bit(found.data, i)) asked.push_back(keys[i]);
      }
      MemorySource::fetch(keys, rows, found);
    }
    ++fetches;
    fetches.notify_all();
    if (fails) throw SourceError("down");
    if (after_fetch) after_fetch();
  }

  void accumulate(std::span<const std::int64_t> keys, ConstRows sums, Dtype /*dtype*/,
                  HitMask found) override {
    MemorySource::accumulate(keys, sums, Dtype::unknown, found);
  }

  void put(const KeyList& keys, const Values& values) {
    const Values elements = expanded(values, 4);
    write(keys, rows_of(host_span(elements), 4));
  }

  KeyList asked;
  /// Calls that have read their rows, or failed.
  std::atomic<int> fetches = 0;
  bool is_down = false;
  std::function<void()> after_fetch;

 private:
  std::mutex mutex_;
};

/// Row k of the source holds k, for k below 1000.
struct Tiered {
  explicit Tiered(const Mode& mode)
      : table(small_config(mode), {.engine = mode.engine, .source = source}), session(table) {
    source->put(key_range(0, 1000), values_of(key_range(0, 1000)));
  }

  TierStatus tiers() const { return *table.status().tiers; }

  /// The keys that a lookup had to ask the source for.
  KeyList asks(const KeyList& keys) {
    source->asked.clear();
    session.find(keys);
    return source->asked;
  }

  std::shared_ptr<MapSource> source = std::make_shared<MapSource>();
  Table table;
  Session session;
};

}  // namespace hotrow::test
