#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/device/keys.cuh"

// Finds a batch's distinct keys, each of which gets an entry.
//
// A lookup's entries are a hash table by id, which its fetch starts and its commit completes; the
// commit so relies on nothing that the fetch saw. An entry's `position` is its staged row there, or
// kNone. A write, most of whose keys need an entry, has a far smaller table of positions.
namespace hotrow::gpu {

using steps::Entry;

/// These two write half an entry at once, since L2 takes as long for 2 bytes as for 16.
__device__ inline void identify(Entry& entry, RowId id, std::uint32_t order, std::uint32_t next) {
  static_assert(offsetof(Entry, order) == 8 && offsetof(Entry, next) == 12);
  reinterpret_cast<uint4*>(&entry)[0] = {static_cast<std::uint32_t>(id),
                                         static_cast<std::uint32_t>(id >> 32), order, next};
}
__device__ inline void locate(Entry& entry, std::uint32_t slot, std::uint32_t position,
                              Place place) {
  static_assert(offsetof(Entry, slot) == 16 && offsetof(Entry, position) == 20 &&
                offsetof(Entry, place) == 24);
  reinterpret_cast<uint4*>(&entry)[1] = {slot, position, place.set, place.tag};
}

__device__ inline void vacate(const Operation& operation, Entry& entry) {
  identify(entry, operation.cache.key_space.padding_id, kNone, kNone);
  locate(entry, kNone, kNone, {});
}

struct FoundEntry {
  std::uint32_t index;
  /// As they were when it was found.
  std::uint32_t order;
  std::uint32_t staged_row;
  bool is_new;
};

/// A lookup's entry for an id, which is made if there is none.
__device__ inline FoundEntry find_entry(const Operation& lookup, RowId id) {
  const RowId vacant = lookup.cache.key_space.padding_id;
  std::uint32_t index = __umulhi(static_cast<std::uint32_t>(mix64(id) >> 32), lookup.hash_size);
  for (;; index = index + 1 == lookup.hash_size ? 0 : index + 1) {
    Entry& entry = lookup.scratch.entries[index];
    const uint4 identity = load_relaxed(reinterpret_cast<const uint4&>(entry));
    const std::uint32_t staged_row = load_relaxed(entry.position);
    RowId held = RowId{identity.y} << 32 | identity.x;
    if (held == vacant) DeviceAtomic<RowId>(entry.id).compare_exchange_strong(held, id, kRelaxed);
    if (held == vacant || held == id) return {index, identity.z, staged_row, held == vacant};
  }
}

/// For a whole warp: the lowest of the lanes that take part and have this one's id. An address
/// takes an atomic only every 2 ns, so that lane asks for all repeats of a hot key.
__device__ inline std::uint32_t first_twin_lane(RowId id, bool takes_part) {
  const std::uint32_t lanes = __ballot_sync(kAllLanes, takes_part);
  return takes_part ? __ffs(static_cast<int>(__match_any_sync(lanes, id))) - 1 : lane();
}

/// A write's cell for a key, and the position that it held.
struct FoundCell {
  std::uint32_t index;
  std::uint32_t position;
};

/// Gives a key of a write its cell, which ends up holding the key's last position if it
/// `keeps_last` and otherwise any one. If the result has `position` itself, the caller is the first
/// to ask.
__device__ inline FoundCell find_cell(const Operation& write, std::uint32_t position, RowId id,
                                      bool keeps_last) {
  const std::uint32_t mask = write.hash_size - 1;
  const std::uint64_t hash = mix64(id);
  const std::uint32_t step = static_cast<std::uint32_t>(hash >> 32) | 1;
  // A cell holds a position under this. Another fingerprint gives a position beyond the batch.
  const std::uint32_t fingerprint = step & ~mask;
  for (auto at = static_cast<std::uint32_t>(hash);; at += step) {
    std::uint32_t* cell = write.scratch.cells + (at & mask);
    const std::uint32_t held = atomicCAS(cell, kNone, position ^ fingerprint);
    if (held == kNone) return {at & mask, position};
    const std::uint32_t other = held ^ fingerprint;
    if (other < write.key_count && write.keys[other] == write.keys[position] &&
        table_at(write, other) == table_at(write, position)) {
      if (keeps_last && other < position) atomicMax(cell, position ^ fingerprint);
      return {at & mask, other};
    }
  }
}

__device__ inline std::uint32_t position_in_cell(const Operation& write, std::uint32_t cell) {
  return write.scratch.cells[cell] & (write.hash_size - 1);
}

/// Also its own inverse.
__device__ inline std::uint32_t order_in_write(const Operation& write, std::uint32_t position) {
  return write.key_count - 1 - position;
}

}  // namespace hotrow::gpu
