#pragma once

#include <cstdint>

#include "gpu/commit/commit.cuh"
#include "gpu/device/block_group.cuh"
#include "gpu/device/distinct.cuh"

// From entries to admissions: each is linked into its set's list, and one thread settles the set.
namespace hotrow::gpu {

/// Returns the entry that now follows it.
__device__ inline std::uint32_t link_into_set(std::uint32_t* heads, std::uint32_t index,
                                              std::uint32_t set) {
  return atomicExch(heads + set, index + 1) - 1;
}

/// In a list of entries: the key was resident when the operation began.
inline constexpr std::uint32_t kWasResident = 1U << 31;

/// Those of every `1 << shift`-th set that have one of the `listed` entries, each at one of
/// `count()` items.
class LinkedSets {
 public:
  __device__ LinkedSets(const Operation& operation, const std::uint32_t* list, std::uint32_t listed,
                        std::uint32_t shift = 0)
      : operation_(operation), list_(list), listed_(listed), shift_(shift) {}

  __device__ std::uint32_t count() const { return scans() ? sets() : listed_; }

  /// kNone if the item stands for no set.
  __device__ std::uint32_t operator[](std::uint32_t item) const {
    if (scans())
      return operation_.cache.directory.heads[item << shift_] != 0 ? item << shift_ : kNone;
    const Entry& entry = operation_.scratch.entries[list_[item] & ~kWasResident];
    const std::uint32_t set = entry.place.set;
    // The end of a list stands for its set.
    return entry.next == kNone && set >> shift_ << shift_ == set ? set : kNone;
  }

 private:
  __device__ std::uint32_t sets() const {
    return ((operation_.cache.directory.geometry.sets - 1) >> shift_) + 1;
  }
  /// Where many sets have entries, going through all of them reads memory in order.
  __device__ bool scans() const { return listed_ > sets() / 2; }

  const Operation& operation_;
  const std::uint32_t* list_;
  std::uint32_t listed_;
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
__device__ void settle(const steps::DirectoryRef& directory, steps::Tally& tally, Entry* entries,
                       steps::SetList list, const steps::OfferRule& rule, std::uint32_t last_order,
                       OnAdmission on_admission) {
  const auto count = [&](const steps::Admission& admission) {
    atomicAdd(&tally.admitted, 1);
    if (admission.evicts()) atomicAdd(&tally.evicted, 1);
    on_admission(admission);
  };
  const std::uint32_t absent = steps::settle_set(directory, entries, list, rule, last_order, count);
  if (rule.is_use && directory.geometry.is_sampled(list.set))
    atomicAdd(&tally.sampled_misses, absent);
}

/// Carries out the admissions that the host has decided. `entry_of(position, id)` finds a key's.
template <class EntryOf, class OnAdmission>
__device__ void apply_placements(const Operation& operation, BlockGroup blocks, EntryOf entry_of,
                                 OnAdmission on_admission) {
  const steps::DirectoryRef& directory = operation.cache.directory;
  blocks.for_each(operation.placements.size, [&](std::size_t index) {
    const Placement placement = operation.placements[index];
    const RowId id = resolve_key(operation, placement.position).id;
    const std::uint16_t evicted_tag = directory.tag(placement.slot);
    directory.tag(placement.slot) = directory.geometry.place_of(id).tag;
    steps::occupy(directory, operation.scratch.entries,
                  {entry_of(placement.position, id), placement.slot, evicted_tag}, on_admission);
  });
}

}  // namespace hotrow::gpu
