#include "tiers/prefetcher.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/residency.hpp"

#if HOTROW_CUDA
#include "gpu/runtime.hpp"
#endif

namespace hotrow::tiers {
namespace {

/// Each waits for one ticket's answer. Further tickets queue.
constexpr std::size_t kMostThreads = 8;
/// A peek copies the rows that it finds, and holds the cache's lock meanwhile.
constexpr std::size_t kPeekBytes = std::size_t{4} << 20;
/// Waiting for a CUDA event would spin, and could not be called off.
constexpr std::chrono::microseconds kEventPollPeriod(50);

Indices copy_of(Indices keys, RowBuffer& memory, Stream stream) {
  const Rows copied = memory.rows(keys.size, keys.width);
  if (keys.space != MemorySpace::device && copied.space != MemorySpace::device) {
    std::memcpy(copied.data, keys.data, copied.extent());  // hotrow::copy would wait for `stream`.
  } else {
    hotrow::copy(rows_of(keys), copied, stream);
  }
  keys.data = copied.data;
  keys.space = copied.space;
  return keys;
}

}  // namespace

void Prefetcher::Fetch::take(std::span<const std::int64_t> keys, Rows rows, HitMask found) {
  if (job_ == nullptr || !home_.is_current() || prefetcher_.advance(*job_, Stage::called_off))
    return;
  {
    std::unique_lock lock(prefetcher_.state_.mutex);
    prefetcher_.state_.on_fetched.wait(lock, [&] { return job_->stage != Stage::fetching; });
    if (job_->stage != Stage::fetched) return;
  }
  const Changes changes = job_->read->changes();
  if (changes.everything) return;
  for (const std::int64_t key : changes.keys) {
    const std::uint32_t row = job_->distinct.find(key);
    if (row != DistinctKeys::kAbsent) clear_mask_bit(host_span(job_->fetched), row);
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (mask_bit(found.data, i)) continue;
    const std::uint32_t row = job_->distinct.find(keys[i]);
    if (row == DistinctKeys::kAbsent || !mask_bit(job_->fetched.data(), row)) continue;
    std::memcpy(rows[i], job_->rows[row], rows.row_bytes);
    set_mask_bit(found, i);
  }
}

void Prefetcher::Fetch::release() {
  Job* const job = std::exchange(job_, nullptr);
  if (job == nullptr || !home_.is_current()) return;
  prefetcher_.advance(*job, Stage::called_off);
  const std::scoped_lock lock(prefetcher_.state_.mutex);
  if (std::erase(prefetcher_.state_.queue, job) != 0) leave(*job);
  leave(*job);
}

Prefetcher::~Prefetcher() {
  {
    const std::scoped_lock lock(state_.mutex);
    state_.is_ending = true;
  }
  state_.on_queued.notify_all();
  for (std::thread& thread : state_.threads) thread.join();
}

Prefetcher::Job& Prefetcher::free_job() {
  const std::scoped_lock lock(state_.mutex);
  const auto free = std::ranges::find_if(state_.jobs, [](const Job& job) {
    return job.users == 0 && (!job.copied || job.copied->has_passed());
  });
  Job& job = free != state_.jobs.end() ? *free : state_.jobs.emplace_back(setup_.allocator);
  job.stage = Stage::preparing;
  job.users = 1;
  return job;
}

void Prefetcher::leave(Job& job) {
  if (--job.users == 0) job.read.reset();
}

std::unique_ptr<Prefetcher::Fetch> Prefetcher::start(Indices keys, Stream stream) {
  Job& job = free_job();
  auto fetch = std::make_unique<Fetch>(*this, job);
  if (keys.size == 0) return fetch;
  const bool is_in_stream_order = on_gpu_ && keys.space != MemorySpace::host;
  job.keys = copy_of(keys, is_in_stream_order ? job.device_key_memory : job.key_memory, stream);
  if (is_in_stream_order) {
    if (!job.copied) job.copied.emplace();
    job.copied->record(stream);
  }

  const std::scoped_lock lock(state_.mutex);
  if (state_.threads.size() < std::min(state_.busy_threads + state_.queue.size() + 1, kMostThreads))
    state_.threads.emplace_back([this] { work(); });
  state_.queue.push_back(&job);
  ++job.users;
  state_.on_queued.notify_one();
  return fetch;
}

void Prefetcher::work() {
  std::unique_lock lock(state_.mutex);
  while (true) {
    state_.on_queued.wait(lock, [&] { return state_.is_ending || !state_.queue.empty(); });
    if (state_.is_ending) return;
    Job& job = *state_.queue.front();
    state_.queue.pop_front();
    ++state_.busy_threads;
    lock.unlock();
    bool has_failed = false;
    try {
      run(job);
    } catch (...) {
      has_failed = true;  // The commit asks again, and throws if the fault has lasted.
    }
    lock.lock();
    if (job.stage == Stage::fetching) job.stage = has_failed ? Stage::called_off : Stage::fetched;
    leave(job);
    --state_.busy_threads;
    state_.on_fetched.notify_all();
  }
}

bool Prefetcher::advance(Job& job, Stage next) {
  const std::scoped_lock lock(state_.mutex);
  if (job.stage != Stage::preparing) return false;
  job.stage = next;
  return true;
}

void Prefetcher::run(Job& job) {
  std::optional<DeviceScope> device;
#if HOTROW_CUDA
  std::optional<gpu::RelaxedCapture> relaxed;
  if (on_gpu_) {
    device.emplace(setup_.config.device_id);
    relaxed.emplace();
  }
#endif
  const auto is_wanted = [&] { return advance(job, Stage::preparing); };
  while (job.copied && !job.copied->has_passed() && is_wanted())
    std::this_thread::sleep_for(kEventPollPeriod);
  if (!is_wanted()) return;

  const std::vector<std::uint64_t> in_host = peek(job);
  if (count_set_bits(host_span(in_host)) == job.distinct.size()) return;
  job.read.emplace(lower_.changes());
  if (job.read->changes().everything || !advance(job, Stage::fetching)) return;
  job.fetched = in_host;
  lower_.source().fetch(job.distinct.keys(), job.rows, host_span(job.fetched));
  // The host cache's rows may have been due to be erased.
  for (std::size_t word = 0; word < in_host.size(); ++word) job.fetched[word] &= ~in_host[word];
}

std::vector<std::uint64_t> Prefetcher::peek(Job& job) {
  const std::scoped_lock lock(state_.peeker_mutex);
  if (!state_.peeker) {
    Peeker made{
        .unused_rows = RowBuffer(engine_space(on_gpu_), setup_.allocator),
        .hits = RowBuffer(on_gpu_ ? MemorySpace::pinned : MemorySpace::host, setup_.allocator),
        .host = lower_.make_host_context()};
    if (on_gpu_) made.stream.emplace();
    made.top = top_.make_context(made.stream ? made.stream->get() : nullptr);
    state_.peeker = std::move(made);
  }
  Peeker& peeker = *state_.peeker;
  const Indices keys = job.keys.space == MemorySpace::device
                           ? copy_of(job.keys, job.key_memory, peeker.stream->get())
                           : job.keys;
  const std::size_t row_bytes = setup_.config.row_size_in_bytes;
  const std::size_t part =
      std::clamp<std::size_t>(kPeekBytes / row_bytes, 1, setup_.config.max_batch);
  job.distinct.reset(keys.size);
  for (std::size_t first = 0; first < keys.size; first += part) {
    const std::size_t count = std::min(part, keys.size - first);
    const HitMask hits = peeker.hits.values<std::uint64_t>(mask_words(part));
    std::ranges::fill(hits, 0);
    peeker.top->lookup({OperationKind::peek, job.keys.slice(first, count),
                        peeker.unused_rows.rows(part, row_bytes).slice(0, count),
                        hits.slice(0, mask_words(count))});
    peeker.top->wait();
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t key = keys[first + i];
      if (!mask_bit(hits.data, i) && key != setup_.config.invalid_key) job.distinct.add(key);
    }
  }

  job.rows = job.row_memory.rows(job.distinct.size(), row_bytes);
  std::vector<std::uint64_t> in_host(mask_words(job.distinct.size()));
  const std::span<const std::int64_t> missing = job.distinct.keys();
  if (peeker.host) peeker.host->peek(host_span(missing), job.rows, host_span(in_host));
  return in_host;
}

}  // namespace hotrow::tiers
