#pragma once

#include <cstdint>

#include "gpu/commit/bags.cuh"
#include "gpu/commit/sets.cuh"
#include "gpu/commit/stages.cuh"

// Puts each repeated key's deltas in batch order, as a bag of `Deltas::ordered`. They are counted,
// grouped in any order, and ranked within their bag, in a quarter of the time of sorting the batch.
// An entry's `order` counts down from kNone here. Its bag then runs from its `next` to its
// `position`, and is empty for a key that has one delta or is not summed.
namespace hotrow::gpu {

__device__ inline Bag bag_of(const Entry& entry) { return {entry.next, entry.position}; }

__device__ inline bool is_summed(const WriteOperation& write, const Entry& entry) {
  return entry.slot != kNone || write.cache.writes_through;
}

/// Comparing costs a bag's length for each of its deltas, and windows the batch's length for each
/// bag. They balance at about its root.
__device__ inline bool needs_windows(const WriteOperation& write, std::uint32_t deltas) {
  return deltas > 1U << (30 - __clz(static_cast<int>(write.key_count | 1 << 17))) / 2;
}

/// Each thread takes the entries that it has located.
__device__ inline void make_room_for_bags(const WriteOperation& write, BlockGroup blocks,
                                          std::uint32_t count) {
  for (std::uint32_t item = blocks.thread(); item - threadIdx.x < count; item += blocks.threads()) {
    const std::uint32_t index = item < count ? write.scratch.listed.entries[item] : 0;
    Entry& entry = write.scratch.entries[index];
    const std::uint32_t deltas = item < count && is_summed(write, entry) ? kNone - entry.order : 0;
    const std::uint32_t places = deltas > 1 ? deltas : 0;
    const std::uint32_t begin = take_places_by_block(write.progress->grouped_deltas, places);
    if (item < count) {
      entry.next = begin;
      entry.position = begin + places;
    }
    if (deltas > kLightBag)
      write.scratch.deltas.heavy_entries[atomicAdd(&write.progress->heavy_entries, 1)] = index;
    if (needs_windows(write, deltas))
      write.scratch.deltas.windowed_entries[atomicAdd(&write.progress->windowed_entries, 1)] =
          index;
    if (deltas > steps::kRunLength) write.progress->has_long_bags = 1;
  }
}

/// For a whole block: orders those positions of a bag that lie in one window of the batch, by
/// marking them in a bitmap.
struct Window {
  static constexpr std::uint32_t kWordsPerThread = 4;
  static constexpr std::uint32_t kPositions = 32 * kWordsPerThread * kBlockThreads;

  __device__ static void order(const Deltas& scratch, Bag bag, std::uint32_t first) {
    __shared__ BlockScan::TempStorage scan_storage;
    __shared__ std::uint32_t bitmap[kWordsPerThread * kBlockThreads];
    __shared__ std::uint32_t earlier;
    std::uint32_t* own = bitmap + kWordsPerThread * threadIdx.x;
    for (std::uint32_t word = 0; word < kWordsPerThread; ++word) own[word] = 0;
    if (threadIdx.x == 0) earlier = 0;
    __syncthreads();
    std::uint32_t before_window = 0;
#pragma unroll 8
    for (std::uint32_t place = bag.begin + threadIdx.x; place < bag.end; place += kBlockThreads) {
      const std::uint32_t position = scratch.grouped[place];
      before_window += position < first ? 1 : 0;
      if (position - first < kPositions)
        atomicOr(&bitmap[(position - first) / 32], 1U << position % 32);
    }
    add_warp(earlier, before_window);
    __syncthreads();
    std::uint32_t place = 0;
    for (std::uint32_t word = 0; word < kWordsPerThread; ++word) place += __popc(own[word]);
    BlockScan(scan_storage).ExclusiveSum(place, place);
    place += bag.begin + earlier;
    for (std::uint32_t word = 0; word < kWordsPerThread; ++word) {
      const std::uint32_t start = first + 32 * (kWordsPerThread * threadIdx.x + word);
      for (std::uint32_t bits = own[word]; bits != 0; bits &= bits - 1)
        scratch.ordered[place++] = start + __ffs(static_cast<int>(bits)) - 1;
    }
    __syncthreads();
  }
};

/// The bag of the key at `position`; empty if it is not counted.
__device__ inline Bag bag_at(const Scratch& scratch, std::uint32_t position) {
  const std::uint32_t index = scratch.deltas.entries[position];
  return index == kNone ? Bag{} : bag_of(scratch.entries[index]);
}

__device__ inline void group_deltas(const WriteOperation& write, BlockGroup blocks) {
  const Deltas& deltas = write.scratch.deltas;
  blocks.for_each(write.key_count, [&](std::uint32_t position) {
    const Bag bag = bag_at(write.scratch, position);
    if (bag.size() != 0) deltas.grouped[bag.begin + deltas.arrivals[position]] = position;
  });
}

__device__ inline void order_deltas(const WriteOperation& write, const BatchTotals& totals,
                                    BlockGroup blocks) {
  const Deltas& deltas = write.scratch.deltas;
  const std::uint32_t windows = divide_rounding_up(write.key_count, Window::kPositions);
  const std::uint64_t jobs = std::uint64_t{totals.windowed_entries} * windows;
  for (std::uint64_t job = blocks.rank; job < jobs; job += blocks.size) {
    const Bag bag = bag_of(write.scratch.entries[deltas.windowed_entries[job / windows]]);
    Window::order(deltas, bag, job % windows * Window::kPositions);
  }
  // A hot key's windows take long, so the other bags go to whichever blocks are free.
  const auto claim = [&] { return atomicAdd(&write.progress->claimed_items, kBlockThreads); };
  for (std::uint32_t first = 0; (first = block_decides(claim)) < totals.grouped_deltas;) {
    const std::uint32_t place = first + threadIdx.x;
    if (place >= totals.grouped_deltas) continue;
    const std::uint32_t position = deltas.grouped[place];
    const Bag bag = bag_at(write.scratch, position);
    if (needs_windows(write, bag.size())) continue;
    std::uint32_t rank = 0;
#pragma unroll 8
    for (std::uint32_t other = bag.begin; other < bag.end; ++other)
      rank += deltas.grouped[other] < position ? 1 : 0;
    deltas.ordered[bag.begin + rank] = position;
  }
}

}  // namespace hotrow::gpu
