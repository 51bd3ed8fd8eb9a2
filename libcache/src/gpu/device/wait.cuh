#pragma once

#include <cstdint>

#include "gpu/device/warp.cuh"

// Every wait on the device goes through `wait_until`, and is for something that is already running.
namespace hotrow::gpu {

/// Polls until `is_over()`. At the deadline it tells the host why and aborts the kernel, so that no
/// later kernel takes an unwritten output for rows.
template <class IsOver>
__device__ void wait_until(Feedback* feedback, Wait wait, IsOver is_over) {
  constexpr std::uint32_t kPollsPerClockReading = 4096;
  std::uint64_t deadline = 0;
  for (std::uint32_t polls = 1; !is_over(); ++polls) {
    if (polls % kPollsPerClockReading != 0) continue;
    if (deadline == 0) deadline = nanoseconds() + kDeadlineSeconds * 1'000'000'000;
    if (nanoseconds() < deadline) continue;
    tell_host(feedback->timed_out, wait);
    __threadfence_system();
    __trap();
  }
}

/// Waits until `count` has reached `least`, and sees what was written before that.
template <class Count>
__device__ void await(Feedback* feedback, Wait wait, Count& count, Count least) {
  const DeviceAtomic<Count> watched(count);
  // Each acquiring load empties L1, also for the block next door, so polling does without.
  if (watched.load(kAcquire) >= least) return;
  wait_until(feedback, wait, [&] { return watched.load(kRelaxed) >= least; });
  watched.load(kAcquire);
}

}  // namespace hotrow::gpu
