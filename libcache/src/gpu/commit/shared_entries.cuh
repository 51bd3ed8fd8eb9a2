#pragma once

#include <cstdint>

#include "gpu/commit/sets.cuh"

namespace hotrow::gpu {

/// Entries of absent keys and their lists, in the dynamic shared memory of one block. A barrier
/// must separate `clear`, `add`, `link` and reading.
class SharedEntries {
 public:
  static constexpr std::size_t bytes(std::uint32_t keys) {
    return sizeof(Counts) + keys * (sizeof(Entry) + sizeof(std::uint16_t)) +
           2 * sizeof(std::uint32_t) * cells_for(keys);
  }

  __device__ explicit SharedEntries(std::uint32_t keys) : cells_(cells_for(keys)) {
    extern __shared__ Entry memory[];
    counts_ = reinterpret_cast<Counts*>(memory);
    entries_ = memory + 1;
    by_id_ = reinterpret_cast<std::uint32_t*>(entries_ + keys);
    by_set_ = by_id_ + cells_;
    sets_ = reinterpret_cast<std::uint16_t*>(by_set_ + cells_);
  }

  /// For the whole block.
  __device__ void clear() const {
    if (threadIdx.x == 0) *counts_ = {};
    BlockGroup::this_block().for_each(2 * cells_,
                                      [&](std::uint32_t cell) { by_id_[cell] = kNone; });
  }

  __device__ void add(RowId id, Place place, std::uint32_t position) const {
    entries_[atomicAdd(&counts_->entries, 1)] = {id, position, kNone, kNone, position, place};
  }

  /// Puts an entry on its set's list and returns true, unless another has its id.
  __device__ bool link(std::uint32_t index) const {
    Entry& entry = entries_[index];
    const std::uint32_t set = entry.place.set;
    const Claim twin = claim(by_id_, set + (entry.place.tag << 15), index,
                             [&](const Entry& other) { return other.id == entry.id; });
    if (twin.holder != index) {
      atomicMin(&entries_[twin.holder].order, entry.position);
      entry.order = kNone;
      return false;
    }
    const Claim list =
        claim(by_set_, set, index, [&](const Entry& other) { return other.place.set == set; });
    if (list.holder != index) {
      entry.next = atomicExch(by_set_ + list.cell, index);
    } else {
      sets_[atomicAdd(&counts_->sets, 1)] = list.cell;
    }
    return true;
  }

  /// Repeats included. Once linked, those have no order.
  __device__ std::uint32_t size() const { return counts_->entries; }
  __device__ Entry* entries() const { return entries_; }

  __device__ std::uint32_t sets() const { return counts_->sets; }
  __device__ steps::SetList set(std::uint32_t index) const {
    const std::uint32_t first = by_set_[sets_[index]];
    return {entries_[first].place.set, first};
  }

 private:
  struct alignas(Entry) Counts {
    std::uint32_t entries;
    std::uint32_t sets;
  };
  struct Claim {
    std::uint32_t cell;
    std::uint32_t holder;
  };

  HOTROW_HOST_DEVICE static constexpr std::uint32_t cells_for(std::uint32_t keys) {
    return keys + keys / 2 + 1;
  }

  /// The cell of an entry that `matches`, or else a free one, which `index` then takes.
  template <class Matches>
  __device__ Claim claim(std::uint32_t* cells, std::uint32_t hashed, std::uint32_t index,
                         Matches matches) const {
    constexpr std::uint32_t kGoldenRatio = 0x9E3779B9;
    for (std::uint32_t cell = __umulhi(hashed * kGoldenRatio, cells_);;
         cell = cell + 1 == cells_ ? 0 : cell + 1) {
      const std::uint32_t holder = atomicCAS(cells + cell, kNone, index);
      if (holder == kNone) return {cell, index};
      if (matches(entries_[holder])) return {cell, holder};
    }
  }

  std::uint32_t cells_;
  Counts* counts_;
  Entry* entries_;
  std::uint32_t* by_id_;
  /// The first entry of each list.
  std::uint32_t* by_set_;
  /// Cells of `by_set_`.
  std::uint16_t* sets_;
};

}  // namespace hotrow::gpu
