#pragma once

#include <cstdint>

#include "gpu/kernels/warp.cuh"

// An update holds the table only until the cache has its rows. They then drain to the backing
// tables. A small lookup may run meanwhile, and waits only if it misses one of them; every other
// operation waits for all.
namespace hotrow::gpu {

/// Four bits in one word of the filter.
struct DrainMark {
  std::uint64_t& word;
  std::uint64_t bits = 0;

  __device__ DrainMark(const CacheRef& cache, RowId id)
      : word(cache.drain_filter[mix64(id) % kDrainWords]) {
    for (int shift = 40; shift < 64; shift += 6)
      bits |= std::uint64_t{1} << (mix64(id) >> shift) % 64;
  }

  __device__ void set() const { atomicOr(reinterpret_cast<unsigned long long*>(&word), bits); }
  /// Once all rows have drained.
  __device__ void clear() const { DeviceAtomic<std::uint64_t>(word).store(0, kRelaxed); }
  __device__ bool is_set() const {
    return (DeviceAtomic<std::uint64_t>(word).load(kAcquire) & bits) == bits;
  }
};

__device__ inline bool is_draining(const CacheRef& cache) {
  return DeviceAtomic<std::uint32_t>(cache.state->draining_blocks).load(kAcquire) != 0;
}

__device__ inline void await_drain(const CacheRef& cache) {
  while (is_draining(cache)) __nanosleep(200);
}

}  // namespace hotrow::gpu
