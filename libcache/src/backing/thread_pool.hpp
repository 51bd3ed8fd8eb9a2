#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <thread>
#include <vector>

namespace hotrow::backing {

/// The process's host threads, which all caches share. They start when first needed, poll while
/// there is work, and end with the pool's last owner. They make no CUDA call.
///
/// A graph replay makes no host call that could wake them. So thread 0 goes on looking for work
/// between naps, which grow with the time since the last work, and wakes the others.
class ThreadPool {
 public:
  /// A place where work turns up.
  class Client {
   public:
    virtual ~Client() = default;
    /// Does a piece of work, if it has one for that thread, and never waits for one. Returns how
    /// many threads should then be awake, or 0 if it did nothing.
    virtual int serve(int thread) = 0;
  };

  static std::shared_ptr<ThreadPool> of_process();

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  void add(Client& client);
  /// No thread uses the client afterwards.
  void remove(Client& client);

  /// Work for so many threads is on its way.
  void wake(int threads);

  /// Lets the threads run on these cores, and on those of earlier calls, as far as the process may.
  void stay_near(std::span<const int> cores);

  /// Calls `job`, which must not throw, for each part, with the help of up to `threads`. The caller
  /// takes every part that no thread has begun, and all of them while another caller has the pool.
  void share(std::uint32_t parts, int threads, const std::function<void(std::uint32_t)>& job);

 private:
  using Clock = std::chrono::steady_clock;

  void lead();
  void follow(int thread);
  void poll_while_busy(int thread);
  /// Returns whether there was work.
  bool poll(int thread, int times);
  bool take_part();
  void wake_followers(int threads);
  void apply_affinity(std::jthread& thread) const;
  template <class Change>
  void change_clients(Change change);

  std::shared_mutex clients_mutex_;
  std::vector<Client*> clients_;
  /// Pollers keep off the mutex meanwhile, or they would starve the writer.
  std::atomic<int> waiting_changes_ = 0;

  std::mutex shared_job_mutex_;
  const std::function<void(std::uint32_t)>* shared_job_ = nullptr;
  alignas(64) std::atomic<std::uint32_t> untaken_parts_ = 0;
  std::atomic<std::uint32_t> unfinished_parts_ = 0;

  /// The threads that `wake` has asked for since thread 0 last looked.
  alignas(64) std::atomic<int> requested_ = 0;
  std::atomic<bool> leader_naps_ = false;
  std::mutex nap_mutex_;
  std::condition_variable nap_end_;

  alignas(64) std::atomic<std::uint32_t> follower_bell_ = 0;
  std::atomic<int> lowest_sleeper_ = 1;
  std::atomic<int> started_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex threads_mutex_;
  std::vector<int> cores_;
  std::vector<std::jthread> threads_;
};

/// Runs the parts of a job side by side, a thread of the process's pool for each but one.
inline void run_parts(std::uint32_t parts, const std::function<void(std::uint32_t)>& job) {
  if (parts == 1) return job(0);
  ThreadPool::of_process()->share(parts, static_cast<int>(parts) - 1, job);
}

}  // namespace hotrow::backing
