#pragma once

#include <cstdint>

#include "gpu/kernels/entries.cuh"
#include "gpu/kernels/source.cuh"

// What every lookup does with a warp's keys: probe, mark and count them.
namespace hotrow::gpu {

/// The keys that a warp probes next.
struct KeyGroup {
  std::uint32_t first;
  std::uint32_t size;
  /// This lane's. It is read a step ahead, and the group's bytes of the mask are asked for then.
  std::int64_t key = 0;

  __device__ static KeyGroup read(const LookupOperation& lookup, std::uint32_t first,
                                  std::uint32_t size) {
    KeyGroup group{first, size};
    if (!group.has_key(lookup)) return group;
    group.key = lookup.keys[group.position()];
    if (lookup.hits != nullptr && lane() == 0) prefetch(lookup.hits + first / 8);
    return group;
  }

  __device__ std::uint32_t position() const { return first + lane(); }
  __device__ std::uint32_t lanes(const LookupOperation& lookup) const {
    return min(size, lookup.key_count - min(first, lookup.key_count));
  }
  __device__ bool has_key(const LookupOperation& lookup) const { return lane() < lanes(lookup); }
};

struct ProbedKey {
  RowId id = 0;
  Source source = Source::without_row(KeyClass::masked);
  Place place{};

  __device__ bool hit() const { return source.kind() == Source::cache; }
  __device__ bool missed() const { return source.is(KeyClass::counted); }
  __device__ std::uint32_t slot() const { return hit() ? source.index() : kNone; }
};

/// This lane's key, which is a miss until it is probed. The turn is not needed.
__device__ inline ProbedKey place_key(const LookupOperation& lookup, KeyGroup group) {
  if (!group.has_key(lookup)) return {};
  const std::uint32_t position = group.position();
  const bool masked =
      lookup.hits != nullptr && (lookup.hits[position / 8] >> position % 8 & 1) != 0;
  steps::ResolvedKey key = resolve_key(lookup, position, group.key);
  if (masked) key = {lookup.cache.key_space.padding_id, KeyClass::masked};
  return {key.id, Source::without_row(key.kind), lookup.cache.directory.geometry.place_of(key.id)};
}

__device__ inline void probe(const LookupOperation& lookup, ProbedKey& key) {
  if (key.missed()) key.source = Source::of_slot(lookup.cache.directory.probe(key.id, key.place));
}

/// For a whole warp, whose group must be whole bytes of the mask.
__device__ inline void mark_hits(const LookupOperation& lookup, KeyGroup group, Source source) {
  const bool is_marked = source.kind() == Source::cache || source.is(KeyClass::masked);
  const std::uint32_t marked_lanes = __ballot_sync(kAllLanes, group.has_key(lookup) && is_marked);
  if (!group.has_key(lookup) || lane() % 8 != 0) return;
  std::uint8_t& byte = lookup.hits[group.position() / 8];
  // Only the last byte has bits that no lane knows.
  const std::uint32_t kept = group.position() + 8 > lookup.key_count ? byte : 0;
  byte = static_cast<std::uint8_t>(kept | marked_lanes >> lane());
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
__device__ inline void count_keys(const LookupOperation& lookup, Turn& turn, KeyGroup group,
                                  const ProbedKey& key) {
  if (lookup.kind == OperationKind::peek) return;
  const std::uint32_t position = group.position();
  if (group.has_key(lookup)) turn.record_id(lookup, position, key.id);
  if (key.source.is(KeyClass::out_of_range)) note_out_of_range(*turn.progress, position);
  const std::uint32_t hit_lanes = __ballot_sync(kAllLanes, key.hit());
  const std::uint32_t missed_lanes = __ballot_sync(kAllLanes, key.missed());
  if (lane() < 2) {
    atomicAdd(lane() == 0 ? &turn.pending.hits : &turn.pending.misses,
              __popc(lane() == 0 ? hit_lanes : missed_lanes));
  }
  count_by_table(lookup, position, &TableCounters::hits, key.hit());
  count_by_table(lookup, position, &TableCounters::misses, key.missed());
}

}  // namespace hotrow::gpu
