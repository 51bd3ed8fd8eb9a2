#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/kernels/turn.cuh"

// From a batch's keys to its distinct entries, and from those to admissions. A key's entry is the
// one at the position that its cell holds: that of whichever appearance was sighted first, or in an
// insert or update its last.
namespace hotrow::gpu {

using steps::Entry;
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

/// The cells in which an id may stand. Each holds a position under a fingerprint of its id.
class CellPath {
 public:
  __device__ CellPath(const Operation& operation, RowId id)
      : cells_(operation.scratch.cells), mask_(operation.cell_mask) {
    const std::uint64_t hash = mix64(id);
    at_ = static_cast<std::uint32_t>(hash);
    step_ = static_cast<std::uint32_t>(hash >> 32) | 1;
  }

  __device__ std::uint32_t* cell() const { return cells_ + (at_ & mask_); }
  __device__ void advance() { at_ += step_; }
  /// Turns a position into a word and back. Another fingerprint gives a position beyond the batch.
  __device__ std::uint32_t flip(std::uint32_t value) const { return value ^ (step_ & ~mask_); }

 private:
  std::uint32_t* cells_;
  std::uint32_t mask_;
  std::uint32_t at_;
  std::uint32_t step_;
};

/// The cell of a key, and the position that it holds, which is that of the key's entry.
struct Sight {
  CellPath path;
  std::uint32_t index;
};

/// If the index is `position` itself, the caller is the first to ask. Cells hold positions, so they
/// are small and nothing has to be published. A cell takes an atomic only every 2 ns, so callers
/// first thin out the repeats of a hot key.
__device__ inline Sight sight(const Operation& operation, std::uint32_t position, RowId id) {
  for (CellPath path(operation, id);; path.advance()) {
    const std::uint32_t held = atomicCAS(path.cell(), kNone, path.flip(position));
    if (held == kNone) return {path, position};
    const std::uint32_t other = path.flip(held);
    if (other < operation.key_count && operation.keys[other] == operation.keys[position] &&
        table_at(operation, other) == table_at(operation, position)) {
      return {path, other};
    }
  }
}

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

/// Returns the entry that now follows it.
__device__ inline std::uint32_t link_into_set(std::uint32_t* heads, std::uint32_t index,
                                              std::uint32_t set) {
  return atomicExch(heads + set, index + 1) - 1;
}

/// Item `item` of the front of the list, which continues at its back.
__device__ inline Entry& listed_entry(const Operation& operation, const Turn& turn,
                                      std::uint32_t item) {
  const std::uint32_t front = turn.known.listed_front;
  const std::uint32_t place = item < front ? item : operation.key_count - 1 - (item - front);
  return operation.scratch.entries[operation.scratch.listed[place]];
}

__device__ inline std::uint32_t listed_count(const Turn& turn) {
  return turn.known.listed_front + turn.known.listed_back;
}

/// Those of every `1 << shift`-th set that have entries, each at one of `count()` items.
class ListedSets {
 public:
  __device__ ListedSets(const Operation& operation, const Turn& turn, std::uint32_t shift = 0)
      : operation_(operation), turn_(turn), shift_(shift) {}

  __device__ std::uint32_t count() const { return scans() ? sets() : listed_count(turn_); }

  /// kNone if the item stands for no set.
  __device__ std::uint32_t operator[](std::uint32_t item) const {
    if (scans())
      return operation_.cache.directory.heads[item << shift_] != 0 ? item << shift_ : kNone;
    const Entry& entry = listed_entry(operation_, turn_, item);
    const std::uint32_t set = entry.place.set;
    // The end of a list stands for its set.
    return entry.next == kNone && set >> shift_ << shift_ == set ? set : kNone;
  }

 private:
  __device__ std::uint32_t sets() const {
    return ((operation_.cache.directory.geometry.sets - 1) >> shift_) + 1;
  }
  /// Where many sets have entries, going through all of them reads memory in order.
  __device__ bool scans() const { return listed_count(turn_) > sets() / 2; }

  const Operation& operation_;
  const Turn& turn_;
  std::uint32_t shift_;
};

/// Asks for what settling a set will read beside its tags.
__device__ inline void prefetch_for_settling(const steps::DirectoryRef& directory,
                                             std::uint32_t set) {
  prefetch(&directory.resident(set).stamps);
  for (std::uint32_t group = 0; group < kRememberedGroups; ++group)
    prefetch(directory.remembered + std::size_t{set} * kRememberedGroups + group);
}

/// Decides the admissions of one set.
template <class OnAdmission>
__device__ void settle(const steps::DirectoryRef& directory, Turn& turn, Entry* entries,
                       steps::SetList list, const steps::OfferRule& rule, std::uint32_t last_order,
                       OnAdmission on_admission) {
  const auto count = [&](const steps::Admission& admission) {
    atomicAdd(&turn.pending.admitted, 1);
    if (admission.evicts()) atomicAdd(&turn.pending.evicted, 1);
    on_admission(admission);
  };
  const std::uint32_t absent = steps::settle_set(directory, entries, list, rule, last_order, count);
  if (rule.is_use && directory.geometry.is_sampled(list.set))
    atomicAdd(&turn.pending.sampled_misses, absent);
}

/// Carries out the admissions that the host has decided.
template <class OnAdmission>
__device__ void apply_placements(const Operation& operation, Crew crew, OnAdmission on_admission) {
  const steps::DirectoryRef& directory = operation.cache.directory;
  crew.for_each(operation.placements.size, [&](std::size_t index) {
    const Placement placement = operation.placements[index];
    const RowId id = resolve_key(operation, placement.position).id;
    const std::uint16_t evicted_tag = directory.tag(placement.slot);
    directory.tag(placement.slot) = directory.geometry.place_of(id).tag;
    steps::occupy(directory, operation.scratch.entries,
                  {sight(operation, placement.position, id).index, placement.slot, evicted_tag},
                  on_admission);
  });
}

__device__ inline std::uint32_t cell_quads(const Operation& operation) {
  return operation.cell_mask / 4 + 1;
}

__device__ inline void clear_cells(const Operation& operation, Crew crew) {
  crew.for_each(cell_quads(operation), [&](std::uint32_t quad) {
    reinterpret_cast<uint4*>(operation.scratch.cells)[quad] = {kNone, kNone, kNone, kNone};
  });
}

/// Leaves cells, orders and, if `linked`, the sets' lists as the next operation expects them.
__device__ inline void drop_entries(const Operation& operation, const Turn& turn, Crew crew,
                                    bool linked) {
  if (listed_count(turn) == 0) return;
  const bool clears_all_cells =
      cell_quads(operation) / 4 <= max(crew.threads(), 2 * listed_count(turn));
  if (clears_all_cells) clear_cells(operation, crew);
  const steps::DirectoryRef& directory = operation.cache.directory;
  const bool clears_all_heads = linked && listed_count(turn) > directory.geometry.sets / 8;
  if (clears_all_heads)
    crew.for_each(directory.geometry.sets, [&](std::uint32_t set) { directory.heads[set] = 0; });

  // From the last thread down, since the first ones have rows to copy.
  for (std::uint32_t item = crew.threads() - 1 - crew.thread(); item < listed_count(turn);
       item += crew.threads()) {
    Entry& entry = listed_entry(operation, turn, item);
    entry.order = kNone;
    if (linked && !clears_all_heads) directory.heads[entry.place.set] = 0;
    if (clears_all_cells) continue;
    const std::uint32_t index = &entry - operation.scratch.entries;
    CellPath path(operation, entry.id);
    while (load_relaxed(*path.cell()) != path.flip(index)) path.advance();
    *path.cell() = kNone;
  }
}

}  // namespace hotrow::gpu
