#include "gpu/device/distinct.cuh"
#include "gpu/fetch/listing.cuh"
#include "gpu/fetch/transfer.cuh"
#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

/// Listing is all latency, so it has as many threads as a multiprocessor holds.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kListingBlocksPerMultiprocessor = 4;
#else
constexpr int kListingBlocksPerMultiprocessor = 3;
#endif

/// Lists the distinct keys that look absent, a thread for each key. Without the lock that is a
/// guess, but a wrong one only costs time.
__global__ void __launch_bounds__(kBlockThreads, kListingBlocksPerMultiprocessor)
    guess_kernel(const __grid_constant__ LookupOperation lookup) {
  await_stream();
  let_next_kernel_start();
  const KeyGroup group = KeyGroup::read(lookup, BlockGroup::whole_grid().thread() - lane(), kWarp);
  ProbedKey key = place_key(lookup, group);
  probe(lookup, key);
  if (lookup.fetch_saves_keys && group.has_key(lookup))
    lookup.scratch.saved_keys[group.position()] = group.key;
  const bool asks = first_twin_lane(key.id, key.missed()) == lane() && key.missed();
  const FoundEntry entry = asks ? find_entry(lookup, key.id) : FoundEntry{};
  const std::uint32_t place = list_row(lookup, entry.is_new, key.id, entry.index);
  if (entry.is_new && !lookup.route.sorts) lookup.scratch.entries[entry.index].position = place;
}

/// Completes a counting sort on the high bits of the id. Rows that are reached in that order share
/// their address translations.
__global__ void __launch_bounds__(kBlockThreads)
    sort_kernel(const __grid_constant__ Operation operation) {
  using Buckets = std::uint32_t[kSortBuckets / kBlockThreads];
  __shared__ BlockScan::TempStorage scan_storage;
  __shared__ std::uint32_t starts[kSortBuckets];
  await_stream();
  let_next_kernel_start();
  const Scratch& scratch = operation.scratch;
  const Route& route = operation.route;
  const std::uint32_t rows = operation.progress->listed_rows;
  BlockScan(scan_storage)
      .ExclusiveSum(reinterpret_cast<Buckets*>(scratch.sort.buckets)[threadIdx.x],
                    reinterpret_cast<Buckets*>(starts)[threadIdx.x]);
  __syncthreads();
  BlockGroup::whole_grid().for_each(rows, [&](std::uint32_t item) {
    const RowId id = scratch.sort.unsorted.ids[item];
    const std::uint32_t entry = scratch.sort.unsorted.entries[item];
    const std::uint32_t place = starts[id >> route.bucket_shift] + scratch.sort.ranks[item];
    scratch.listed.ids[place] = id;
    scratch.listed.entries[place] = entry;
    if (is_lookup(operation.kind)) scratch.entries[entry].position = place;
  });
  const DeviceAtomic<std::uint32_t> finished(operation.progress->finished_sorting_blocks);
  if (block_decides([&] { return finished.fetch_add(1, kAcquireRelease); }) + 1 != gridDim.x)
    return;
  BlockGroup::this_block().for_each(
      kSortBuckets, [&](std::uint32_t bucket) { scratch.sort.buckets[bucket] = 0; });
}

/// For a whole warp: reads items of the list, at most a warp's worth, straight from the tables.
__device__ void read_in_place(const Operation& operation, std::uint32_t first, std::uint32_t rows) {
  const std::uint32_t item = first + lane();
  copy_rows(operation,
            lane() < rows
                ? RowCopy{operation.cache.key_space.table_row(operation.scratch.listed.ids[item]),
                          staged_row(operation, item)}
                : RowCopy{},
            rows);
}

/// A warp never waits for a host thread. Until its chunk has come it reads rows in place: from the
/// back of the round and, once those are gone, from the back of its own chunk.
__device__ void fetch_round(const Operation& operation, Transfer& transfer) {
  const MailboxRef& mailbox = operation.route.mailbox;
  const auto row_bytes = static_cast<std::uint32_t>(operation.cache.rows.row_bytes);
  Transfer::Claim own{};
  for (bool has_more = true; has_more || own.rows != 0;) {
    if (transfer.unclaimed_rows() < operation.route.commit_lead_rows) let_next_kernel_start();
    if (transfer.has_threads() && own.rows == 0) {
      own = transfer.claim_front();
      if (own.rows == 0) return;
    }
    if (own.rows != 0) {
      const std::uint32_t box = __shfl_sync(
          kAllLanes, lane() == 0 ? done_box(mailbox, transfer.round(), own.chunk) : 0, 0);
      __syncwarp();
      if (box != kNone) {
        copy_bytes(mailbox.inbox + std::size_t{box} * mailbox.chunk_rows * row_bytes,
                   staged_row(operation, own.first), own.rows * row_bytes);
        transfer.count_threaded(own.rows);
        own.rows = 0;
        continue;
      }
    }
    Transfer::Claim group = has_more ? transfer.claim_back() : Transfer::Claim{};
    if (group.rows == 0) {
      has_more = false;
      group.rows = min(own.rows, operation.route.group_rows);
      own.rows -= group.rows;
      group.first = own.first + own.rows;
    }
    read_in_place(operation, group.first, group.rows);
  }
}

/// For a whole block: whether it has the same pair of multiprocessors as the first one to ask.
__device__ bool is_on_first_pair(const Operation& operation) {
  const std::uint32_t own = multiprocessor() / 2 + 1;
  const std::uint32_t first =
      block_decides([&] { return atomicCAS(&operation.progress->fetch_pair, 0, own); });
  return first == 0 || first == own;
}

/// A ticket launches this twice: compact beside the stream's work, and again before its commit,
/// where it has the GPU for what is left. The second ends once the rows of both have landed.
__global__ void __launch_bounds__(kFetchThreads)
    fetch_kernel(const __grid_constant__ Operation operation) {
  await_stream();
  if (operation.route.is_compact && !is_on_first_pair(operation)) return;
  open_transfer(operation);
  Transfer transfer(operation);
  transfer.for_each_round([&] { fetch_round(operation, transfer); });
  if (!operation.route.is_compact && blockIdx.x == 0 && threadIdx.x == 0) transfer.await_all();
}

}  // namespace

void load_fetch_kernels() {
  load_kernel(guess_kernel);
  load_kernel(sort_kernel);
  load_kernel(fetch_kernel);
}

void launch_sort(const Operation& operation, Stream stream) {
  // Few keys miss, and each block scans all buckets.
  constexpr std::uint32_t kKeysPerBlock = 8 * kBlockThreads;
  if (operation.route.sorts)
    launch(sort_kernel, operation, {divide_rounding_up(operation.key_count, kKeysPerBlock)},
           stream);
}

void launch_listing(const LookupOperation& lookup, Stream stream) {
  launch(guess_kernel, lookup, {divide_rounding_up(lookup.key_count, kBlockThreads)}, stream);
  launch_sort(lookup, stream);
}

void launch_fetch(const Operation& operation, Stream stream) {
  launch(fetch_kernel, operation, {operation.route.blocks, kFetchThreads}, stream);
}

}  // namespace hotrow::gpu
