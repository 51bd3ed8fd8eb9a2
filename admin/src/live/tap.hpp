#pragma once

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "hotrow/memory/device.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/table.hpp"
#include "live/guarded.hpp"
#include "live/recording.hpp"
#include "live/sample.hpp"
#include "live/shadows.hpp"
#include "live/time.hpp"

namespace hotrow::admin {

/// Keeps this thread's CUDA calls from breaking a graph capture on another thread.
void ignore_graph_captures(const Table& table);

/// The one reader of a table's journal, and the context for admin operations. A thread hands the
/// journal to the recording, whole, and to the sample and the shadows as far as a small share of a
/// core allows; without a recording the rest is left to drop on the device.
class Tap {
 public:
  /// Servers, recorders and snapshots of one table share its tap. A forked child gets taps of its
  /// own, and never destroys those of its parent.
  static std::shared_ptr<Tap> of(const Table& table);

  explicit Tap(const Table& table);
  ~Tap();

  /// False in a forked child, which must call nothing else: the thread and the locks are not its
  /// own.
  bool is_in_home_process() const { return home_.is_current(); }

  const Table& table() const { return table_; }
  Guarded<Context>::Lock context() { return context_.lock(); }

  void start_sampling();
  Guarded<TrafficSample>::Lock sample() { return sample_.lock(); }
  /// Starts the shadows if they are not running. They stop a minute after the last call.
  template <class Use>
  auto with_shadows(Use use) {
    const auto held = shadows_.lock();
    return use(wake(*held));
  }

  std::shared_ptr<Recording> start_recording(const std::string& path,
                                             const RecordingOptions& options,
                                             Recording::FailureHandler on_failure);
  void stop_recording(Recording& recording) noexcept;
  /// The running one or the last. Null before the first.
  std::shared_ptr<Recording> recording() const { return recording_.copy(); }
  void wait_for_recording(std::size_t keys);

  /// `Context::load_image` with the heuristic left as it is, and `Context::clear`. The recording
  /// and the shadows follow, whatever the journal drops.
  void load(CacheImage image);
  void clear();

 private:
  struct LapsingShadows {
    std::optional<Shadows> shadows;
    Clock::time_point wanted_until;
  };

  Shadows& wake(LapsingShadows& lapsing);
  void restart_shadows(const CacheImage& image);
  void run();
  /// These need `journal_mutex_`.
  void read_journal();
  void observe(std::span<const JournalEntry> entries, Clock::duration cpu_time_at_start);
  void restart_small_journal();
  void release_recording();

  HomeProcess home_;
  Table table_;
  std::optional<OwnedStream> stream_;

  // Locks are taken in the order of these members.
  std::mutex journal_mutex_;
  bool sampling_ = false;
  std::size_t sample_ring_bytes_;
  std::uint64_t next_sequence_ = 0;
  std::uint64_t keys_observed_at_ = 0;
  Pace sampling_pace_{200ms};
  std::shared_ptr<Recording> running_;

  Guarded<LapsingShadows> shadows_;
  Guarded<Context> context_;
  Guarded<TrafficSample> sample_;
  Guarded<std::shared_ptr<Recording>> recording_;

  std::mutex signal_mutex_;
  std::condition_variable signal_;
  bool stopping_ = false;
  /// Bytes announced by `wait_for_recording` and not yet read, and their bound: 0 if none runs.
  std::size_t backlog_ = 0;
  std::size_t most_backlog_ = 0;
  std::unique_ptr<ForkHooks> journal_stopped_in_children_;
  std::thread reader_;
};

}  // namespace hotrow::admin
