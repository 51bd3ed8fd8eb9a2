#pragma once

#include <cstdint>

#include "gpu/device/warp.cuh"

// From a batch's keys to ids and slots.
namespace hotrow::gpu {

using steps::KeyClass;

__device__ inline std::uint32_t table_at(const Operation& operation, std::uint32_t position) {
  return steps::partition_point(operation.table_end_count, [&](std::uint32_t table) {
    return position < operation.table_ends[table];
  });
}

__device__ inline steps::ResolvedKey resolve_key(const Operation& operation, std::uint32_t position,
                                                 std::int64_t given) {
  return operation.cache.key_space.resolve(
      given, table_at(operation, position), [&](std::uint32_t table, std::int64_t key) {
        const auto found = operation.cache.sparse_maps[table].find(key);
        return found ? static_cast<std::uint64_t>(found.value) : ~std::uint64_t{0};
      });
}

__device__ inline steps::ResolvedKey resolve_key(const Operation& operation,
                                                 std::uint32_t position) {
  return resolve_key(operation, position, operation.keys[position]);
}

__device__ inline void note_out_of_range(Progress& progress, std::uint32_t position) {
  atomicAdd(&progress.tally.out_of_range, 1);
  atomicMax(&progress.first_out_of_range, ~position);
}

/// The keys of a lookup that a warp probes together.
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
  KeyClass kind = KeyClass::masked;
  Place place{};
  std::uint32_t slot = kNone;

  __device__ bool hit() const { return slot != kNone; }
  __device__ bool missed() const { return kind == KeyClass::counted && !hit(); }
  __device__ bool gives_zeros() const {
    return kind == KeyClass::padding || kind == KeyClass::out_of_range;
  }
};

/// This lane's key, which is a miss until it is probed. The lock is not needed.
__device__ inline ProbedKey place_key(const LookupOperation& lookup, KeyGroup group) {
  if (!group.has_key(lookup)) return {};
  const std::uint32_t position = group.position();
  const bool masked =
      lookup.hits != nullptr && (lookup.hits[position / 8] >> position % 8 & 1) != 0;
  steps::ResolvedKey key = resolve_key(lookup, position, group.key);
  if (masked) key = {lookup.cache.key_space.padding_id, KeyClass::masked};
  return {key.id, key.kind, lookup.cache.directory.geometry.place_of(key.id)};
}

__device__ inline void probe(const LookupOperation& lookup, ProbedKey& key) {
  if (key.missed()) key.slot = lookup.cache.directory.probe(key.id, key.place);
}

}  // namespace hotrow::gpu
