#pragma once

#include <chrono>
#include <cstdint>

#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow {

/// A kernel that stays on the GPU until it is stopped, as a collective does that waits for other
/// ranks. Only in a build with CUDA.
class ResidentKernel {
 public:
  /// Each block keeps a multiprocessor to itself. Returns once all run. It ends by itself after
  /// `limit`, so that whatever waits for it is late and does not hang.
  ResidentKernel(unsigned blocks, std::chrono::nanoseconds limit);
  ~ResidentKernel();

  /// Returns whether it was still running.
  bool stop();

 private:
  /// Whether to stop, whether time ran out, and for each block whether it has started.
  Buffer<std::uint32_t> flags_;
  OwnedStream stream_;
};

}  // namespace hotrow
