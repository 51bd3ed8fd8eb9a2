#pragma once

#include <atomic>
#include <cstdint>

namespace hotrow::cpu {

/// First come, first served. Under std::mutex a thread that looks up without pause starves writers.
class FairMutex {
 public:
  void lock() {
    const std::uint32_t ticket = next_.fetch_add(1);
    for (std::uint32_t serving = 0; (serving = serving_.load()) != ticket;) serving_.wait(serving);
  }

  void unlock() {
    serving_.fetch_add(1);
    serving_.notify_all();
  }

  /// For a child of fork(), in which the threads that were waiting no longer exist.
  void reset() { serving_ = next_.load(); }

 private:
  std::atomic<std::uint32_t> next_ = 0;
  std::atomic<std::uint32_t> serving_ = 0;
};

}  // namespace hotrow::cpu
