#pragma once

#include <cstdint>
#include <cuda/atomic>
#include <type_traits>

#include "gpu/operation.hpp"

// What single threads and warps do with the hardware: atomics, prefetches and shared claims.
namespace hotrow::gpu {

inline constexpr std::uint32_t kAllLanes = 0xFFFFFFFF;

template <class T>
using DeviceAtomic = cuda::atomic_ref<T, cuda::thread_scope_device>;
template <class T>
using SystemAtomic = cuda::atomic_ref<T, cuda::thread_scope_system>;

inline constexpr auto kRelaxed = cuda::memory_order_relaxed;
inline constexpr auto kAcquire = cuda::memory_order_acquire;
inline constexpr auto kRelease = cuda::memory_order_release;
inline constexpr auto kAcquireRelease = cuda::memory_order_acq_rel;

__device__ inline std::uint32_t lane() { return threadIdx.x % kWarp; }

__device__ inline std::uint32_t lanes_below() { return (1U << lane()) - 1; }

__device__ inline std::uint64_t nanoseconds() {
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ inline std::uint32_t multiprocessor() {
  std::uint32_t number;
  asm("mov.u32 %0, %%smid;" : "=r"(number));
  return number;
}

__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

__device__ inline void prefetch_nearby(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}

/// Makes what this thread has written, or seen written, visible before what it writes next.
__device__ inline void fence() { asm volatile("fence.acq_rel.gpu;" : : : "memory"); }

/// Unlike libcu++'s, these additions wait for no answer.
__device__ inline void add_to(std::uint64_t& count, std::uint64_t amount) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" : : "l"(&count), "l"(amount) : "memory");
}
__device__ inline void add_to(std::uint32_t& count, std::uint32_t amount) {
  asm volatile("red.relaxed.gpu.global.add.u32 [%0], %1;" : : "l"(&count), "r"(amount) : "memory");
}
__device__ inline void add_releasing(std::uint32_t& count, std::uint32_t amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" : : "l"(&count), "r"(amount) : "memory");
}

/// Writes a word of pinned memory.
template <class Word>
__device__ void tell_host(Word& word, Word value) {
  SystemAtomic<Word>(word).store(value, kRelaxed);
}

/// Adds each lane's `value` to `total`. For whole warps.
__device__ inline void add_warp(std::uint32_t& total, std::uint32_t value) {
  value = __reduce_add_sync(kAllLanes, value);
  if (lane() == 0 && value != 0) atomicAdd(&total, value);
}

/// Adds `amount` to `count` once for the warp, and tells each lane what it was before.
__device__ inline std::uint32_t claim_by_warp(std::uint32_t& count, std::uint32_t amount) {
  return __shfl_sync(kAllLanes, lane() == 0 ? atomicAdd(&count, amount) : 0, 0);
}

/// Gives each lane that `wants` one a different place, counted by `count`. For whole warps.
__device__ inline std::uint32_t take_places(std::uint32_t& count, bool wants) {
  const std::uint32_t takers = __ballot_sync(kAllLanes, wants);
  if (takers == 0) return 0;
  return claim_by_warp(count, __popc(takers)) + __popc(takers & lanes_below());
}

/// These leave nothing in L1, so they may read what is still being written.
__device__ inline std::uint32_t load_relaxed(const std::uint32_t& word) {
  return DeviceAtomic<std::uint32_t>(const_cast<std::uint32_t&>(word)).load(kRelaxed);
}
__device__ inline uint4 load_relaxed(const uint4& words) {
  uint4 read;
  asm volatile("ld.relaxed.gpu.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(read.x), "=r"(read.y), "=r"(read.z), "=r"(read.w)
               : "l"(&words)
               : "memory");
  return read;
}

/// For a whole warp. `meanwhile()` runs while the loads are under way.
template <class T, class Meanwhile>
__device__ void copy_by_warp(T& to, const T& from, Meanwhile meanwhile) {
  using Word = std::conditional_t<sizeof(T) <= 4 * kWarp, std::uint32_t, uint4>;
  constexpr std::uint32_t kWords = sizeof(T) / sizeof(Word);
  static_assert(alignof(T) >= sizeof(Word));
  Word words[divide_rounding_up(kWords, kWarp)];
#pragma unroll
  for (std::uint32_t at = 0; at < kWords; at += kWarp) {
    // Behind a branch, the word would go to local memory, and that store waits for the load.
    const Word& word = reinterpret_cast<const Word*>(&from)[min(at + lane(), kWords - 1)];
    words[at / kWarp] = __isShared(&from) ? word : load_relaxed(word);
  }
  meanwhile();
#pragma unroll
  for (std::uint32_t at = 0; at < kWords; at += kWarp) {
    if (at + lane() < kWords) reinterpret_cast<Word*>(&to)[at + lane()] = words[at / kWarp];
  }
  __syncwarp();
}

template <class T>
__device__ void copy_by_warp(T& to, const T& from) {
  copy_by_warp(to, from, [] {});
}

}  // namespace hotrow::gpu
