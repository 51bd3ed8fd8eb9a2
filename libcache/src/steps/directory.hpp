#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/spec/geometry.hpp"
#include "hotrow/spec/image.hpp"
#include "steps/ways.hpp"

namespace hotrow::steps {

/// No slot, entry or position.
inline constexpr std::uint32_t kNone = 0xFFFFFFFF;

/// A processor wants a set's tags and stamps in one cache line. A GPU wants all tags together, so
/// that twice as many stay in its L2 while rows stream through.
enum class Packing : std::uint8_t { by_set, tags_first };

/// The cache's metadata: one block of `metadata_bytes`, empty when it is all zeros.
struct DirectoryRef {
  Geometry geometry;
  /// The resident ways of set `s` are at `s * set_stride` in both. The tags start the block.
  WayValues* tags = nullptr;
  WayValues* stamps = nullptr;
  std::uint32_t set_stride = 0;
  /// Null with exact tags.
  RowId* ids = nullptr;
  /// One more than the first entry of each set's list during an operation, and 0 between them.
  std::uint32_t* heads = nullptr;
  Ways* remembered = nullptr;
  Ways* trials = nullptr;
  /// Of a `window`.
  std::uint32_t first_set = 0;

  /// The start of the block, which is all that a probe reads.
  HOTROW_HOST_DEVICE static std::size_t probed_bytes(const Geometry& geometry) {
    return geometry.sets * sizeof(Ways) +
           (geometry.exact_tags ? 0 : geometry.capacity() * sizeof(RowId));
  }

  static DirectoryRef over(std::byte* block, const Geometry& geometry, Packing packing) {
    DirectoryRef directory = probing(block, geometry, packing);
    directory.remembered = reinterpret_cast<Ways*>(block + probed_bytes(geometry));
    directory.trials = directory.remembered + std::size_t{geometry.sets} * kRememberedGroups;
    directory.heads =
        reinterpret_cast<std::uint32_t*>(directory.trial_ways(geometry.sampled_sets(), 0));
    return directory;
  }

  /// Over a block of only `probed_bytes`.
  static DirectoryRef probing(std::byte* block, const Geometry& geometry, Packing packing) {
    auto* tags = reinterpret_cast<WayValues*>(block);
    const bool by_set = packing == Packing::by_set;
    return {geometry, tags, tags + (by_set ? 1 : geometry.sets), by_set ? 2U : 1U,
            geometry.exact_tags ? nullptr
                                : reinterpret_cast<RowId*>(block + geometry.sets * sizeof(Ways))};
  }

  /// Over a copy of the sets from `first` on, which numbers sets and slots from there. The ids stay
  /// in place.
  HOTROW_HOST_DEVICE DirectoryRef window(std::uint32_t first, WayValues* own_tags,
                                         WayValues* own_stamps, Ways* own_remembered) const {
    return {.geometry = geometry,
            .tags = own_tags,
            .stamps = own_stamps,
            .set_stride = 1,
            .ids = ids != nullptr ? ids + std::size_t{first} * kWays : nullptr,
            .remembered = own_remembered,
            .first_set = first};
  }

  HOTROW_HOST_DEVICE WaysRef resident(std::uint32_t set) const {
    const std::uint32_t at = set * set_stride;
    return {tags[at], stamps[at]};
  }

  /// The slot that holds `id`, or kNone.
  HOTROW_HOST_DEVICE std::uint32_t probe(RowId id, Place place) const {
    const WaysRef ways = resident(place.set);
    const std::uint32_t first_slot = place.set * kWays;
    std::uint32_t way = find_way(ways, place.tag);
    if (ids != nullptr) {
      while (way != kNoWay && ids[first_slot + way] != id) way = find_way(ways, place.tag, way + 1);
    }
    return (first_slot + way) | (way / kNoWay * kNone);  // Arithmetic, or the host would branch.
  }

  HOTROW_HOST_DEVICE std::uint16_t& tag(std::uint32_t slot) const {
    return resident(slot / kWays).tags.of[slot % kWays];
  }
  HOTROW_HOST_DEVICE Stamp& stamp(std::uint32_t slot) const {
    return resident(slot / kWays).stamps.of[slot % kWays];
  }

  /// The id of the row that has, or just had, `tag` in `slot`.
  HOTROW_HOST_DEVICE RowId id_in(std::uint32_t slot, std::uint16_t tag) const {
    return ids != nullptr ? ids[slot] : geometry.id_at({first_set + slot / kWays, tag});
  }

  HOTROW_HOST_DEVICE Ways* trial_ways(std::uint32_t sample, std::uint32_t trial) const {
    return trials + (std::size_t{sample} * kTrials + trial) * kWaysPerTrial;
  }
};

}  // namespace hotrow::steps
