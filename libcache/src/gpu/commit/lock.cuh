#pragma once

#include <cstdint>

#include "gpu/device/wait.cuh"

namespace hotrow::gpu {

/// The lock that keeps a cache's operations apart. Every block that has a piece of an operation
/// asks for it in the name of the operation's workspace, which spares a broadcast from the winner.
class CacheLock {
 public:
  __device__ explicit CacheLock(const Operation& operation)
      : operation_(operation),
        word_(operation.cache.state->lock),
        name_(reinterpret_cast<std::uint64_t>(operation.workspace)) {}

  /// Returns whether that workspace was also the last to hold it.
  __device__ bool acquire() const {
    std::uint64_t seen = name_ | kAgain;
    bool again = false;
    wait_until(operation_.cache.feedback, Wait::lock, [&] {
      seen &= ~kHeld;
      again = is_ours(seen);
      if (word_.compare_exchange_strong(seen, name_ | (again ? kAgain : 0) | kHeld, kAcquire))
        return true;
      if ((seen & kHeld) == 0) return false;
      again = (seen & kAgain) != 0;
      if (is_ours(seen)) return true;
      __nanosleep(pause_nanoseconds());
      return false;
    });
    return again;
  }

  __device__ void release() const { word_.store(name_ | kAgain, kRelease); }

 private:
  static constexpr std::uint64_t kHeld = 1;
  static constexpr std::uint64_t kAgain = 2;

  __device__ bool is_ours(std::uint64_t word) const { return (word & ~(kHeld | kAgain)) == name_; }

  /// A kernel most of whose blocks have found no room would be slow, so it lets others go first.
  __device__ unsigned pause_nanoseconds() const {
    return load_relaxed(operation_.progress->claimed_pieces) >= gridDim.x / 2 ? 100 : 5000;
  }

  const Operation& operation_;
  DeviceAtomic<std::uint64_t> word_;
  std::uint64_t name_;
};

}  // namespace hotrow::gpu
