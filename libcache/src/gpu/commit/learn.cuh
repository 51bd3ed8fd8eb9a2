#pragma once

#include <cstdint>

#include "gpu/commit/finish.cuh"
#include "gpu/commit/sets.cuh"
#include "gpu/device/copy.cuh"

// What both lookup kernels do with their keys: answer, count and learn.
namespace hotrow::gpu {

/// Whether the fetch has staged a row, which no write has changed since.
__device__ inline bool is_still_good(const Operation& operation, const Commit& commit, RowId id,
                                     std::uint32_t staged) {
  return staged != kNone && !commit.is_written_after(operation, id, commit.totals.fetched_after);
}

/// That row, or else the one in its table, for a commit before which all writes have landed.
__device__ inline const std::byte* missed_row(const Operation& operation, const Commit& commit,
                                              RowId id, std::uint32_t staged) {
  return is_still_good(operation, commit, id, staged) ? staged_row(operation, staged)
                                                      : operation.cache.key_space.table_row(id);
}

/// For a whole warp, whose group must be whole bytes of the mask: sets the bits that `is_marked`.
__device__ inline void mark_hits(const LookupOperation& lookup, KeyGroup group, bool is_marked) {
  const std::uint32_t marked_lanes = __ballot_sync(kAllLanes, group.has_key(lookup) && is_marked);
  if (group.has_key(lookup) && lane() % 8 == 0)
    lookup.hits[group.position() / 8] |= static_cast<std::uint8_t>(marked_lanes >> lane());
}

/// Adds the lanes that `count` to the counter of their key's table. For whole warps.
__device__ inline void count_by_table(const LookupOperation& lookup, std::uint32_t position,
                                      std::uint64_t TableCounters::* counter, bool counts) {
  if (lookup.table_end_count == 0 || !lookup.cache.count_misses) return;
  const std::uint32_t table = counts ? table_at(lookup, position) : kNone;
  const std::uint32_t same_table = __match_any_sync(kAllLanes, table);
  if (!counts || lane() + 1 != __ffs(same_table)) return;
  add_to(lookup.cache.state->tables[table].*counter, __popc(same_table));
}

/// Counts and journals a warp's keys.
__device__ inline void count_keys(const LookupOperation& lookup, Commit& commit, KeyGroup group,
                                  const ProbedKey& key) {
  const std::uint32_t position = group.position();
  if (group.has_key(lookup)) commit.record_id(lookup, position, key.id);
  if (key.kind == KeyClass::out_of_range) note_out_of_range(*lookup.progress, position);
  const std::uint32_t hit_lanes = __ballot_sync(kAllLanes, key.hit());
  const std::uint32_t missed_lanes = __ballot_sync(kAllLanes, key.missed());
  if (lane() < 2) {
    atomicAdd(lane() == 0 ? &commit.pending.hits : &commit.pending.misses,
              __popc(lane() == 0 ? hit_lanes : missed_lanes));
  }
  count_by_table(lookup, position, &TableCounters::hits, key.hit());
  count_by_table(lookup, position, &TableCounters::misses, key.missed());
}

/// For one thread, once all keys are counted and before any offer.
__device__ inline void observe(const LookupOperation& lookup, Commit& commit) {
  if (commit.has_observed) return;
  commit.has_observed = true;
  commit.cache.learner.observe_lookup(commit.totals.tally, lookup.cache.directory.geometry);
}

/// The highest order that keeps the `absent` keys that are admissible within `limit`, found bit by
/// bit. `misses_up_to(order, bit)` counts the distinct misses that come no later.
template <class MissesUpTo>
__device__ std::uint32_t last_admissible_order(const LookupOperation& lookup, std::uint32_t absent,
                                               std::uint32_t limit, MissesUpTo misses_up_to) {
  if (limit == 0 || absent <= limit) return kNone;
  std::uint32_t last_order = 0;
  for (int bit = 31 - __clz(lookup.key_count); bit >= 0; --bit) {
    const std::uint32_t tried = last_order | 1U << bit;
    if (misses_up_to(tried, bit) <= limit) last_order = tried;
  }
  return last_order;
}

__device__ inline void prefetch_for_trials(const steps::DirectoryRef& directory,
                                           std::uint32_t set) {
  const Ways* ways = directory.trial_ways(set >> directory.geometry.trial_shift, 0);
  for (std::uint32_t trial = 0; trial < kTrials; ++trial) prefetch(ways + trial * kWaysPerTrial);
}

__device__ inline void run_trial(const LookupOperation& lookup, Commit& commit,
                                 const Entry* entries, steps::SetList list, std::uint32_t trial) {
  atomicAdd(&commit.pending.trial_misses[trial],
            steps::run_trial(lookup.cache.directory, entries, list, trial,
                             commit.cache.learner.trial_now(trial)));
}

__device__ inline void settle_lookup(const LookupOperation& lookup, Commit& commit, Entry* entries,
                                     steps::SetList list, std::uint32_t last_order) {
  settle(lookup.cache.directory, commit.pending, entries, list,
         commit.cache.learner.lookup_rule(lookup.cache.key_space.backed()), last_order,
         [](const steps::Admission&) {});
}

/// For `finish_commit`.
__device__ inline void conclude_lookup(const LookupOperation& lookup, Commit& commit,
                                       steps::JournalHeader& header) {
  if (lookup.kind == OperationKind::peek) return;
  const steps::Tally& tally = commit.totals.tally;
  observe(lookup, commit);
  commit.cache.learner.conclude_lookup(tally, lookup.cache.directory.geometry);
  header.hits = tally.hits;
  // One miss more, so that a few hits say little.
  report_miss_rate(lookup, commit, max(lookup.key_count / (tally.absent + 1), 1U));
}

}  // namespace hotrow::gpu
