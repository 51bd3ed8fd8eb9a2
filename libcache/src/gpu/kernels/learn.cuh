#pragma once

#include <cstdint>

#include "gpu/kernels/entries.cuh"

// What a lookup does with its entries: admissions, trials, and what it concludes from them.
namespace hotrow::gpu {

__device__ inline void prefetch_for_trials(const steps::DirectoryRef& directory,
                                           std::uint32_t set) {
  const Ways* ways = directory.trial_ways(set >> directory.geometry.trial_shift, 0);
  for (std::uint32_t trial = 0; trial < kTrials; ++trial) prefetch(ways + trial * kWaysPerTrial);
}

/// The highest order that keeps the admissible misses within `max_admissions`, found bit by bit.
/// `misses_up_to(order, bit)` counts the distinct misses that come no later.
template <class MissesUpTo>
__device__ std::uint32_t last_admissible_order(const LookupOperation& lookup, const Turn& turn,
                                               MissesUpTo misses_up_to) {
  const std::uint32_t limit = turn.books.learner.heuristic.max_admissions;
  if (limit == 0 || turn.known.listed_front <= limit) return kNone;
  std::uint32_t last_order = 0;
  for (int bit = 31 - __clz(lookup.key_count); bit >= 0; --bit) {
    const std::uint32_t tried = last_order | 1U << bit;
    if (misses_up_to(tried, bit) <= limit) last_order = tried;
  }
  return last_order;
}

__device__ inline void run_trial(const LookupOperation& lookup, Turn& turn, const Entry* entries,
                                 steps::SetList list, std::uint32_t trial) {
  atomicAdd(&turn.pending.trial_misses[trial],
            steps::run_trial(lookup.cache.directory, entries, list, trial,
                             turn.books.learner.trial_now(trial)));
}

__device__ inline steps::OfferRule lookup_rule(const LookupOperation& lookup, const Turn& turn) {
  return turn.books.learner.lookup_rule(lookup.cache.key_space.backed());
}

/// The unit of `Books::miss_share`.
inline constexpr int kShareBits = 16;

/// For `book`.
__device__ inline void conclude(const LookupOperation& lookup, Turn& turn,
                                steps::JournalHeader& header) {
  if (lookup.kind == OperationKind::peek) return;
  const steps::Tally& tally = turn.known.tally;
  const std::uint64_t absent = turn.known.listed_front;
  turn.books.miss_share = absent == 0 ? 0 : (absent << kShareBits) / lookup.key_count;
  turn.books.learner.conclude_lookup(tally, lookup.cache.directory.geometry);
  header.hits = tally.hits;
}

}  // namespace hotrow::gpu
