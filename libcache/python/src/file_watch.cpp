#include "file_watch.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <ctime>

namespace hotrow::python {
namespace {

constexpr std::uint64_t kMark = 0xD1B5'4A32'D192'ED03;
constexpr std::int64_t kPollNanoseconds = 10'000'000;

/// By inode. Two files that share a count only cause each other a needless refresh.
std::array<std::atomic<std::uint64_t>, 4096> announced_writes;

std::int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

std::uint64_t start_of_page(std::uint64_t offset) {
  return offset - offset % sysconf(_SC_PAGESIZE);
}

}  // namespace

FileWatch::FileWatch(const io::OpenFile& file, std::uint64_t end)
    : file_(file),
      end_(end),
      last_page_(file, start_of_page(end - 1), sizeof kMark, PROT_READ | PROT_WRITE, MAP_PRIVATE),
      guard_(last_page_.bytes(), true),
      announced_(announced_writes[file.status().st_ino % announced_writes.size()]) {
  mark() = kMark;
  mark_seen();
}

volatile std::uint64_t& FileWatch::mark() const {
  return *reinterpret_cast<volatile std::uint64_t*>(last_page_.bytes().data());
}

bool FileWatch::was_truncated() const { return mark() != kMark || guard_.was_hit() || too_short_; }

std::int64_t FileWatch::modified_at() {
  const struct stat status = file_.status();
  if (static_cast<std::uint64_t>(status.st_size) < end_) too_short_ = true;
  return nanoseconds_of(status.st_mtim);
}

bool FileWatch::was_written() {
  if (announced_ != announced_seen_) return true;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (nanoseconds_of(now) < next_poll_) return false;
  if (modified_at() != modified_seen_) return true;
  next_poll_ = nanoseconds_of(now) + kPollNanoseconds;
  return false;
}

bool FileWatch::poll() {
  next_poll_ = 0;
  return was_written();
}

void FileWatch::mark_seen() {
  announced_seen_ = announced_.load();
  modified_seen_ = modified_at();
}

void FileWatch::announce_write() {
  ++announced_;
  ++announced_seen_;
  skip_own_write();
}

}  // namespace hotrow::python
