#pragma once

#include <cstdint>

#include "gpu/kernels/mailbox.cuh"
#include "gpu/kernels/probe.cuh"

// The first stage of a large lookup: probing, and listing the distinct keys that need more work.
namespace hotrow::gpu {

/// How a lookup's first stage goes about its work. None of it changes a result.
struct Approach {
  /// Rows are copied as they are found.
  bool hits_first = false;
  /// All that the fetch does not need is left to `catch_up`.
  bool hurries = false;
  /// Unless it is 0, new misses go to the mailbox at once, and host threads are called when there
  /// are this many, long before the barrier.
  std::uint32_t head_start = 0;

  __device__ bool posts() const { return head_start != 0; }
};

/// A key that needs an entry: a miss, or a hit in a sampled set.
struct Sighting {
  RowId id;
  /// kNone in a lane that has no such key.
  std::uint32_t position;
  std::uint32_t slot;
};

/// A miss does, and a hit in a sampled set.
__device__ inline bool needs_entry(const LookupOperation& lookup, const Turn& turn,
                                   const ProbedKey& key) {
  const steps::Learner& learner = turn.books.learner;
  if (lookup.kind == OperationKind::peek) return false;
  if (key.missed()) return lookup.cache.key_space.backed() || learner.learns();
  return key.hit() && learner.runs_trials() &&
         lookup.cache.directory.geometry.is_sampled(key.place.set);
}

__device__ inline void touch_if_hit(const LookupOperation& lookup, const Turn& turn,
                                    Source source) {
  const steps::Learner& learner = turn.books.learner;
  if (source.kind() != Source::cache || !learner.counts_hits() ||
      lookup.kind == OperationKind::peek)
    return;
  steps::touch(lookup.cache.directory.stamp(source.index()), learner.now());
}

__device__ inline Sighting sighting_of(const ProbedKey& key, KeyGroup group, bool needs_entry) {
  return {key.id, needs_entry ? group.position() : kNone, key.slot()};
}

__device__ inline void copy_later(const LookupOperation& lookup, Turn& turn, LateCopy copy) {
  lookup.scratch.late_copies[atomicAdd(&turn.progress->late_copies, 1)] = copy;
}

/// Gives a key its entry, and lowers that one's order to `order`.
__device__ inline std::uint32_t enter(const LookupOperation& lookup, const Sighting& key,
                                      std::uint32_t order) {
  const std::uint32_t index = sight(lookup, key.position, key.id).index;
  Entry& entry = lookup.scratch.entries[index];
  if (index == key.position) entry.id = key.id;
  atomicMin(&entry.order, order);
  return index;
}

/// The entry of each lane's key. Of the lanes that have the same key, one asks for all.
__device__ inline std::uint32_t sight_by_warp(const LookupOperation& lookup, const Sighting& key) {
  const std::uint32_t lanes = __ballot_sync(kAllLanes, key.position != kNone);
  if (key.position == kNone) return kNone;
  const std::uint32_t twins = __match_any_sync(lanes, key.id);
  const std::uint32_t asker = __ffs(static_cast<int>(twins)) - 1;
  const std::uint32_t order =
      twins == 1U << lane() ? key.position : __reduce_min_sync(twins, key.position);
  __syncwarp(lanes);
  const std::uint32_t index = lane() == asker ? enter(lookup, key, order) : kNone;
  return __shfl_sync(lanes, index, static_cast<int>(asker));
}

/// For whole warps.
__device__ inline void make_entries(const LookupOperation& lookup, Turn& turn, const Sighting& key,
                                    Approach approach) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const bool has_key = key.position != kNone;
  const bool missed = key.slot == kNone;
  const bool links = turn.books.learner.learns() && !approach.hurries;
  const Place place = directory.geometry.place_of(key.id);
  const std::uint32_t index = sight_by_warp(lookup, key);
  const bool is_new = has_key && index == key.position;
  const std::uint32_t next =
      is_new && links ? link_into_set(directory.heads, index, place.set) : kNone;
  if (is_new && links && missed) prefetch_for_settling(directory, place.set);
  const std::uint32_t front = take_places(turn.progress->listed_front, is_new && missed);
  const MailboxRef& mailbox = lookup.route.mailbox;
  if (approach.posts() && is_new && missed && front < mailbox.round_rows()) {
    post_id(mailbox, turn.mail.rounds + 1, front, key.id);
    if (front == approach.head_start)
      announce(mailbox, {turn.mail.rounds + 1, Job::read, Announcement::kUncounted});
  }
  const std::uint32_t back = take_places(turn.progress->listed_back, is_new && !missed);
  count_by_table(lookup, key.position, &TableCounters::fetched_rows, is_new && missed);

  const bool fetched = has_key && missed && lookup.cache.key_space.backed();
  if (lookup.kind == OperationKind::find_and_pool) {
    if (fetched) lookup.scratch.sources[key.position] = Source::of(Source::fetched, index).word;
    if (fetched && !approach.hurries)
      lookup.scratch.terms[key.position].row = landing_rows(lookup)[index];
  } else if (fetched && !is_new) {
    copy_later(lookup, turn, {index, key.position, 0});
  }
  if (!is_new) return;
  lookup.scratch.listed[missed ? front : lookup.key_count - 1 - back] = index;
  Entry& entry = lookup.scratch.entries[index];
  if (links) entry.next = next;
  locate(entry, key.slot, index, place);
}

/// All blocks but the stewards.
__device__ inline Crew probers(const LookupOperation& lookup) {
  return {blockIdx.x - lookup.stewards, gridDim.x - lookup.stewards};
}

__device__ inline KeyGroup first_group(const LookupOperation& lookup) {
  return KeyGroup::read(lookup,
                        blockIdx.x < lookup.stewards
                            ? lookup.key_count
                            : probers(lookup).warp() * lookup.keys_per_warp,
                        lookup.keys_per_warp);
}

/// From one of a warp's groups to its next.
__device__ inline std::uint32_t sweep_keys(const LookupOperation& lookup) {
  return probers(lookup).warps() * lookup.keys_per_warp;
}

__device__ inline KeyGroup next_group(const LookupOperation& lookup, KeyGroup group) {
  return KeyGroup::read(lookup, group.first + sweep_keys(lookup), lookup.keys_per_warp);
}

/// One warp probes its group, and marks and counts the hits.
__device__ inline ProbedKey probe_group(const LookupOperation& lookup, Turn& turn, KeyGroup group) {
  ProbedKey key = place_key(lookup, group);
  probe(lookup, key);
  if (lookup.hits != nullptr) mark_hits(lookup, group, key.source);
  count_keys(lookup, turn, group, key);
  return key;
}

/// For few misses: each warp works alone, and writes the rows as it finds them. It reports the end
/// of its probing before its last copy, which then hides the barrier and the stewards' work.
__device__ inline void probe_and_copy(const LookupOperation& lookup, Turn& turn, KeyGroup group) {
  do {
    const KeyGroup next = next_group(lookup, group);
    const ProbedKey key = probe_group(lookup, turn, group);
    touch_if_hit(lookup, turn, key.source);
    const bool is_listed = needs_entry(lookup, turn, key);
    if (__any_sync(kAllLanes, is_listed))
      make_entries(lookup, turn, sighting_of(key, group, is_listed), {});
    if (next.first >= lookup.key_count) turn.arrive();
    __syncwarp();
    copy_rows(lookup, local_copy(lookup, group.position(), key.source), group.lanes(lookup));
    group = next;
  } while (group.first < lookup.key_count);
}

/// For many misses: notes where each row comes from. A block gathers its sightings, since making
/// entries is a chain of atomics that a few full warps get through sooner than many sparse ones.
template <bool kPools>
__device__ void probe_and_list(const LookupOperation& lookup, Turn& turn, KeyGroup group,
                               Approach approach) {
  constexpr std::uint32_t kSweepsAtOnce = 2;
  __shared__ Sighting sightings[kSweepsAtOnce * kBlockThreads];
  __shared__ std::uint32_t sighted;

  for (std::uint32_t start = 0; start < lookup.key_count;
       start += kSweepsAtOnce * sweep_keys(lookup)) {
    if (start != 0) __syncthreads();
    if (threadIdx.x == 0) sighted = 0;
    __syncthreads();
#pragma unroll 1
    for (std::uint32_t sweep = 0; sweep < kSweepsAtOnce && group.first < lookup.key_count;
         ++sweep) {
      const KeyGroup next = next_group(lookup, group);
      const ProbedKey key = probe_group(lookup, turn, group);
      if (!approach.hurries) touch_if_hit(lookup, turn, key.source);
      if (group.has_key(lookup)) {
        lookup.scratch.sources[group.position()] = key.source.word;
        if (kPools && !approach.hurries) note_term(lookup, group.position(), key.source);
      }
      if (needs_entry(lookup, turn, key))
        sightings[atomicAdd(&sighted, 1)] = sighting_of(key, group, true);
      group = next;
    }
    __syncthreads();
    Crew::this_block().for_each_group(sighted, kWarp, [&](std::uint32_t item, std::uint32_t) {
      make_entries(lookup, turn, item != kNone ? sightings[item] : Sighting{0, kNone, kNone},
                   approach);
    });
  }
  turn.arrive();
}

/// Does what a hurried `probe_and_list` has left undone.
template <bool kPools>
__device__ void catch_up(const LookupOperation& lookup, const Turn& turn, Crew crew) {
  const steps::Learner& learner = turn.books.learner;
  if (!kPools && !learner.learns()) return;
  crew.for_each(kPools || learner.counts_hits() ? lookup.key_count : 0,
                [&](std::uint32_t position) {
                  const Source source{load_relaxed(lookup.scratch.sources[position])};
                  touch_if_hit(lookup, turn, source);
                  if constexpr (kPools) note_term(lookup, position, source);
                });
  crew.for_each(learner.learns() ? listed_count(turn) : 0, [&](std::uint32_t item) {
    Entry& entry = listed_entry(lookup, turn, item);
    entry.next = link_into_set(lookup.cache.directory.heads, entry.position, entry.place.set);
  });
  crew.sync(turn.progress->learner_arrivals);
}

}  // namespace hotrow::gpu
