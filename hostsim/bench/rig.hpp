#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "hostsim/bench/bench.hpp"
#include "hostsim/bench/key_batches.hpp"
#include "hotrow/memory/host_table.hpp"
#include "hotrow/memory/row_buffer.hpp"

namespace hotrow::bench {

/// The sizes of the cases, which are far smaller without a GPU.
struct Scale {
  std::size_t table_bytes;
  std::size_t batch;
  std::size_t batches;
  std::size_t timed_batches;
  std::size_t resident_rows;
  std::size_t hits_batch;
  /// Keys in all calls of a latency case.
  std::size_t latency_keys;
  std::size_t timed_writes;

  /// Where a case starts that does not play the whole workload.
  std::size_t warm_batch() const { return batches - 2 * timed_batches; }
};

/// A config, and the rows that it caches.
struct Layout {
  Config config;
  /// All tables, one after the other.
  Rows table;
  /// Over one table's rows.
  Workload workload;
};

/// What all cases share: the settings, one host table and this machine's ceilings.
class Rig {
 public:
  Rig(const Settings& settings, const Listener& listener);

  const Settings& settings() const { return settings_; }
  const Scale& scale() const { return scale_; }
  bool on_gpu() const { return settings_.engine == EngineKind::gpu; }

  /// The default config for float32 rows, with the settings' edits, and no size unless they give
  /// one.
  Config config(std::size_t row_bytes) const;
  /// Seeded rows, valid until a larger table is asked for.
  Rows table(std::size_t rows, std::size_t row_bytes);
  /// Skewed traffic on the large table, with a cache of `cache_share` of its bytes.
  Layout skewed_layout(std::size_t row_bytes, double cache_share, double alpha);
  Layout steady_layout() { return skewed_layout(512, 0.1, 1.05); }

  /// Runs a case under other settings. The scale and `steady_image` stay as they are.
  Result run_with(Settings settings, const std::function<Result(Rig&)>& run);

  /// Adds the ceiling, and the speed of the same keys with no cache.
  void add_comparisons(ConstRows table, const KeyBatches& keys, Result& result);

  /// Brings rows to host memory. They stay valid until the next call.
  ConstRows on_host(ConstRows rows);

  /// The cache of `steady` shortly before its timed batches, from which other cases start.
  std::optional<CacheImage> steady_image;

 private:
  const Ceilings& ceilings(ConstRows table);
  double gather_rate(ConstRows table, const KeyBatches& keys);

  Settings settings_;
  const Listener& listener_;
  Scale scale_;
  std::unique_ptr<HostTable> table_;
  std::vector<Ceilings> ceilings_;
  RowBuffer host_copy_{MemorySpace::pinned};
};

}  // namespace hotrow::bench
