#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "hotrow/memory/device.hpp"
#include "hotrow/memory/row_buffer.hpp"
#include "tiers/distinct_keys.hpp"
#include "tiers/lower_tiers.hpp"

namespace hotrow::tiers {

/// Fetches from the source, on threads of its own, the rows that tickets look likely to miss in
/// both caches. It counts nothing and changes no cache. For any thread.
class Prefetcher {
  struct Job;

 public:
  /// One ticket's fetch. Destroying it does not wait.
  class Fetch final : public EngineTicket {
   public:
    Fetch(Prefetcher& prefetcher, Job& job) : prefetcher_(prefetcher), job_(&job) {}
    Fetch(const Fetch&) = delete;
    Fetch& operator=(const Fetch&) = delete;
    ~Fetch() override { release(); }

    /// Like `RowSource::fetch`, from the fetched rows that have not changed since. Waits if the
    /// source is being asked, and calls off a fetch that has not got that far.
    void take(std::span<const std::int64_t> keys, Rows rows, HitMask found);
    /// Gives the memory to later tickets.
    void release();

   private:
    Prefetcher& prefetcher_;
    Job* job_;
    HomeProcess home_;
  };

  Prefetcher(const EngineSetup& setup, bool on_gpu, Engine& top, LowerTiers& lower)
      : setup_(setup), on_gpu_(on_gpu), top_(top), lower_(lower) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  /// Waits for the calls to the source that are under way.
  ~Prefetcher();

  /// Reads the keys behind the work of `stream`, and waits for neither.
  std::unique_ptr<Fetch> start(Indices keys, Stream stream);

 private:
  enum class Stage : std::uint8_t { preparing, fetching, fetched, called_off };

  struct Job {
    explicit Job(const std::shared_ptr<Allocator>& allocator)
        : key_memory(MemorySpace::host, allocator),
          device_key_memory(MemorySpace::device, allocator),
          row_memory(MemorySpace::host, allocator) {}

    /// These two are guarded by `State::mutex`. The users are the ticket and a thread.
    Stage stage = Stage::called_off;
    int users = 0;

    RowBuffer key_memory;
    RowBuffer device_key_memory;
    /// A copy of the ticket's keys, in one of those. On the device it is whole after `copied`.
    Indices keys;
    std::optional<OwnedEvent> copied;

    DistinctKeys distinct;
    RowBuffer row_memory;
    /// For each of `distinct`: its row, and whether the source gave it.
    Rows rows;
    std::vector<std::uint64_t> fetched;
    std::optional<ChangeLog::Read> read;
  };

  /// What looks into the caches, for one thread at a time.
  struct Peeker {
    std::optional<OwnedStream> stream;
    RowBuffer unused_rows;
    RowBuffer hits;
    std::optional<Context> host;
    std::unique_ptr<EngineContext> top;
  };

  struct State {
    std::mutex mutex;
    std::condition_variable on_queued;
    std::condition_variable on_fetched;
    std::list<Job> jobs;
    std::deque<Job*> queue;
    std::vector<std::thread> threads;
    std::size_t busy_threads = 0;
    bool is_ending = false;

    std::mutex peeker_mutex;
    std::optional<Peeker> peeker;
  };

  Job& free_job();
  /// Needs `State::mutex`.
  static void leave(Job& job);

  void work();
  /// Moves a job that is still `preparing` on to `next`. Returns whether it was.
  bool advance(Job& job, Stage next);
  void run(Job& job);
  /// Fills `distinct` with the keys that the top cache lacks, and returns which the host cache has.
  std::vector<std::uint64_t> peek(Job& job);

  const EngineSetup& setup_;
  bool on_gpu_;
  Engine& top_;
  LowerTiers& lower_;
  State state_;
  /// A child has none of the threads, so it abandons what they were using.
  ForkHooks fork_hooks_{{.in_child = [this] { std::construct_at(&state_); }}};
};

}  // namespace hotrow::tiers
