#pragma once

#include <cstdint>

#include "gpu/kernels/probe.cuh"

// What a lookup does with its entries: admissions and trials.
namespace hotrow::gpu {

/// The highest order that keeps the admissible misses within `max_admissions`, found bit by bit.
__device__ inline std::uint32_t last_admissible_order(const LookupOperation& lookup, Turn& turn,
                                                      Crew crew) {
  const std::uint32_t limit = turn.books.learner.heuristic.max_admissions;
  if (limit == 0 || turn.known.listed_front <= limit) return kNone;
  std::uint32_t last_order = 0;
  for (int bit = 31 - __clz(lookup.key_count); bit >= 0; --bit) {
    const std::uint32_t tried = last_order | 1U << bit;
    std::uint32_t earlier = 0;
    crew.for_each(turn.known.listed_front, [&](std::uint32_t item) {
      earlier += listed_entry(lookup, turn, item).order <= tried ? 1 : 0;
    });
    add_warp(turn.progress->earlier_misses[bit], earlier);
    crew.sync(turn.progress->learner_arrivals);
    if (turn.progress->earlier_misses[bit] <= limit) last_order = tried;
  }
  return last_order;
}

__device__ inline void learn(const LookupOperation& lookup, Turn& turn, Crew crew) {
  const auto fill_later = [&](const steps::Admission& admission) {
    copy_later(lookup, turn, {admission.entry, admission.slot, 1});
  };
  if (lookup.host_decides) return apply_placements(lookup, crew, fill_later);
  const steps::Learner& learner = turn.books.learner;
  if (!learner.learns()) return;
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t last_order = last_admissible_order(lookup, turn, crew);
  const ListedSets sets(lookup, turn);
  const ListedSets sampled_sets(lookup, turn, directory.geometry.trial_shift);
  const std::uint32_t settled = turn.known.listed_front != 0 ? sets.count() : 0;
  const std::uint32_t trials = learner.runs_trials() ? sampled_sets.count() * kTrials : 0;
  // One list of work, so that in a small batch no warp has to do both kinds.
  crew.spread(trials + settled, [&](std::uint32_t item) {
    const bool is_trial = item < trials;
    const std::uint32_t set = is_trial ? sampled_sets[item / kTrials] : sets[item - trials];
    if (set == kNone) return;
    if (is_trial) {
      const std::uint32_t trial = item % kTrials;
      atomicAdd(&turn.pending.trial_misses[trial],
                steps::run_trial(directory, lookup.scratch.entries, set, trial,
                                 learner.trial_now(trial)));
    } else {
      settle(lookup, turn, set, learner.lookup_rule(lookup.cache.key_space.backed()), last_order,
             fill_later);
    }
  });
}

}  // namespace hotrow::gpu
