#include "gpu/router.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

#include "gpu/kernels.hpp"
#include "gpu/layout.hpp"
#include "gpu/runtime.hpp"
#include "hotrow/memory/cores.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::gpu {
namespace {

/// No GPU runs out of address translations for less.
constexpr std::size_t kLeastCalibratedBytes = 128 << 20;
/// Below these, the round trip to a thread, or a sort, takes longer than it saves.
constexpr std::uint32_t kLeastThreadedRows = 512;
constexpr std::uint32_t kLeastSortedRows = 1 << 12;
constexpr std::uint32_t kMailboxBlocks = kOutboxes;
constexpr std::uint32_t kMostInPlaceBlocks = 32;
/// Enough to keep address translation busy. More would only queue, and lengthen a round's end.
constexpr std::uint32_t kRowsInFlight = 448;
/// Sorted rows stop sharing translations when more than this many are in flight.
constexpr std::uint32_t kSortedRowsInFlight = 192;
/// Enough to fill the link.
constexpr std::uint32_t kLoneBlocks = 24;
constexpr int kThreadsWithoutSorting = 9;
/// More than this add little on one link.
constexpr int kMostAutomaticThreads = 16;

/// Leaves a core for the caller.
int automatic_threads() { return std::min(usable_cores() - 1, kMostAutomaticThreads); }

}  // namespace

Router::Router(const EngineSetup& setup, const Operation& operation, std::uint32_t most_blocks,
               Stream stream)
    : config_(setup.config),
      writes_through_(setup.writes_through()),
      most_blocks_(most_blocks),
      mailbox_(mailbox_layout(setup).bytes, MemorySpace::pinned, setup.allocator) {
  route_.mailbox_blocks = std::clamp(most_blocks / 4, 1U, kMailboxBlocks);
  route_.in_place_blocks = std::clamp(most_blocks / 16, 1U, kMostInPlaceBlocks);
  route_.lone_blocks = most_blocks;
  route_.chunk_nanoseconds = 2000;
  route_.bucket_shift = std::bit_width(config_.uvm_num_rows / kSortBuckets);
  route_.mailbox = mailbox_layout(setup, mailbox_.data()).ref;

  const bool on_host = std::ranges::any_of(setup.backing, [](const BackingTable& table) {
    return table.rows.space != MemorySpace::device;
  });
  route_.reads_host = on_host;
  if (on_host) route_.lone_blocks = std::clamp(most_blocks / 4, 1U, kLoneBlocks);
  route_.sorted_blocks = on_host ? kSortedRowsInFlight / kBlockWarps : most_blocks;
  if (on_host && config_.uvm_num_rows * config_.row_size_in_bytes >= kLeastCalibratedBytes) {
    calibrate(operation, stream);
  }
  if (mailbox_.size() == 0) return;
  std::memset(mailbox_.data(), 0, route_.mailbox.inbox - mailbox_.data());
  threads_.emplace(setup, route_.mailbox);
  set_host_threads(config_.host_threads);
}

void Router::calibrate(const Operation& operation, Stream stream) {
  const auto rows = static_cast<std::uint32_t>(
      std::clamp<std::size_t>((8 << 20) / config_.row_size_in_bytes, 64, 32768));
  const std::uint32_t most = std::clamp(most_blocks_ / 4, 1U, kMostInPlaceBlocks);
  const auto seconds_with = [&](std::uint64_t seed) {
    const auto start = std::chrono::steady_clock::now();
    launch_trial_reads(operation, config_.uvm_num_rows, rows, seed, most, stream);
    synchronize(stream);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // The first pass also loads the kernel, and warms the translations that fit.
  const double at_random = std::min({seconds_with(1), seconds_with(2), seconds_with(3)});
  const double in_order = std::min({seconds_with(0), seconds_with(0), seconds_with(0)});
  route_.is_translation_bound = at_random > 1.5 * in_order;

  if (!route_.is_translation_bound || route_.mailbox.chunk_rows == 0) return;
  route_.in_place_blocks =
      std::min(divide_rounding_up(kRowsInFlight, route_.mailbox.chunk_rows), most);
  route_.chunk_nanoseconds =
      static_cast<std::uint32_t>(1e9 * at_random / rows * route_.mailbox.chunk_rows);
}

void Router::set_host_threads(int count) {
  if (!threads_) return;
  const bool pipelined = config_.kernel_mode_type == KernelMode::pipelined;
  insists_ = pipelined || count > 0;
  const bool automatic = count == kAutomaticHostThreads;
  if (automatic) {
    count = pipelined                     ? std::max(automatic_threads(), 1)
            : route_.is_translation_bound ? automatic_threads()
                                          : 0;
  }
  threads_->set_count(count, automatic);
}

void Router::help(Stream stream, std::uint64_t ticket) {
  if (ticket != 0)
    threads_->help(ticket, [stream] { return cudaStreamQuery(stream) == cudaErrorNotReady; });
}

std::uint32_t Router::least_threaded_rows() const {
  const auto threshold = static_cast<std::uint32_t>(config_.kernel_mode_value);
  if (config_.kernel_mode_type == KernelMode::automatic && threshold != 0) return threshold;
  return insists_ ? 1 : kLeastThreadedRows;
}

bool Router::wants_threads(OperationKind kind, std::size_t keys) const {
  if (host_threads() == 0 || keys < least_threaded_rows()) return false;
  if (is_lookup(kind)) {
    const std::atomic_ref few_fetches(route_.mailbox.header->few_fetches.word);
    return insists_ || few_fetches.load(std::memory_order_relaxed) == 0;
  }
  if (kind == OperationKind::update_accumulate && !config_.uvm_cpu_accumulate) return false;
  return kind == OperationKind::insert_from_uvm || (is_update(kind) && writes_through_);
}

bool Router::threads_suffice() const {
  const std::atomic_ref turnout(route_.mailbox.header->turnout.word);
  return host_threads() >= kThreadsWithoutSorting &&
         !Turnout{turnout.load(std::memory_order_relaxed)}.is_poor();
}

Route Router::route(OperationKind kind, std::size_t keys, bool captured) const {
  Route route = route_;
  const KernelMode mode = config_.kernel_mode_type;
  const bool may_use_threads = !captured && threads_;
  if (may_use_threads && wants_threads(kind, keys))
    route.least_threaded_rows = least_threaded_rows();
  if (may_use_threads && is_lookup(kind) && keys >= least_threaded_rows())
    route.few_fetches = least_threaded_rows();
  if (mode == KernelMode::sorted)
    route.least_sorted_rows = std::max(static_cast<std::uint32_t>(config_.kernel_mode_value), 1U);
  if (mode == KernelMode::automatic && route_.is_translation_bound &&
      !(route.has_threads() && threads_suffice()))
    route.least_sorted_rows = kLeastSortedRows;
  return route;
}

}  // namespace hotrow::gpu
