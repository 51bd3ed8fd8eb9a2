#include "gpu/router.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "gpu/kernels.hpp"
#include "gpu/layout.hpp"
#include "gpu/runtime.hpp"
#include "gpu/shape.hpp"
#include "hotrow/memory/cores.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::gpu {
namespace {

std::uint32_t read(const std::uint32_t& word) {
  return std::atomic_ref(const_cast<std::uint32_t&>(word)).load(std::memory_order_relaxed);
}

std::vector<int> cores_near_gpu(int device_id) {
  std::array<char, 32> address{};
  check_cuda(cudaDeviceGetPCIBusId(address.data(), address.size(), device_id), "locating the GPU");
  return backing::cores_near(address.data());
}

}  // namespace

Router::Router(const EngineSetup& setup, const Operation& operation, std::uint32_t most_blocks,
               Stream stream)
    : config_(setup.config),
      feedback_(*operation.cache.feedback),
      most_blocks_(most_blocks),
      may_use_threads_(may_use_threads(setup)),
      reads_host_(std::ranges::any_of(setup.backing, [](const BackingTable& table) {
        return table.rows.space != MemorySpace::device;
      })) {
  if (reads_host_) {
    is_translation_bound_ = setup.slow_random_reads.has_value()
                                ? *setup.slow_random_reads
                                : measure_translation_bound(operation, stream);
  }
  if (may_use_threads_) pool_->stay_near(cores_near_gpu(config_.device_id));
  set_host_threads(config_.host_threads);
}

bool Router::measure_translation_bound(Operation operation, Stream stream) const {
  if (config_.uvm_num_rows * config_.row_size_in_bytes < kLeastCalibratedBytes) return false;
  const auto rows = static_cast<std::uint32_t>(
      std::clamp<std::size_t>((8 << 20) / config_.row_size_in_bytes, 64, 32768));
  operation.blocks = std::clamp(most_blocks_ / 4, 1U, 32U);
  const auto seconds_with = [&](std::uint64_t seed) {
    const auto start = std::chrono::steady_clock::now();
    launch_trial_reads(operation, config_.uvm_num_rows, rows, seed, stream);
    synchronize(stream);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // The first pass also loads the kernel, and warms the translations that fit.
  const double at_random = std::min({seconds_with(1), seconds_with(2), seconds_with(3)});
  const double in_order = std::min({seconds_with(0), seconds_with(0), seconds_with(0)});
  return at_random > 1.5 * in_order;
}

void Router::set_host_threads(int count) {
  if (!may_use_threads_) return;
  const bool pipelined = config_.kernel_mode_type == KernelMode::pipelined;
  insists_ = pipelined || (count > 0 && !is_translation_bound_);
  const bool automatic = count == kAutomaticHostThreads;
  if (automatic) {
    const int spare = backing::automatic_threads(
        usable_cores(), static_cast<int>(std::thread::hardware_concurrency()));
    count = pipelined ? std::max(spare, 1) : is_translation_bound_ ? spare : 0;
  }
  budget_.set(count, automatic);
}

void Router::expect(const Route& route) {
  if (route.has_threads()) pool_->wake(std::max(budget_.working(), 1));
}

// A graph is replayed whatever the traffic becomes, and a ticket's fetch is wanted if it can help.
std::size_t Router::expected_rows(const Operation& operation, Call call) const {
  const std::size_t keys = operation.key_count;
  const bool always = (call.is_ticket || call.is_captured) && keys > kMostSmallKeys;
  if (!is_lookup(operation.kind) || always) return keys;
  return call.is_captured ? 1
                          : divide_rounding_up<std::size_t>(keys, read(feedback_.keys_per_miss));
}

std::uint32_t Router::least_threaded_rows() const {
  if (host_threads() == 0) return kNone;
  const auto threshold = static_cast<std::uint32_t>(config_.kernel_mode_value);
  if (config_.kernel_mode_type == KernelMode::automatic && threshold != 0) return threshold;
  return insists_ ? 1 : kLeastFetchedRows;
}

std::uint32_t Router::least_sorted_rows(bool has_threads) const {
  if (config_.kernel_mode_type == KernelMode::sorted)
    return std::max(static_cast<std::uint32_t>(config_.kernel_mode_value), 1U);
  const bool threads_suffice =
      has_threads && host_threads() >= kThreadsWithoutSorting && read(feedback_.threads_lag) == 0;
  const bool pays = config_.kernel_mode_type == KernelMode::automatic && is_translation_bound_ &&
                    !threads_suffice;
  return pays ? kLeastSortedRows : kNone;
}

Route Router::route(const Operation& operation, Call call) const {
  const std::uint32_t rows_in_flight = keys_in_flight(config_.row_size_in_bytes);
  Route route{.group_rows = is_translation_bound_ ? std::min(rows_in_flight, kTranslatedRowsPerWarp)
                                                  : std::min(2 * rows_in_flight, kWarp),
              .least_threaded_rows = least_threaded_rows(),
              .bucket_shift =
                  static_cast<std::uint32_t>(std::bit_width(config_.uvm_num_rows / kSortBuckets))};
  if (operation.key_count == 0) return {};
  if (operation.key_count < route.least_threaded_rows) route.least_threaded_rows = kNone;
  if (is_update(operation.kind) && operation.cache.writes_through)
    return route_for_update(operation, route, call);
  if (!reads_host_ ||
      (!is_lookup(operation.kind) && operation.kind != OperationKind::insert_from_uvm))
    return {};

  const std::size_t rows = expected_rows(operation, call);
  route.sorts = rows >= least_sorted_rows(route.has_threads());
  if (rows < std::min(kLeastFetchedRows, route.least_threaded_rows) && !route.sorts) return {};
  // That starts the threads sooner, but a ticket's listing holds up the caller's stream.
  route.posts_while_listing = route.has_threads() && !route.sorts && !call.is_ticket;
  route.is_slow = is_translation_bound_ && (route.sorts || !route.has_threads());
  route.blocks = is_translation_bound_ ? kFetchBlocks : kFastLinkFetchBlocks;
  if (is_translation_bound_ && !route.is_slow)
    route.group_rows = divide_rounding_up(route.group_rows, 2U);
  return route;
}

Route Router::route_for_update(const Operation& operation, Route route, Call call) const {
  route.job = operation.kind == OperationKind::update ? Job::write : Job::add;
  // A write waits for its threads, and a replay would find them asleep.
  if (call.is_captured || (route.job == Job::add && !config_.uvm_cpu_accumulate))
    route.least_threaded_rows = kNone;
  route.sorts = reads_host_ && operation.key_count >= least_sorted_rows(route.has_threads());
  route.posts_while_listing = route.has_threads() && !route.sorts;
  route.sending_blocks = route.has_threads() ? kSendingBlocks : 0;
  const std::uint32_t writing_blocks = !reads_host_          ? most_blocks_
                                       : route.has_threads() ? kWritingBlocks
                                                             : kLoneWritingBlocks;
  route.blocks = route.sending_blocks +
                 std::min(writing_blocks,
                          divide_rounding_up(operation.key_count, route.group_rows * kBlockWarps));
  return route;
}

}  // namespace hotrow::gpu
