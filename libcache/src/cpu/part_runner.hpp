#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace hotrow::cpu {

inline constexpr std::uint32_t kMostParts = 8;

/// Runs the parts of a job side by side. Its threads start when first needed, and sleep between
/// jobs.
class PartRunner {
 public:
  using Job = std::function<void(std::uint32_t part)>;

  ~PartRunner();

  /// Calls `job`, which must not throw, for each part. The caller takes every part that no other
  /// thread has begun, so it never waits for one that is still queued on a busy core.
  void run(std::uint32_t parts, const Job& job);

 private:
  void take_parts();
  void serve();

  const Job* job_ = nullptr;
  std::atomic<std::uint32_t> untaken_ = 0;
  std::atomic<std::uint32_t> unfinished_ = 0;
  std::atomic<std::uint32_t> bell_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace hotrow::cpu
