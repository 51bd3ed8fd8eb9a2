#pragma once

#include <cstdint>

#include "hotrow/spec/image.hpp"
#include "hotrow/spec/policy.hpp"

#if defined(__AVX2__) && !defined(__CUDACC__)
#define HOTROW_WAYS_AVX2
#include <immintrin.h>
#endif

// Searches are branch-free minima over all 16 ways. Compilers leave the portable form scalar, which
// suits the GPU; with AVX2 a set's tags, and its stamps, are one register.
namespace hotrow::steps {

inline constexpr std::uint32_t kNoWay = kWays;
inline constexpr Stamp kLevelAndTick = 0xFFFF;
inline constexpr Stamp kTickAlone = kClockTicks - 1;

#ifdef HOTROW_WAYS_AVX2
using WayLanes = std::uint16_t __attribute__((vector_size(sizeof(WayValues))));
inline constexpr WayLanes kWayNumbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

inline WayLanes lanes_of(const WayValues& values) { return __builtin_bit_cast(WayLanes, values); }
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
#elif defined(__CUDA_ARCH__)
  // Two ways an instruction: a half of `differs` is 0 where the tag matches, and otherwise 1.
  const uint4 halves[] = {reinterpret_cast<const uint4*>(&ways.tags)[0],
                          reinterpret_cast<const uint4*>(&ways.tags)[1]};
  std::uint32_t differences = 0;
  HOTROW_UNROLL
  for (std::uint32_t pair = 0; pair < kWays / 2; ++pair) {
    const uint4& half = halves[pair / 4];
    const std::uint32_t words[] = {half.x, half.y, half.z, half.w};
    const std::uint32_t differs = __vminu2(words[pair % 4] ^ (tag * 0x10001U), 0x10001U);
    differences += differs << (2 * pair);
  }
  const std::uint32_t matches = ~(differences | differences >> 15) | 1U << kNoWay;
  return __ffs(static_cast<int>(matches >> first << first)) - 1;
#else
  const WayValues tags = ways.tags;
  std::uint16_t found = kNoWay;
  HOTROW_UNROLL
  for (std::uint16_t way = 0; way < kWays; ++way) {
    const std::uint16_t match = ((tags.of[way] == tag) & (way >= first)) != 0 ? way : kNoWay;
    found = match < found ? match : found;
  }
  return found;
#endif
}

/// The weakest way whose bit of `excluded` is clear, or kNoWay. Only the `stamp_bits` count.
HOTROW_HOST_DEVICE inline std::uint32_t weakest_way(WaysRef ways, int now,
                                                    std::uint16_t excluded = 0,
                                                    Stamp stamp_bits = kLevelAndTick) {
  constexpr std::uint16_t kExcluded = 0xFFFF;
  constexpr WayValues kBits{{0x1, 0x2, 0x4, 0x8, 0x10, 0x20, 0x40, 0x80, 0x100, 0x200, 0x400, 0x800,
                             0x1000, 0x2000, 0x4000, 0x8000}};
#ifdef HOTROW_WAYS_AVX2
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
  const Ways copy{ways.tags, ways.stamps};
  std::uint16_t lowest = kExcluded;
  HOTROW_UNROLL
  for (std::uint16_t way = 0; way < kWays; ++way) {
    const auto strength =
        static_cast<std::uint16_t>(score_of(copy.stamps.of[way] & stamp_bits, now) + kClockTicks);
    const std::uint16_t occupied = copy.tags.of[way] == 0 ? 0 : 0xFFFF;
    const std::uint16_t barred = (excluded & kBits.of[way]) == 0 ? 0 : kExcluded;
    const auto rank = static_cast<std::uint16_t>(((strength & occupied) * kWays) | way | barred);
    lowest = rank < lowest ? rank : lowest;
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
