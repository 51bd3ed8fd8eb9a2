#pragma once

#include <atomic>

namespace hotrow::python {

/// Counts the calls in progress, so that what they use can end after them.
class RunningCalls {
 public:
  void begin() { ++count_; }
  void end() {
    if (--count_ == 0) count_.notify_all();
  }
  void wait() const {
    for (int seen = count_; seen != 0; seen = count_) count_.wait(seen);
  }
  /// For a forked child, which lacks the threads that made the calls.
  void forget() { count_ = 0; }

 private:
  std::atomic<int> count_ = 0;
};

}  // namespace hotrow::python
