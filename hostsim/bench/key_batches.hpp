#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "hostsim/bench/bench.hpp"
#include "hostsim/workload/workload.hpp"
#include "hotrow/memory/buffer.hpp"

namespace hotrow::bench {

/// A sparse key is random but for its low half, which numbers the table row that it was given.
inline constexpr std::int64_t kRowOfSparseKey = 0xFFFFFFFF;

HOTROW_HOST_DEVICE inline std::int64_t sparse_key(std::uint64_t row, std::uint64_t seed = 0) {
  return static_cast<std::int64_t>((random_bits(seed, row) & ~kRowOfSparseKey) | row);
}

/// Batches of keys, ready where the settings want them before any timing starts.
class KeyBatches {
 public:
  /// Batches `first` onwards of a workload over one table's rows. Each of the settings' tables
  /// takes an equal part of every batch.
  KeyBatches(const Workload& workload, std::size_t first, std::size_t count,
             const Settings& settings);
  /// Sparse keys of one table.
  KeyBatches(std::span<const std::int64_t> keys, std::size_t batch_keys, const Settings& settings);

  std::size_t count() const { return count_; }
  std::size_t batch_keys() const { return ends_.back(); }
  bool sparse() const { return sparse_; }
  Keys operator[](std::size_t batch) const;
  /// Sums of the workload's bags. The second is for the cpu engine.
  Pooling pooling(std::size_t batch) const { return pooling(batch, offsets_.span()); }
  Pooling pooling_on_host(std::size_t batch) const {
    return pooling(batch, host_span(host_offsets_));
  }
  /// The row that each key names, counted through all tables.
  std::vector<std::int64_t> rows(std::size_t batch) const;

 private:
  Pooling pooling(std::size_t batch, Span<const std::int64_t> offsets) const;

  std::size_t count_;
  bool sparse_;
  std::size_t key_bytes_;
  Buffer<std::byte> memory_;
  std::vector<std::size_t> ends_;
  std::size_t rows_per_table_ = 0;
  std::size_t bag_ = 0;
  /// Of all batches; empty unless the bags are ragged.
  std::vector<std::int64_t> host_offsets_;
  Buffer<std::int64_t> offsets_;
};

inline MemorySpace engine_space(const Settings& settings) {
  return settings.engine == EngineKind::gpu ? MemorySpace::device : MemorySpace::host;
}

/// Stores the generator's key number `index`, counted from batch `first`, in that row of `keys`.
HOTROW_HOST_DEVICE inline void store_key(const KeyGenerator& generator, std::size_t first,
                                         bool sparse, Rows keys, std::size_t index) {
  const std::uint64_t key =
      generator(first + index / generator.batch_keys, index % generator.batch_keys);
  if (keys.row_bytes == sizeof(std::uint64_t)) {
    reinterpret_cast<std::uint64_t*>(keys.data)[index] = sparse ? sparse_key(key) : key;
  } else {
    reinterpret_cast<std::uint32_t*>(keys.data)[index] = static_cast<std::uint32_t>(key);
  }
}

/// `store_key` for all of `keys`; in stream order if they are in device memory. Only a build with
/// CUDA defines the second.
void store_keys(const KeyGenerator& generator, std::size_t first, bool sparse, Rows keys,
                Stream stream);
void store_keys_on_gpu(const KeyGenerator& generator, std::size_t first, bool sparse, Rows keys,
                       Stream stream);

}  // namespace hotrow::bench
