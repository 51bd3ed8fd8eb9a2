#pragma once

#include <cstddef>

namespace hotrow::soak {

/// What this process holds.
struct Usage {
  std::size_t host_bytes = 0;
  /// Of the current GPU, with what other processes hold there.
  std::size_t gpu_bytes = 0;
  std::size_t threads = 0;
  std::size_t descriptors = 0;
};

Usage read_usage(bool with_gpu);

}  // namespace hotrow::soak
