#pragma once

#include <cstdint>

#include "hotrow/spec/counters.hpp"
#include "hotrow/spec/policy.hpp"
#include "steps/gate.hpp"
#include "steps/ways.hpp"

namespace hotrow::steps {

/// What one operation found. Every field is a sum, so threads may add to it in any order.
struct Tally {
  std::uint32_t hits;
  std::uint32_t misses;
  std::uint32_t out_of_range;
  /// Entries that were absent, and that were resident.
  std::uint32_t absent;
  std::uint32_t present;
  std::uint32_t admitted;
  std::uint32_t evicted;
  std::uint32_t erased;
  std::uint32_t sampled_misses;
  std::uint32_t trial_misses[kTrials];
};

/// What an operation's tally adds to the counters.
HOTROW_HOST_DEVICE inline Counters counters_of(const Tally& tally, OperationKind kind, bool backed,
                                               bool count_misses) {
  Counters counters;
  counters.out_of_range = tally.out_of_range;
  counters.admitted = tally.admitted;
  counters.evicted = tally.evicted;
  if (is_insert(kind)) {
    counters.present = tally.present;
    counters.refused = tally.absent - tally.admitted;
  } else if (is_lookup(kind) && tally.hits + tally.misses > 0) {
    const std::uint32_t fetched = backed ? tally.absent : 0;
    counters.batches = 1;
    counters.refused = fetched - tally.admitted;
    counters.hits = count_misses ? tally.hits : 0;
    counters.misses = count_misses ? tally.misses : 0;
    counters.fetched_rows = count_misses ? fetched : 0;
  }
  return counters;
}

/// A lone table is not counted apart.
inline TableCounters share_of_only_table(const Counters& counters) {
  return {counters.hits, counters.misses, counters.fetched_rows};
}

/// The heuristic, its state, and the decisions that are made once for a whole operation.
struct Learner {
  Heuristic heuristic;
  PolicyState policy;

  HOTROW_HOST_DEVICE int now() const { return static_cast<int>(policy.clock); }
  HOTROW_HOST_DEVICE int trial_now(std::uint32_t trial) const {
    return static_cast<int>(policy.trial_clocks[trial]);
  }
  HOTROW_HOST_DEVICE bool learns() const { return heuristic.kind != HeuristicKind::never; }
  HOTROW_HOST_DEVICE bool judges() const { return heuristic.kind == HeuristicKind::adaptive; }
  /// Whether the next lookup touches its hits.
  HOTROW_HOST_DEVICE bool counts_hits() const { return learns() && !rests(); }
  HOTROW_HOST_DEVICE bool runs_trials() const { return tunes_itself() && !rests(); }

  HOTROW_HOST_DEVICE void set_heuristic(const Heuristic& changed) {
    heuristic = changed;
    policy.gate = {};
    policy.rest = 0;
  }

  /// Once hits and misses are known, before any offer.
  HOTROW_HOST_DEVICE void observe_lookup(const Tally& tally, const Geometry& geometry) {
    if (!learns() || judges() || tally.hits + tally.misses == 0) return;
    step_gate(heuristic, policy.gate, tally.hits, tally.misses, geometry.seed);
  }

  HOTROW_HOST_DEVICE OfferRule lookup_rule(bool backed) const {
    return rule(backed ? manner() : Manner::declined, true);
  }

  HOTROW_HOST_DEVICE OfferRule insert_rule(bool follow_heuristic) const {
    return rule(follow_heuristic ? manner() : Manner::forced, false);
  }

  /// After all offers and trials.
  HOTROW_HOST_DEVICE void conclude_lookup(const Tally& tally, const Geometry& geometry) {
    if (!learns() || tally.hits + tally.misses == 0) return;
    if (!rests()) pass_time(tally, geometry);
    if (tunes_itself()) plan_rest(tally, geometry);
  }

 private:
  static constexpr std::uint64_t kLagLimit = 256;

  HOTROW_HOST_DEVICE bool tunes_itself() const { return judges() && heuristic.half_life == 0; }
  HOTROW_HOST_DEVICE bool rests() const { return tunes_itself() && policy.rest != 0; }

  HOTROW_HOST_DEVICE Manner manner() const {
    if (judges()) return Manner::judged;
    return learns() && policy.gate.open != 0 ? Manner::forced : Manner::declined;
  }

  HOTROW_HOST_DEVICE OfferRule rule(Manner manner, bool is_use) const {
    OfferRule rule{now(), manner, static_cast<int>(heuristic.margin), is_use};
    if (!tunes_itself()) return rule;
    rule.margin -= trial_lenience(static_cast<std::uint32_t>(policy.leader));
    // The counts are set aside, not erased, so a false alarm costs next to nothing.
    if (policy.lag > kLagLimit) rule.stamp_bits = kTickAlone;
    return rule;
  }

  HOTROW_HOST_DEVICE void pass_time(const Tally& tally, const Geometry& geometry) {
    const double progress =
        static_cast<double>(tally.hits + tally.misses) / static_cast<double>(geometry.capacity());
    const double half_life = half_life_in_force(heuristic, policy);
    if (runs_trials()) {
      follow_leader(tally, progress);
      compare_with_lru(tally);
      HOTROW_UNROLL
      for (std::uint32_t trial = 0; trial < kTrials; ++trial) {
        advance(policy.trial_clocks[trial], progress, trial_half_life(trial));
      }
    }
    advance(policy.clock, progress, half_life);
  }

  /// Scores only choose victims, so a cache that hardly misses can take them from a sample of its
  /// lookups. Rests are of random length, or they could keep step with the traffic.
  HOTROW_HOST_DEVICE void plan_rest(const Tally& tally, const Geometry& geometry) {
    constexpr std::uint64_t kHitsPerMiss = 1024;
    const std::uint64_t earned = policy.calm + tally.hits;
    const std::uint64_t spent = kHitsPerMiss * tally.misses;
    const std::uint64_t calm = earned > spent ? earned - spent : 0;
    const std::uint64_t most = kMostCalm * geometry.capacity();
    policy.calm = calm < most ? calm : most;
    if (calm < kCalmToRest * geometry.capacity()) {
      policy.rest = 0;
    } else if (rests()) {
      --policy.rest;
    } else {
      const std::uint64_t draw =
          random_bits(geometry.seed, __builtin_bit_cast(std::uint64_t, policy.clock));
      policy.rest = multiply_high(draw, heuristic.max_rest + 1);
    }
  }

  HOTROW_HOST_DEVICE static void advance(double& clock, double progress, double half_life) {
    const double ticks = progress * (kTicksPerHalfLife / half_life);
    clock += ticks < kTicksPerHalfLife ? ticks : kTicksPerHalfLife;
    if (clock >= kClockTicks) clock -= kClockTicks;
  }

  HOTROW_HOST_DEVICE void follow_leader(const Tally& tally, double progress) {
    constexpr double kCostMemory = 12;  // In capacities.
    const double decay = 1 / (1 + progress / kCostMemory);
    double* costs = policy.trial_costs;
    std::uint32_t leader = 0;
    HOTROW_UNROLL
    for (std::uint32_t trial = 0; trial < kLruTrial; ++trial) {
      costs[trial] = (costs[trial] + tally.trial_misses[trial]) * decay;
      if (costs[trial] < costs[leader]) leader = trial;
    }
    policy.leader = leader;
  }

  /// A cumulative-sum test (Page, 1954) of "we miss 1/32 more than LRU", in 32nds of a miss.
  HOTROW_HOST_DEVICE void compare_with_lru(const Tally& tally) {
    const std::uint64_t ours = policy.lag + 32 * std::uint64_t{tally.sampled_misses};
    const std::uint64_t allowed = 33 * std::uint64_t{tally.trial_misses[kLruTrial]};
    const std::uint64_t lag = ours > allowed ? ours - allowed : 0;
    policy.lag = lag < 2 * kLagLimit ? lag : 2 * kLagLimit;
    if (policy.lag > kLagLimit) policy.leader = 0;
  }
};

}  // namespace hotrow::steps
