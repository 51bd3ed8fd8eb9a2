#pragma once

#include <cstdint>
#include <cstring>

#include "hotrow/map/atomics.hpp"

// A bucket is as wide as one DRAM access of the GPU, and is read in chunks of 16 bytes.
namespace hotrow::map_detail {

inline constexpr unsigned kBucketBytes = 64;
inline constexpr unsigned kChunkBytes = 16;

template <class Word>
struct alignas(2 * sizeof(Word)) Slot {
  /// Free, in a bucket that no key has overflowed. All bits of a cleared map are set.
  static constexpr Word kEmpty = ~Word{0};
  /// Free, but a search may have to go on.
  static constexpr Word kErased = kEmpty - 1;
  /// Claimed, with the value on its way. Needed where a pair is wider than the widest atomic.
  static constexpr Word kBusy = kEmpty - 2;

  Word key;
  Word value;  ///< `kEmpty` while the slot is free.

  HOTROW_HOST_DEVICE static bool is_marker(Word key) { return key >= kBusy; }
};

template <class Word>
struct alignas(kChunkBytes) Chunk {
  static constexpr unsigned kSlots = kChunkBytes / sizeof(Slot<Word>);
  Slot<Word> slots[kSlots];
};

/// Sees each key together with its value, also while other threads insert.
struct CoherentLoads {
  HOTROW_HOST_DEVICE static bool test(Bits bits, std::size_t bit) { return bits.test(bit); }

  template <class Word>
  HOTROW_HOST_DEVICE Chunk<Word> operator()(const Slot<Word>* first) const {
    Chunk<Word> chunk;
#ifdef __CUDA_ARCH__
    std::uint64_t halves[2];
    asm volatile("{ .reg .b128 t; ld.relaxed.gpu.global.b128 t, [%2]; mov.b128 {%0, %1}, t; }"
                 : "=l"(halves[0]), "=l"(halves[1])
                 : "l"(first)
                 : "memory");
    memcpy(&chunk, halves, sizeof chunk);
#else
    for (unsigned i = 0; i < Chunk<Word>::kSlots; ++i) {
      chunk.slots[i] = {load(&first[i].key), load(&first[i].value)};
    }
#endif
    return chunk;
  }
};

/// Goes through L1, which merges a thread's four loads of a bucket. Unmerged, they are bound by
/// address translation, at half the rate that DRAM allows.
struct CachedLoads {
  /// Lets buckets leave L2 before the overflow bits do.
  bool evict_first = false;

  HOTROW_HOST_DEVICE static bool test(Bits bits, std::size_t bit) {
    return (bits.words[bit / 32] & Bits::mask(bit)) != 0;
  }

  template <class Word>
  HOTROW_HOST_DEVICE Chunk<Word> operator()(const Slot<Word>* first) const {
    Chunk<Word> chunk;
#ifdef __CUDA_ARCH__
    std::uint64_t first_out;
    std::uint64_t normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first_out));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    std::uint64_t halves[2];
    asm volatile("ld.global.L2::cache_hint.v2.b64 {%0, %1}, [%2], %3;"
                 : "=l"(halves[0]), "=l"(halves[1])
                 : "l"(first), "l"(evict_first ? first_out : normal));
    memcpy(&chunk, halves, sizeof chunk);
#else
    memcpy(&chunk, first, sizeof chunk);
#endif
    return chunk;
  }
};

/// Puts `pair` into a slot if that still holds the marker `free`.
template <class Word>
HOTROW_HOST_DEVICE bool claim(Slot<Word>* slot, Word free, Slot<Word> pair) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 4) {
    return replace(reinterpret_cast<std::uint64_t*>(slot), free | ~std::uint64_t{0} << 32,
                   pair.key | std::uint64_t{pair.value} << 32);
  } else
#endif
  {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    return atomicCAS(slot, Slot<Word>{free, Slot<Word>::kEmpty}, pair).key == free;
#else
    if (!replace(&slot->key, free, Slot<Word>::kBusy)) return false;
    store(&slot->value, pair.value);
    fence();
    store(&slot->key, pair.key);
    return true;
#endif
  }
}

/// A group of one, with the members of a cooperative groups tile that probing uses.
struct OneThread {
  HOTROW_HOST_DEVICE static constexpr unsigned num_threads() { return 1; }
  HOTROW_HOST_DEVICE static unsigned thread_rank() { return 0; }
  template <class T>
  HOTROW_HOST_DEVICE static T shfl(T value, unsigned /*rank*/) {
    return value;
  }
  template <class T>
  HOTROW_HOST_DEVICE static T shfl_xor(T value, unsigned /*mask*/) {
    return value;
  }
};

/// The masks have a bit for each slot.
template <class Word>
struct Scan {
  Slot<Word>* match;
  Word value;
  std::uint32_t empty;
  std::uint32_t free;  ///< Empty or erased.
  bool busy;
};

/// What a search needs to know of some slots.
template <class Word>
struct Glimpse {
  static constexpr std::uint32_t kMatch = 1;
  static constexpr std::uint32_t kEmpty = 2;

  std::uint32_t states;
  Word value;
};

/// One sector of a bucket.
template <class Word>
struct HalfBucket {
  static constexpr unsigned kChunks = kBucketBytes / kChunkBytes / 2;
  static constexpr unsigned kSlots = Chunk<Word>::kSlots;

  Chunk<Word> chunks[kChunks];

  HOTROW_HOST_DEVICE void load(const Slot<Word>* bucket, bool upper, CachedLoads loads) {
    HOTROW_UNROLL
    for (unsigned i = 0; i < kChunks; ++i)
      chunks[i] = loads(bucket + ((upper ? kChunks : 0) + i) * kSlots);
  }

  template <class Predicate>
  HOTROW_HOST_DEVICE Glimpse<Word> glimpse(Predicate matches) const {
    Glimpse<Word> seen{0, chunks[0].slots[0].value};
    HOTROW_UNROLL
    for (unsigned i = 0; i < kChunks * kSlots; ++i) {
      const Slot<Word> slot = chunks[i / kSlots].slots[i % kSlots];
      if (matches(slot.key)) seen = {seen.states | Glimpse<Word>::kMatch, slot.value};
      if (slot.key == Slot<Word>::kEmpty) seen.states |= Glimpse<Word>::kEmpty;
    }
    return seen;
  }
};

/// Up to four threads of the group share the loads, and all get the result.
template <class Word, class Group, class Loads, class Predicate>
HOTROW_HOST_DEVICE Scan<Word> scan_bucket(const Group& group, Slot<Word>* bucket, Loads load_chunk,
                                          Predicate matches) {
  constexpr unsigned kChunks = kBucketBytes / kChunkBytes;
  constexpr unsigned kSlots = Chunk<Word>::kSlots;
  constexpr unsigned kLanes = Group::num_threads() < kChunks ? Group::num_threads() : kChunks;
  const unsigned first = group.thread_rank() % kLanes * kSlots;
  Chunk<Word> chunks[kChunks / kLanes];
  HOTROW_UNROLL
  for (unsigned i = 0; i < kChunks / kLanes; ++i) {
    chunks[i] = load_chunk(bucket + first + i * kLanes * kSlots);
  }
  // A byte each for the slots that match, are empty, are erased and are busy.
  std::uint32_t states = 0;
  Word value = 0;
  HOTROW_UNROLL
  for (unsigned i = 0; i < kChunks / kLanes * kSlots; ++i) {
    const Slot<Word> slot = chunks[i / kSlots].slots[i % kSlots];
    const std::uint32_t bit = 1U << (i / kSlots * kLanes * kSlots + i % kSlots);
    if (matches(slot.key)) {
      states |= bit;
      value = slot.value;
    }
    if (Slot<Word>::is_marker(slot.key))
      states |= bit << (8 + 8 * static_cast<unsigned>(~slot.key));
  }
  states <<= first;
  HOTROW_UNROLL
  for (unsigned lane = 1; lane < kLanes; lane *= 2) states |= group.shfl_xor(states, lane);
  // Threads beyond the first four load again, and may have seen another state.
  if constexpr (Group::num_threads() > kLanes) states = group.shfl(states, 0);

  Scan<Word> scan{nullptr, 0, states >> 8 & 0xFF, (states >> 8 | states >> 16) & 0xFF,
                  states >> 24 != 0};
  if ((states & 0xFF) != 0) {
    scan.match = bucket + lowest_bit(states);
    scan.value = group.shfl(value, lowest_bit(states) / kSlots % kLanes);
  }
  return scan;
}

}  // namespace hotrow::map_detail
