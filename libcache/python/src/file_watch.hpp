#pragma once

#include <atomic>
#include <cstdint>

#include "hotrow/io/open_file.hpp"
#include "truncation_guard.hpp"

namespace hotrow::python {

/// Tells, for a few nanoseconds a call, what others do to an open file.
class FileWatch {
 public:
  /// Cares for the bytes before `end`.
  FileWatch(const io::OpenFile& file, std::uint64_t end);

  /// Whether the file has been cut short, even if it has grown again since, as under np.save.
  bool was_truncated() const;

  /// Whether it has been written since `mark_seen`. A write that this process announces shows at
  /// once, and any other within 20 ms.
  bool was_written();
  /// The same, without the delay.
  bool poll();
  void mark_seen();
  /// After a write by the owner, which is no news to this watch. The second tells the others.
  void skip_own_write() { modified_seen_ = modified_at(); }
  void announce_write();

  /// Mapped from the file.
  const std::byte* address() const { return last_page_.bytes().data(); }

 private:
  std::int64_t modified_at();
  volatile std::uint64_t& mark() const;

  const io::OpenFile& file_;
  std::uint64_t end_;
  /// A private copy of the last page, with a mark in it. Only truncation drops such a page.
  io::FileMapping last_page_;
  TruncationGuard guard_;
  std::atomic<bool> too_short_ = false;

  std::atomic<std::uint64_t>& announced_;
  std::atomic<std::uint64_t> announced_seen_ = 0;
  std::atomic<std::int64_t> modified_seen_ = 0;
  std::atomic<std::int64_t> next_poll_ = 0;
};

}  // namespace hotrow::python
