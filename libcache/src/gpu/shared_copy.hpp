#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>

#include "hotrow/spec/portable.hpp"

namespace hotrow::gpu {

/// A copy within host memory, of which any thread that passes by may take a piece.
class SharedCopy {
 public:
  static constexpr std::size_t kPieceBytes = 32 << 10;
  /// Less is not worth sharing.
  static constexpr std::size_t kLeastBytes = 8 * kPieceBytes;

  /// Returns when all has arrived. While another caller's copy is on offer, it works alone.
  void run(std::span<const std::byte> from, std::byte* to) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      std::ranges::copy(from, to);
      return;
    }
    from_ = from;
    to_ = to;
    const std::size_t pieces = divide_rounding_up(from.size(), kPieceBytes);
    unfinished_ = pieces;
    unclaimed_ = pieces;
    while (copy_piece()) {
    }
    while (unfinished_ != 0) std::this_thread::yield();
  }

  /// Returns false if there was none to take.
  bool copy_piece() {
    std::size_t left = unclaimed_.load(std::memory_order_relaxed);
    do {
      if (left == 0) return false;
    } while (!unclaimed_.compare_exchange_weak(left, left - 1));
    const std::size_t at = (left - 1) * kPieceBytes;
    std::memcpy(to_ + at, from_.data() + at, std::min(kPieceBytes, from_.size() - at));
    --unfinished_;
    return true;
  }

 private:
  std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  std::span<const std::byte> from_;
  std::byte* to_ = nullptr;
  std::mutex mutex_;
};

}  // namespace hotrow::gpu
