#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <latch>
#include <optional>
#include <thread>

namespace hotrow::cpu {

inline constexpr std::uint32_t kMostParts = 8;

/// Runs the parts of a job side by side, on threads that end with it.
class PartRunner {
 public:
  /// Calls `job(part)`, which must not throw, for each part. The caller takes every part that no
  /// other thread has begun, so it never waits for one that is still queued on a busy core.
  template <class Job>
  void run(std::uint32_t parts, const Job& job) {
    if (parts == 1) return job(0);
    threads_ = {};  // Joins those of the last job.
    next_part_ = 0;
    std::latch& unfinished = unfinished_.emplace(parts);
    const auto take_parts = [this, parts, &job, &unfinished] {
      for (std::uint32_t part = next_part_++; part < parts; part = next_part_++) {
        job(part);
        unfinished.count_down();
      }
    };
    for (std::uint32_t i = 0; i + 1 < parts && next_part_ < parts; ++i) {
      try {
        threads_[i] = std::jthread(take_parts);
      } catch (const std::exception&) {
        break;  // Some parts may be done already, so the job must go on.
      }
    }
    take_parts();
    unfinished.wait();
  }

 private:
  std::atomic<std::uint32_t> next_part_ = 0;
  std::optional<std::latch> unfinished_;
  std::array<std::jthread, kMostParts - 1> threads_;
};

}  // namespace hotrow::cpu
