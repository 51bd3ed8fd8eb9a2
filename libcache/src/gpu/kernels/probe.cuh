#pragma once

#include <cstdint>

#include "gpu/kernels/entries.cuh"
#include "gpu/kernels/mailbox.cuh"
#include "gpu/kernels/source.cuh"

// The first stage of a lookup: where does each key's row come from?
namespace hotrow::gpu {

/// How a lookup's first stage goes about its work. None of it changes a result.
struct Approach {
  /// Rows are copied as they are found.
  bool hits_first = false;
  /// All that the fetch does not need is left to `catch_up`.
  bool hurries = false;
  /// New misses go to the mailbox's open round, so host threads start before the barrier.
  bool posts = false;
};

/// A key that needs an entry: a miss, or a hit in a sampled set.
struct Sighting {
  RowId id;
  /// kNone in a lane that has no such key.
  std::uint32_t position;
  std::uint32_t slot;
};

struct ProbedKey {
  RowId id = 0;
  Source source = Source::without_row(KeyClass::masked);
  bool needs_entry = false;

  __device__ Sighting sighting(std::uint32_t position) const {
    return {id, needs_entry ? position : kNone,
            source.kind() == Source::cache ? source.index() : kNone};
  }
};

__device__ inline ProbedKey probe_key(const LookupOperation& lookup, Turn& turn,
                                      std::uint32_t position, std::int64_t given, bool masked,
                                      bool touches) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const steps::Learner& learner = turn.books.learner;
  const bool peeks = lookup.kind == OperationKind::peek;
  steps::ResolvedKey key = resolve_key(lookup, position, given);
  if (masked) key = {lookup.cache.key_space.padding_id, KeyClass::masked};
  if (turn.journals()) turn.record_body(lookup.table_end_count + position) = key.id;
  if (key.kind != KeyClass::counted) {
    if (key.kind == KeyClass::out_of_range && !peeks) note_out_of_range(*turn.progress, position);
    return {key.id, Source::without_row(key.kind)};
  }
  const Place place = directory.geometry.place_of(key.id);
  const std::uint32_t slot = directory.probe(key.id, place);
  if (slot == kNone) {
    return {key.id, Source::without_row(KeyClass::counted),
            !peeks && (lookup.cache.key_space.backed() || learner.learns())};
  }
  if (touches && !peeks && learner.learns()) steps::touch(directory.stamp(slot), learner.now());
  return {key.id, Source::of(Source::cache, slot),
          !peeks && learner.runs_trials() && directory.geometry.is_sampled(place.set)};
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

__device__ inline void copy_later(const LookupOperation& lookup, Turn& turn, LateCopy copy) {
  lookup.scratch.late_copies[atomicAdd(&turn.progress->late_copies, 1)] = copy;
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
  const std::uint32_t index = lane() == asker ? sight(lookup, key.position, key.id, order) : kNone;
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
  const std::uint32_t next = is_new && links ? link_into_set(lookup, index, place.set) : kNone;
  if (is_new && links && missed) prefetch_for_settling(directory, place.set);
  const std::uint32_t front = take_places(turn.progress->listed_front, is_new && missed);
  const MailboxRef& mailbox = lookup.route.mailbox;
  if (approach.posts && is_new && missed && front < mailbox.round_rows())
    post_id(mailbox, turn.mail.rounds + 1, front, key.id);
  const std::uint32_t back = take_places(turn.progress->listed_back, is_new && !missed);
  count_by_table(lookup, key.position, &TableCounters::fetched_rows, is_new && missed);

  const bool fetched = has_key && missed && lookup.cache.key_space.backed();
  if (lookup.kind == OperationKind::find_and_pool) {
    if (fetched) lookup.scratch.sources[key.position] = Source::of(Source::fetched, index).word;
    if (fetched && !approach.hurries)
      lookup.scratch.terms[key.position].row = landing_rows(lookup)[index];
  } else if (fetched && !is_new && !lookup.fetches_at_once) {
    copy_later(lookup, turn, {index, key.position, 0});
  }
  if (!is_new) return;
  lookup.scratch.listed[missed ? front : lookup.key_count - 1 - back] = index;
  Entry& entry = lookup.scratch.entries[index];
  if (links) entry.next = next;
  locate(entry, key.slot, index, place);
}

/// The keys that a warp probes next.
struct KeyGroup {
  std::uint32_t first;
  /// This lane's, which is read a step ahead.
  std::int64_t key;

  __device__ KeyGroup(const LookupOperation& lookup, std::uint32_t first)
      : first(first), key(lane() < lanes(lookup) ? lookup.keys[position()] : 0) {}

  __device__ std::uint32_t position() const { return first + lane(); }
  __device__ std::uint32_t lanes(const LookupOperation& lookup) const {
    return min(lookup.keys_per_warp, lookup.key_count - min(first, lookup.key_count));
  }
};

/// All blocks but the stewards.
__device__ inline Crew probers(const LookupOperation& lookup) {
  return {blockIdx.x - lookup.stewards, gridDim.x - lookup.stewards};
}

__device__ inline KeyGroup first_group(const LookupOperation& lookup) {
  return {lookup, blockIdx.x < lookup.stewards ? lookup.key_count
                                               : probers(lookup).warp() * lookup.keys_per_warp};
}

/// From one of a warp's groups to its next.
__device__ inline std::uint32_t sweep_keys(const LookupOperation& lookup) {
  return probers(lookup).warps() * lookup.keys_per_warp;
}

/// One warp probes its group, and marks, counts and touches the hits.
__device__ inline ProbedKey probe_group(const LookupOperation& lookup, Turn& turn, KeyGroup group,
                                        bool touches) {
  const std::uint32_t position = group.position();
  const bool has_key = lane() < group.lanes(lookup);
  const bool has_mask = has_key && lookup.hits != nullptr;
  const std::uint8_t mask = has_mask ? lookup.hits[position / 8] : 0;
  const ProbedKey key = has_key ? probe_key(lookup, turn, position, group.key,
                                            (mask >> position % 8 & 1) != 0, touches)
                                : ProbedKey{};
  const bool hit = key.source.kind() == Source::cache;
  const bool missed = key.source.is(KeyClass::counted);
  const std::uint32_t hit_lanes = __ballot_sync(kAllLanes, hit);
  const std::uint32_t missed_lanes = __ballot_sync(kAllLanes, missed);
  if (has_mask && lane() % 8 == 0)
    lookup.hits[position / 8] = static_cast<std::uint8_t>(mask | hit_lanes >> lane());
  if (lookup.kind == OperationKind::peek) return key;
  if (lane() < 2) {
    atomicAdd(lane() == 0 ? &turn.pending.hits : &turn.pending.misses,
              __popc(lane() == 0 ? hit_lanes : missed_lanes));
  }
  count_by_table(lookup, position, &TableCounters::hits, hit);
  count_by_table(lookup, position, &TableCounters::misses, missed);
  return key;
}

/// For few misses: each warp works alone, and writes the rows as it finds them. It reports the end
/// of its probing before its last copy, which then hides the barrier and the stewards' work.
__device__ inline void probe_and_copy(const LookupOperation& lookup, Turn& turn, KeyGroup group) {
  do {
    const KeyGroup next(lookup, group.first + sweep_keys(lookup));
    const ProbedKey key = probe_group(lookup, turn, group, true);
    if (__any_sync(kAllLanes, key.needs_entry))
      make_entries(lookup, turn, key.sighting(group.position()), {});
    if (next.first >= lookup.key_count) turn.arrive();
    RowCopy copy = local_copy(lookup, group.position(), key.source);
    if (lookup.fetches_at_once && key.source.is(KeyClass::counted)) {
      if (turn.beside_drain && DrainMark(lookup.cache, key.id).is_set()) await_drain(lookup.cache);
      copy = {lookup.cache.key_space.table_row(key.id), lookup.output[group.position()]};
    }
    __syncwarp();
    copy_rows(lookup, copy, group.lanes(lookup));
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
      const KeyGroup next(lookup, group.first + sweep_keys(lookup));
      const ProbedKey key = probe_group(lookup, turn, group, !approach.hurries);
      if (lane() < group.lanes(lookup)) {
        lookup.scratch.sources[group.position()] = key.source.word;
        if (kPools && !approach.hurries) note_term(lookup, group.position(), key.source);
      }
      if (key.needs_entry) sightings[atomicAdd(&sighted, 1)] = key.sighting(group.position());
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
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const steps::Learner& learner = turn.books.learner;
  if (!kPools && !learner.learns()) return;
  crew.for_each(lookup.key_count, [&](std::uint32_t position) {
    const Source source{
        DeviceAtomic<std::uint32_t>(lookup.scratch.sources[position]).load(kRelaxed)};
    if (learner.learns() && source.kind() == Source::cache)
      steps::touch(directory.stamp(source.index()), learner.now());
    if constexpr (kPools) note_term(lookup, position, source);
  });
  crew.for_each(learner.learns() ? listed_count(turn) : 0, [&](std::uint32_t item) {
    Entry& entry = listed_entry(lookup, turn, item);
    entry.next = link_into_set(lookup, entry.position, entry.place.set);
  });
  crew.sync(turn.progress->learner_arrivals);
}

}  // namespace hotrow::gpu
