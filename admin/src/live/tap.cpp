#include "live/tap.hpp"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <map>
#include <utility>

#include "hotrow/spec/error.hpp"

#if HOTROW_CUDA
#include <cuda_runtime_api.h>
#endif

namespace hotrow::admin {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kLeastSampleRing = 8 * kMiB;
constexpr std::size_t kRecordingRing = 256 * kMiB;
/// An entry's head in the ring, generously.
constexpr std::size_t kEntryBytes = 2048;
constexpr Clock::duration kSamplingPeriod = 50ms;
constexpr Clock::duration kRecordingPeriod = 2ms;
constexpr Clock::duration kShadowsLapse = 60s;
/// Sampling takes at most one such part of a core.
constexpr int kCoreParts = 50;
constexpr int kCorePartsWithShadows = 6;

Clock::duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::optional<OwnedStream> stream_for(const Table& table) {
  if (table.engine() != EngineKind::gpu) return std::nullopt;
  const DeviceScope scope(table.config().device_id);
  return OwnedStream();
}

std::size_t bytes_for_batches(const Table& table, std::size_t batches) {
  return batches * (table.config().max_batch * sizeof(RowId) + kEntryBytes);
}

/// The first entries, up to about `bytes` of keys.
std::span<const JournalEntry> first_entries(const JournalPage& page, std::size_t bytes) {
  std::size_t count = 0;
  for (std::size_t used = 0; count < page.entries.size() && used < bytes; ++count) {
    used += page.entries[count].ids.size() * sizeof(RowId);
  }
  return std::span(page.entries).first(count);
}

struct Registry {
  struct Shared {
    std::optional<Tap> tap;
    std::size_t users = 0;
  };

  HomeProcess home;
  /// Copies of a table have one geometry.
  Guarded<std::map<const Geometry*, Shared>> taps;
};

/// Never destroyed. A forked child starts a new one, since its parent's may be locked.
Registry& registry_of_this_process() {
  static std::atomic<Registry*> latest = nullptr;
  Registry* known = latest;
  if (known != nullptr && known->home.is_current()) return *known;
  auto made = std::make_unique<Registry>();
  return latest.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

/// Nobody reads a child's journal, which would fill the child's memory up to its size.
std::unique_ptr<ForkHooks> stop_journal_in_children(const Table& table) {
  if (table.engine() == EngineKind::gpu) return nullptr;
  return std::make_unique<ForkHooks>(
      ForkHooks::Hooks{.in_child = [context = std::make_shared<Context>(table.make_context())] {
        context->stop_journal();
      }});
}

}  // namespace

void ignore_graph_captures([[maybe_unused]] const Table& table) {
#if HOTROW_CUDA
  if (table.engine() != EngineKind::gpu) return;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaSetDevice(table.config().device_id);
  cudaThreadExchangeStreamCaptureMode(&mode);
#endif
}

std::shared_ptr<Tap> Tap::of(const Table& table) {
  Registry& registry = registry_of_this_process();
  const Geometry* key = &table.geometry();
  const auto taps = registry.taps.lock();
  Registry::Shared& shared = (*taps)[key];
  if (!shared.tap) shared.tap.emplace(table);
  ++shared.users;
  return {&*shared.tap, [key, &registry](Tap*) {
            if (!registry.home.is_current()) return;
            // A tap ends under the lock, so that it cannot stop the journal of its successor.
            const auto held = registry.taps.lock();
            if (--held->at(key).users == 0) held->erase(key);
          }};
}

Tap::Tap(const Table& table)
    : table_(table),
      stream_(stream_for(table)),
      sample_ring_bytes_(std::max(kLeastSampleRing, bytes_for_batches(table, 1))),
      context_(table.make_context(stream_ ? stream_->get() : nullptr)),
      sample_(TrafficSample(table.padding_id(), table.counters())),
      journal_stopped_in_children_(stop_journal_in_children(table)),
      reader_([this] { run(); }) {}

Tap::~Tap() {
  {
    const std::scoped_lock lock(signal_mutex_);
    stopping_ = true;
  }
  signal_.notify_all();
  reader_.join();
  if (std::exchange(sampling_, false)) restart_small_journal();
}

void Tap::start_sampling() {
  const std::scoped_lock lock(journal_mutex_);
  if (sampling_) return;
  if (!running_) context()->start_journal(sample_ring_bytes_, ImageScope::nothing);
  keys_observed_at_ = table_.counters().keys();
  sampling_ = true;
}

void Tap::restart_small_journal() {
  next_sequence_ = 0;
  try {
    context()->stop_journal();
    if (sampling_) context()->start_journal(sample_ring_bytes_, ImageScope::nothing);
  } catch (const std::exception&) {
    sampling_ = false;  // The device is full or has failed, which the program's own calls report.
  }
}

Shadows& Tap::wake(LapsingShadows& lapsing) {
  lapsing.wanted_until = Clock::now() + kShadowsLapse;
  if (!lapsing.shadows) lapsing.shadows.emplace(table_, context()->image(ImageScope::resident));
  return *lapsing.shadows;
}

void Tap::run() {
  ignore_graph_captures(table_);
  for (Clock::duration rest = kRecordingPeriod;;) {
    std::size_t announced = 0;
    {
      std::unique_lock lock(signal_mutex_);
      const bool was_recording = most_backlog_ != 0;
      signal_.wait_for(lock, rest, [&] {
        return stopping_ || backlog_ > most_backlog_ || (most_backlog_ != 0 && !was_recording);
      });
      if (stopping_) return;
      announced = backlog_;
    }
    const std::scoped_lock lock(journal_mutex_);
    read_journal();
    rest = running_ ? kRecordingPeriod : std::max(kSamplingPeriod, sampling_pace_.delay());
    {
      const std::scoped_lock signal_lock(signal_mutex_);
      backlog_ -= std::min(backlog_, announced);
    }
    signal_.notify_all();
  }
}

void Tap::read_journal() {
  if (!sampling_ && !running_) return;
  try {
    Clock::duration start = thread_cpu_time();
    const JournalPage page = table_.read_journal();
    const bool none_fitted =
        std::exchange(next_sequence_, page.next_sequence) != page.next_sequence &&
        page.entries.empty();
    if (running_) {
      running_->write(page);
      start = thread_cpu_time();
    } else if (none_fitted && sample_ring_bytes_ < kRecordingRing) {
      sample_ring_bytes_ *= 2;
      restart_small_journal();
    }
    if (sampling_ && (!running_ || sampling_pace_.delay() == 0s)) {
      observe(first_entries(page, sample_ring_bytes_), start);
    }
  } catch (const std::exception& error) {
    if (running_) running_->end(error.what());
  }
  if (running_ && !running_->status().active) release_recording();
}

void Tap::observe(std::span<const JournalEntry> entries, Clock::duration cpu_time_at_start) {
  sample()->add(entries);
  if (sample()->window_is_due()) {
    const Counters counters = table_.counters();
    sample()->close_window(counters);
  }
  const auto lapsing = shadows_.lock();
  if (Clock::now() > lapsing->wanted_until) lapsing->shadows.reset();
  if (!entries.empty()) {
    const std::uint64_t keys = table_.counters().keys();
    const std::uint64_t new_keys = keys - std::exchange(keys_observed_at_, keys);
    if (lapsing->shadows) lapsing->shadows->feed(entries, table_.config().heuristic, new_keys);
  }
  sampling_pace_.spend((thread_cpu_time() - cpu_time_at_start) *
                       (lapsing->shadows ? kCorePartsWithShadows : kCoreParts));
}

std::shared_ptr<Recording> Tap::start_recording(const std::string& path,
                                                const RecordingOptions& options,
                                                Recording::FailureHandler on_failure) {
  const std::scoped_lock lock(journal_mutex_);
  if (running_) refuse("a recording to ", running_->status().path, " is running");
  const std::size_t ring_bytes = options.buffer_bytes != 0
                                     ? options.buffer_bytes
                                     : std::max(kRecordingRing, bytes_for_batches(table_, 16));
  running_ = std::make_shared<Recording>(table_, path, options.if_exists, std::move(on_failure));
  const std::shared_ptr<Recording> earlier = recording();
  try {
    {
      const std::scoped_lock signal_lock(signal_mutex_);
      most_backlog_ = ring_bytes / 4;
    }
    const CacheImage start = [&] {
      const auto held = context();  // No `load` comes between these two steps.
      *recording_.lock() = running_;
      return held->start_journal(ring_bytes);
    }();
    running_->begin(start);
  } catch (...) {
    *recording_.lock() = earlier;
    release_recording();
    throw;
  }
  signal_.notify_all();
  return running_;
}

void Tap::stop_recording(Recording& recording) noexcept {
  const std::scoped_lock lock(journal_mutex_);
  if (running_.get() != &recording) return;
  read_journal();
  recording.end();
  if (running_) release_recording();
}

void Tap::release_recording() {
  running_.reset();
  restart_small_journal();
  const std::scoped_lock lock(signal_mutex_);
  backlog_ = most_backlog_ = 0;
  signal_.notify_all();
}

void Tap::wait_for_recording(std::size_t keys) {
  std::unique_lock lock(signal_mutex_);
  signal_.wait(lock, [&] { return backlog_ <= most_backlog_; });
  if (most_backlog_ == 0) return;
  backlog_ += keys * sizeof(RowId) + kEntryBytes;
  if (backlog_ > most_backlog_) signal_.notify_all();
}

void Tap::load(CacheImage image) {
  const auto shared = std::make_shared<CacheImage>(std::move(image));
  {
    const auto held = context();
    shared->heuristic = table_.config().heuristic;
    const std::shared_ptr<Recording> last = recording();
    if (last && last->status().active) last->expect_image(shared);
    held->load_image(*shared);
  }
  restart_shadows(*shared);
}

void Tap::clear() {
  context()->clear();
  context()->wait();
  restart_shadows(empty_image(table_.geometry(), table_.config().heuristic, ImageScope::nothing));
}

void Tap::restart_shadows(const CacheImage& image) {
  const auto lapsing = shadows_.lock();
  if (lapsing->shadows) lapsing->shadows->restart(image);
}

}  // namespace hotrow::admin
