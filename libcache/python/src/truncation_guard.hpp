#pragma once

#include <cstddef>
#include <span>

namespace hotrow::python {

/// Touching a mapped page past the end of its file raises SIGBUS. While this lives, hotrow's own
/// touches of the memory find zeros instead, and are noted. Any other SIGBUS goes to the handler
/// that the process had before.
class TruncationGuard {
 public:
  /// Marks the touches of this thread as hotrow's own.
  class Scope {
   public:
    Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  /// `in_any_thread` is for memory that the host threads read.
  TruncationGuard(std::span<const std::byte> memory, bool in_any_thread);
  TruncationGuard(const TruncationGuard&) = delete;
  TruncationGuard& operator=(const TruncationGuard&) = delete;
  ~TruncationGuard();

  bool was_hit() const;

  struct Range;

 private:
  Range& range_;
};

}  // namespace hotrow::python
