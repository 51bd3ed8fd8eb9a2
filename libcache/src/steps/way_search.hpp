#pragma once

#include <cstdint>

#include "hotrow/spec/image.hpp"
#include "hotrow/spec/policy.hpp"

#if defined(__AVX2__) && !defined(__CUDACC__)
#define HOTROW_WAYS_AVX2
#include <immintrin.h>
#endif

// Searches are branch-free minima over all 16 ways. The portable form takes two ways in each 32-bit
// word; with AVX2 a set's tags, and its stamps, are one register.
namespace hotrow::steps {

inline constexpr std::uint32_t kNoWay = kWays;
inline constexpr Stamp kLevelAndTick = 0xFFFF;
inline constexpr Stamp kTickAlone = kClockTicks - 1;

#ifdef HOTROW_WAYS_AVX2
using WayLanes = std::uint16_t __attribute__((vector_size(sizeof(WayValues))));
inline constexpr WayLanes kWayNumbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

inline WayLanes lanes_of(const WayValues& values) { return __builtin_bit_cast(WayLanes, values); }
#else
/// The lower way of each pair is in the low half.
struct alignas(WayValues) WayPairs {
  std::uint32_t of[kWays / 2];
};

/// Each half becomes 1 unless it is 0.
HOTROW_HOST_DEVICE inline std::uint32_t nonzero_halves(std::uint32_t pair) {
#ifdef __CUDA_ARCH__
  return __vminu2(pair, 0x10001);
#else
  return ((pair & 0xFFFF) != 0 ? 1 : 0) | (pair >> 16 != 0 ? 0x10000 : 0);
#endif
}

HOTROW_HOST_DEVICE inline std::uint32_t lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}
#endif

/// Sixteen ways, whose tags and stamps need not be neighbours.
struct WaysRef {
  WayValues& tags;
  WayValues& stamps;

  HOTROW_HOST_DEVICE WaysRef(WayValues& tags, WayValues& stamps) : tags(tags), stamps(stamps) {}
  HOTROW_HOST_DEVICE WaysRef(Ways& ways) : WaysRef(ways.tags, ways.stamps) {}
};

/// The lowest way from `first` on that holds `tag`, or kNoWay.
HOTROW_HOST_DEVICE inline std::uint32_t find_way(WaysRef ways, std::uint16_t tag,
                                                 std::uint16_t first = 0) {
#ifdef HOTROW_WAYS_AVX2
  const std::uint32_t matches = _mm256_movemask_epi8(__m256i(lanes_of(ways.tags) == tag));
  return _tzcnt_u32(matches & (~std::uint64_t{0} << (2 * first))) / 2;  // Two bits a way.
#else
  const auto tags = __builtin_bit_cast(WayPairs, ways.tags);
  std::uint32_t differences = 0;
  HOTROW_UNROLL
  for (std::uint32_t pair = 0; pair < kWays / 2; ++pair)
    differences += nonzero_halves(tags.of[pair] ^ (tag * 0x10001U)) << (2 * pair);
  const std::uint32_t matches = ~(differences | differences >> 15) | 1U << kNoWay;
  return lowest_bit(matches >> first << first);
#endif
}

/// The weakest way whose bit of `excluded` is clear, or kNoWay. Only the `stamp_bits` count.
HOTROW_HOST_DEVICE inline std::uint32_t weakest_way(WaysRef ways, int now,
                                                    std::uint16_t excluded = 0,
                                                    Stamp stamp_bits = kLevelAndTick) {
  constexpr std::uint16_t kExcluded = 0xFFFF;
#ifdef HOTROW_WAYS_AVX2
  constexpr WayValues kBits{{0x1, 0x2, 0x4, 0x8, 0x10, 0x20, 0x40, 0x80, 0x100, 0x200, 0x400, 0x800,
                             0x1000, 0x2000, 0x4000, 0x8000}};
  const WayLanes stamps = lanes_of(ways.stamps) & stamp_bits;
  const WayLanes ages = (static_cast<std::uint16_t>(now) - stamps) & kTickAlone;
  const WayLanes strengths = stamps / kClockTicks - ages + kClockTicks;
  const WayLanes occupied = lanes_of(ways.tags) != 0;
  const WayLanes barred = (lanes_of(kBits) & excluded) != 0;
  const auto ranks = __m256i(((strengths & occupied) * kWays) | kWayNumbers | barred);
  const __m128i halves =
      _mm_min_epu16(_mm256_castsi256_si128(ranks), _mm256_extracti128_si256(ranks, 1));
  const auto lowest = static_cast<std::uint16_t>(_mm_cvtsi128_si32(_mm_minpos_epu16(halves)));
#else
  // Two ways a word. No half carries into the other.
  constexpr std::uint32_t kBoth = 0x10001;
  const auto tags = __builtin_bit_cast(WayPairs, ways.tags);
  const auto stamps = __builtin_bit_cast(WayPairs, ways.stamps);
  const std::uint32_t barred = excluded | std::uint32_t{excluded} << 15;
  std::uint32_t lowest = kExcluded;
  HOTROW_UNROLL
  for (std::uint32_t pair = 0; pair < kWays / 2; ++pair) {
    const std::uint32_t kept = stamps.of[pair] & (stamp_bits * kBoth);
    const std::uint32_t ages =
        ((now + kClockTicks) * kBoth - (kept & (kTickAlone * kBoth))) & (kTickAlone * kBoth);
    const std::uint32_t strengths =
        (kept / kClockTicks & (0x7F * kBoth)) + kClockTicks * kBoth - ages;
    const std::uint32_t occupied = nonzero_halves(tags.of[pair]) * 0xFFFF;
    const std::uint32_t ranks = (strengths & occupied) * kWays | (2 * pair * kBoth + 0x10000) |
                                (barred >> (2 * pair) & kBoth) * kExcluded;
    const std::uint32_t lower = (ranks & 0xFFFF) < ranks >> 16 ? ranks & 0xFFFF : ranks >> 16;
    lowest = lower < lowest ? lower : lowest;
  }
#endif
  return lowest == kExcluded ? kNoWay : lowest % kWays;
}

HOTROW_HOST_DEVICE inline void set_way(WaysRef ways, std::uint32_t way, std::uint16_t tag,
                                       Stamp stamp) {
#ifdef HOTROW_WAYS_AVX2
  // The next search would stall on a store narrower than its load.
  const auto chosen = kWayNumbers == static_cast<std::uint16_t>(way);
  const WayLanes tags = chosen ? tag : lanes_of(ways.tags);
  const WayLanes stamps = chosen ? stamp : lanes_of(ways.stamps);
  __builtin_memcpy(ways.tags.of, &tags, sizeof tags);
  __builtin_memcpy(ways.stamps.of, &stamps, sizeof stamps);
#else
  ways.tags.of[way] = tag;
  ways.stamps.of[way] = stamp;
#endif
}

}  // namespace hotrow::steps
