#pragma once

#include <cstdint>

#include "hotrow/spec/geometry.hpp"
#include "hotrow/spec/heuristic.hpp"
#include "hotrow/spec/portable.hpp"

// The arithmetic and the state of the replacement policy in docs/semantics.md. A score is a decayed
// use count (LRFU: Lee et al., 2001) kept as a logarithm, so ageing is a clock and touches no
// memory.
namespace hotrow {

inline constexpr int kTicksPerHalfLife = 16;
inline constexpr int kClockTicks = 512;
inline constexpr int kMaxLevel = 64;
inline constexpr std::uint32_t kMaxOffersPerSet = 32;
inline constexpr std::uint32_t kLruTrial = kTrials - 1;
/// In capacities: the `PolicyState::calm` from which a cache rests, by when its scores have
/// settled, and the most.
inline constexpr std::uint64_t kCalmToRest = 8;
inline constexpr std::uint64_t kMostCalm = 9;

/// A level in the high 7 bits and a tick in the low 9.
using Stamp = std::uint16_t;

HOTROW_HOST_DEVICE constexpr Stamp make_stamp(int level, int tick) {
  return static_cast<Stamp>(level * kClockTicks + tick);
}
HOTROW_HOST_DEVICE constexpr int level_of(Stamp stamp) { return stamp / kClockTicks; }
HOTROW_HOST_DEVICE constexpr int tick_of(Stamp stamp) { return stamp % kClockTicks; }

HOTROW_HOST_DEVICE constexpr int score_of(Stamp stamp, int now) {
  return level_of(stamp) - ((now - stamp) & (kClockTicks - 1));
}

/// The level after one more use: a parabola close to 16 log2(1 + 2^(score / 16)).
HOTROW_HOST_DEVICE constexpr int boost(int score) {
  const int lifted = score < -kMaxLevel ? 0 : score + kMaxLevel;
  return (lifted * lifted + 2 * kMaxLevel) / (4 * kMaxLevel);
}

HOTROW_HOST_DEVICE constexpr double trial_half_life(std::uint32_t trial) {
  return trial == 0 ? 3 : trial == 1 ? 8 : trial == 2 ? 22 : trial == 3 ? 62 : 1;
}

/// Traffic that rewards a short memory comes in bursts, so it also rewards admitting early.
HOTROW_HOST_DEVICE constexpr int trial_lenience(std::uint32_t trial) {
  return 24 - 8 * static_cast<int>(trial);
}

/// The state of the gating heuristics. A field that the kind does not use stays 0.
struct GateState {
  std::uint64_t lookups = 0;
  std::uint64_t openings = 0;
  std::uint64_t batches_since_opening = 0;
  std::uint64_t misses_since_opening = 0;
  double hit_rate_at_opening = 0;
  /// 1 if the gate was open for the last lookup.
  std::uint64_t open = 0;

  std::uint64_t samples_taken = 0;
  std::uint64_t remaining_inserts = 0;
  std::uint64_t outlier_streak = 0;
  double samples[kMaxWindow] = {};

  bool operator==(const GateState&) const = default;
};

/// All that the policy knows beside the ways. Every field has 8 bytes.
struct PolicyState {
  double clock = 0;
  double trial_clocks[kTrials] = {};
  double trial_costs[kLruTrial] = {};
  std::uint64_t leader = 0;
  std::uint64_t lag = 0;
  GateState gate;
  /// Recent hits, less a price for each miss.
  std::uint64_t calm = 0;
  /// The lookups still to come in a rest.
  std::uint64_t rest = 0;

  bool operator==(const PolicyState&) const = default;
};

HOTROW_HOST_DEVICE inline double half_life_in_force(const Heuristic& heuristic,
                                                    const PolicyState& state) {
  return heuristic.half_life != 0 ? heuristic.half_life
                                  : trial_half_life(static_cast<std::uint32_t>(state.leader));
}

}  // namespace hotrow
