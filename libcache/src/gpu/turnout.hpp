#pragma once

#include <cstdint>

#include "hotrow/spec/portable.hpp"

namespace hotrow::gpu {

/// Whether host threads have lately left most rows to the GPU, as they do while other programs hold
/// the cores. A few operations do not change the answer, since threads are slow to wake.
struct Turnout {
  static constexpr std::uint64_t kMostPoor = 16;

  /// Poor operations less good ones, from 0 to `kMostPoor`.
  std::uint64_t poor = 0;

  HOTROW_HOST_DEVICE Turnout after(std::uint32_t moved_by_threads, std::uint32_t rows) const {
    if (moved_by_threads < rows / 5 * 2) return {poor < kMostPoor ? poor + 1 : poor};
    return {poor != 0 ? poor - 1 : 0};
  }

  bool is_poor() const { return poor > kMostPoor / 2; }
};

}  // namespace hotrow::gpu
