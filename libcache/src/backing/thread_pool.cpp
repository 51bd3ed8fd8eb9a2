#include "backing/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

namespace hotrow::backing {
namespace {

using namespace std::chrono_literals;

/// How long threads poll after the last work. It spans the commit between two fetches.
constexpr auto kPollingTime = 300us;
/// A nap lasts this share of the time since the last work, which bounds what a late start costs.
constexpr int kIdleTimePerNap = 16;
constexpr auto kLongestNap = 16ms;
constexpr int kPollsBetweenYields = 64;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

std::shared_ptr<ThreadPool> ThreadPool::of_process() {
  static std::mutex mutex;
  static std::weak_ptr<ThreadPool> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = current.lock();
  if (!pool) current = pool = std::make_shared<ThreadPool>();
  return pool;
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(nap_mutex_);
    stopping_ = true;
  }
  nap_end_.notify_one();
  ++follower_bell_;
  follower_bell_.notify_all();
}

template <class Change>
void ThreadPool::change_clients(Change change) {
  ++waiting_changes_;
  const std::scoped_lock lock(clients_mutex_);
  --waiting_changes_;
  change();
}

void ThreadPool::add(Client& client) {
  change_clients([&] { clients_.push_back(&client); });
}

void ThreadPool::remove(Client& client) {
  change_clients([&] { std::erase(clients_, &client); });
}

// The caller wakes only thread 0, since each sleeper costs the waker microseconds.
void ThreadPool::wake(int threads) {
  if (started_ < threads) {
    const std::scoped_lock lock(threads_mutex_);
    for (int thread = started_; thread < threads; started_ = ++thread) {
      apply_affinity(
          threads_.emplace_back([this, thread] { thread == 0 ? lead() : follow(thread); }));
    }
  }
  requested_ = threads;
  if (!leader_naps_) return;
  const std::scoped_lock lock(nap_mutex_);
  nap_end_.notify_one();
}

void ThreadPool::stay_near(std::span<const int> cores) {
  const std::scoped_lock lock(threads_mutex_);
  for (const int core : cores) {
    if (std::ranges::find(cores_, core) == cores_.end()) cores_.push_back(core);
  }
  for (std::jthread& thread : threads_) apply_affinity(thread);
}

void ThreadPool::apply_affinity(std::jthread& thread) const {
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int core : cores_) {
    if (CPU_ISSET(core, &allowed)) CPU_SET(core, &chosen);
  }
  // A far core is better than a shared one.
  if (CPU_COUNT(&chosen) < static_cast<int>(threads_.size())) return;
  pthread_setaffinity_np(thread.native_handle(), sizeof chosen, &chosen);
}

void ThreadPool::share(std::uint32_t parts, int threads,
                       const std::function<void(std::uint32_t)>& job) {
  const std::unique_lock lock(shared_job_mutex_, std::try_to_lock);
  if (!lock || threads == 0) {
    for (std::uint32_t part = 0; part < parts; ++part) job(part);
    return;
  }
  wake(threads);
  shared_job_ = &job;
  unfinished_parts_ = parts;
  untaken_parts_ = parts;
  wake_followers(threads);
  while (take_part()) {
  }
  while (unfinished_parts_ != 0) std::this_thread::yield();
}

bool ThreadPool::take_part() {
  std::uint32_t left = untaken_parts_.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!untaken_parts_.compare_exchange_weak(left, left - 1));
  (*shared_job_)(left - 1);
  --unfinished_parts_;
  return true;
}

void ThreadPool::wake_followers(int threads) {
  if (lowest_sleeper_.load(std::memory_order_relaxed) >= threads) return;
  lowest_sleeper_ = std::numeric_limits<int>::max();
  ++follower_bell_;
  follower_bell_.notify_all();
}

void ThreadPool::lead() {
  while (!stopping_) {
    poll_while_busy(0);
    const Clock::time_point last_work = Clock::now() - kPollingTime;
    leader_naps_ = true;
    do {
      const Clock::duration nap =
          std::min<Clock::duration>((Clock::now() - last_work) / kIdleTimePerNap, kLongestNap);
      std::unique_lock lock(nap_mutex_);
      nap_end_.wait_for(lock, nap, [&] { return stopping_ || requested_ != 0; });
    } while (!stopping_ && !poll(0, 1));
    leader_naps_ = false;
  }
}

void ThreadPool::follow(int thread) {
  for (std::uint32_t heard = follower_bell_; !stopping_; heard = follower_bell_) {
    poll_while_busy(thread);
    int lowest = lowest_sleeper_;
    while (thread < lowest && !lowest_sleeper_.compare_exchange_weak(lowest, thread)) {
    }
    follower_bell_.wait(heard);
  }
}

void ThreadPool::poll_while_busy(int thread) {
  for (Clock::time_point last_work = Clock::now(); !stopping_;) {
    if (poll(thread, kPollsBetweenYields)) {
      last_work = Clock::now();
    } else if (Clock::now() - last_work > kPollingTime) {
      return;
    } else {
      std::this_thread::yield();
    }
  }
}

bool ThreadPool::poll(int thread, int times) {
  bool worked = false;
  if (thread == 0 && requested_.load(std::memory_order_relaxed) != 0) {
    wake_followers(requested_.exchange(0));
    worked = true;
  }
  while (waiting_changes_ != 0) std::this_thread::yield();
  const std::shared_lock lock(clients_mutex_);
  for (int time = 0; time < times && waiting_changes_ == 0; ++time) {
    while (take_part()) worked = true;
    for (Client* client : clients_) {
      // One client at a time, so that the earlier of two fetches ends first. Only thread 0 keeps
      // an eye on all.
      for (int wanted = 0; waiting_changes_ == 0 && (wanted = client->serve(thread)) != 0;) {
        worked = true;
        if (thread != 0) continue;
        wake_followers(wanted);
        break;
      }
    }
    relax();
  }
  return worked;
}

}  // namespace hotrow::backing
