#pragma once

#include <cstdint>
#include <mutex>

#include "gpu/launcher.hpp"

namespace hotrow::gpu {

/// Owns the ring in device memory that kernels log to, and reads it.
class Journal {
 public:
  explicit Journal(DeviceCache& cache) : cache_(cache) {}

  CacheImage restart(Launcher& launcher, std::size_t bytes, ImageScope scope);
  JournalPage read();

 private:
  DeviceCache& cache_;
  std::mutex mutex_;
  Buffer<std::uint64_t> ring_;
};

}  // namespace hotrow::gpu
