#include "gpu/host_threads.hpp"

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

namespace hotrow::gpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// How long threads poll a quiet mailbox, with and without an operation on its way.
constexpr auto kPendingPatience = 1ms;
constexpr auto kIdlePatience = 150us;
/// After that the leader alone looks, this often, while an operation waits behind other work.
constexpr auto kNap = 50us;

constexpr int kClaimBits = 24;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

void ring(std::atomic<std::uint32_t>& bell) {
  ++bell;
  bell.notify_all();
}

}  // namespace

HostThreads::HostThreads(const EngineSetup& setup, const MailboxRef& mailbox)
    : mailbox_(mailbox), mover_(setup, mailbox) {}

HostThreads::~HostThreads() {
  stopping_ = true;
  ring(leader_bell_);
  ring(follower_bell_);
}

void HostThreads::set_count(int count, bool sparing) {
  count_ = count;
  sparing_ = sparing;
  working_ = count;
  ring(follower_bell_);
}

std::uint64_t HostThreads::expect_operation() {
  const int wanted = std::max(count(), 1);
  if (started_ < wanted) {
    const std::scoped_lock lock(start_mutex_);
    for (int index = started_; index < wanted; started_ = ++index) {
      threads_.emplace_back([this, index] { index == 0 ? lead() : follow(index); });
    }
  }
  const std::uint64_t ticket = ++expected_;
  ring(leader_bell_);
  return ticket;
}

void HostThreads::copy(std::span<const std::byte> from, std::byte* to) {
  ring(leader_bell_);
  copy_.run(from, to);
}

bool HostThreads::operations_pending() const { return read(mailbox_.header->finished) < expected_; }

void HostThreads::wake_followers() {
  if (sleeping_followers_.load(std::memory_order_relaxed) != 0 &&
      sleeping_followers_.exchange(0) != 0) {
    ring(follower_bell_);
  }
}

// The caller wakes only the leader, since each sleeper costs the waker microseconds.
void HostThreads::lead() {
  for (std::uint32_t heard = leader_bell_; !stopping_; heard = leader_bell_) {
    serve_while_busy(0);
    while (operations_pending() && !stopping_ && leader_bell_ == heard &&
           announcement().rows == 0) {
      std::this_thread::sleep_for(kNap);
    }
    if (!operations_pending()) leader_bell_.wait(heard);
  }
}

void HostThreads::follow(int index) {
  for (std::uint32_t heard = follower_bell_; !stopping_; heard = follower_bell_) {
    serve_while_busy(index);
    if (index < working()) ++sleeping_followers_;
    follower_bell_.wait(heard);
  }
}

void HostThreads::serve_while_busy(int index) {
  constexpr int kPollsBetweenYields = 64;
  if (index == 0) wake_followers();
  BoxCursor boxes = boxes_of(index);
  Clock::time_point last_work = Clock::now();
  while (!stopping_ && (index == 0 || index < working())) {
    bool worked = false;
    for (int poll = 0; poll < kPollsBetweenYields; ++poll) {
      if (index == 0) watch_round();
      if (!serve_chunk(announcement(), boxes) && !copy_.copy_piece()) {
        relax();
        continue;
      }
      worked = true;
      if (index == 0) wake_followers();
    }
    if (worked) {
      last_work = Clock::now();
      continue;
    }
    if (Clock::now() - last_work > (operations_pending() ? kPendingPatience : kIdlePatience))
      return;
    std::this_thread::yield();
  }
}

BoxCursor HostThreads::boxes_of(int index) const {
  return {.home = static_cast<std::uint32_t>(std::uint64_t{mailbox_.round_chunks} * index /
                                             (std::max(count(), index) + 1))};
}

void HostThreads::help(std::uint64_t ticket, const std::function<bool()>& is_waiting) {
  if (!sparing_ || working() < count()) return;
  BoxCursor boxes = boxes_of(count());
  for (Clock::time_point last_work = Clock::now(); read(mailbox_.header->finished) < ticket;) {
    // If the kernel fails, the caller must not hang. Only a read may be abandoned.
    const Announcement now = announcement();
    const bool is_safe = now.job == Job::read && now.rows != Announcement::kUncounted;
    if (is_safe && serve_chunk(now, boxes, last_work + kPendingPatience)) {
      last_work = Clock::now();
    } else if (Clock::now() - last_work > kIdlePatience || !is_waiting()) {
      return;
    }
  }
}

void HostThreads::watch_round() {
  // In a shorter round every thread shortens the wait, however early they finish.
  constexpr std::uint32_t kLeastChunks = 256;
  constexpr auto kLastChunk = 12us;  // From being claimed to having crossed the link.
  const Announcement now = announcement();
  const Announcement last = std::exchange(watch_.round, now);
  if (now.round == last.round && (now.rows == 0) == (last.rows == 0)) {
    if (now.rows != 0 && !watch_.drained &&
        claims_.load(std::memory_order_relaxed) > last_claim(now))
      watch_.drained = Clock::now();
    return;
  }
  const Clock::time_point time = Clock::now();
  const Clock::time_point opened = std::exchange(watch_.opened, time);
  const Clock::time_point drained = std::exchange(watch_.drained, {}).value_or(time);
  if (last.rows == Announcement::kUncounted || last.rows < kLeastChunks * mailbox_.chunk_rows)
    return;
  const double load =
      std::chrono::duration<double>(drained + kLastChunk - opened) / (time - opened);
  int before = working();
  const int after = sparing_ ? watch_.headcount.after_round(load, before, count()) : count();
  if (after != before && working_.compare_exchange_strong(before, after) && after > before)
    ring(follower_bell_);
}

std::uint64_t HostThreads::last_claim(const Announcement& round) const {
  return (round.round << kClaimBits) +
         (std::min(round.rows, mailbox_.round_rows()) - 1) / mailbox_.chunk_rows;
}

bool HostThreads::serve_chunk(const Announcement& announced, BoxCursor& boxes, Deadline deadline) {
  const auto [round, job, most_rows] = announced;
  if (most_rows == 0) return false;
  const std::uint64_t first_claim = round << kClaimBits;
  std::uint64_t seen = claims_.load(std::memory_order_relaxed);
  std::uint64_t claim = 0;
  do {
    claim = std::max(seen, first_claim);
    if (claim > last_claim(announced)) return false;
  } while (!claims_.compare_exchange_weak(seen, claim + 1, std::memory_order_relaxed));

  const auto chunk = static_cast<std::uint32_t>(claim - first_claim);
  if (most_rows == Announcement::kUncounted) await_ids(announced, chunk);
  mover_.prefetch(chunk);
  const std::uint32_t rows = await_chunk(round, chunk, deadline);
  if (rows == 0) return false;
  mover_.move(round, job, chunk, rows, boxes);
  return true;
}

// A thread that follows ids as they land takes each line back from the link in mid-write. The
// writes behind it then go one at a time, and a lookup of narrow rows takes four times as long.
void HostThreads::await_ids(const Announcement& open, std::uint32_t chunk) const {
  constexpr std::uint64_t kLooks = 3;
  constexpr std::uint64_t kPausesBetweenLooks = 32;
  const std::span ids(mailbox_.ids_of(chunk), mailbox_.chunk_rows);
  const auto has_landed = [&](PostedId& id) { return read(id).is_of(open.round); };
  for (std::uint64_t pause = 0; announcement().word() == open.word() && !stopping_; ++pause) {
    const bool looks = pause % kPausesBetweenLooks == 0 && pause < kLooks * kPausesBetweenLooks;
    if (looks && has_landed(ids.back())) {
      mover_.prefetch(chunk);
      if (std::ranges::all_of(ids, has_landed)) return;
    }
    relax();
  }
}

std::uint32_t HostThreads::await_chunk(std::uint64_t round, std::uint32_t chunk,
                                       Deadline deadline) const {
  for (std::uint32_t posted = 0;; relax()) {
    const Announcement now = announcement();
    if (now.round != round || now.rows <= chunk * mailbox_.chunk_rows || stopping_) return 0;
    const std::uint32_t rows = mailbox_.rows_in_chunk(chunk, now.rows);
    while (posted < rows && read(mailbox_.ids_of(chunk)[posted]).is_of(round)) ++posted;
    if (posted >= rows &&
        (now.job == Job::read || Parcel::from(read(mailbox_.sent[chunk])).round == round))
      return rows;
    if (deadline && Clock::now() > *deadline) return 0;
  }
}

}  // namespace hotrow::gpu
