#include "cpu/partitioner.hpp"

#include <algorithm>
#include <bit>

#include "backing/thread_pool.hpp"
#include "cpu/scratch.hpp"

namespace hotrow::cpu {
namespace {

/// More would drop few more repeats, and crowd the processor's cache.
constexpr std::size_t kMostRecentIds = 1 << 15;

/// Keeps the keys, from the last backwards, that are not among the `recent` ones. No branch depends
/// on whether a key repeats.
std::span<PartKey> drop_repeats(std::span<const RowId> ids, std::size_t first_position,
                                RowId padding_id, std::span<RowId> recent, PartKey* kept) {
  std::ranges::fill(recent, padding_id);
  const int shift = std::countl_zero(recent.size() - 1);
  PartKey* end = kept;
  for (std::size_t left = ids.size(); left > 0; --left) {
    const RowId id = ids[left - 1];
    RowId& cell = recent[(id * 0x9E3779B97F4A7C15) >> shift];
    end->id = id;
    end->position = static_cast<std::uint32_t>(first_position + left - 1);
    end += static_cast<int>(cell != id) & static_cast<int>(id != padding_id);
    cell = id;
  }
  return {kept, end};
}

/// A stable counting sort into run number `run` of each part.
void sort_by_part(std::span<PartKey> keys, const Geometry geometry, PartKey* sorted,
                  std::span<Part> split, std::uint32_t run) {
  const std::uint64_t parts_per_set = (std::uint64_t{split.size()} << 32) / geometry.sets;
  std::array<std::size_t, kMostParts> counts{};
  for (PartKey& key : keys) {
    key.part = (geometry.place_of(key.id).set * parts_per_set) >> 32;
    ++counts[key.part];
  }
  std::array<PartKey*, kMostParts> ends{};
  for (std::size_t part = 0; part < split.size(); ++part) {
    split[part].runs[run] = {sorted, counts[part]};
    ends[part] = sorted;
    sorted += counts[part];
  }
  for (const PartKey& key : keys) *ends[key.part]++ = key;
}

}  // namespace

std::size_t Part::size() const {
  std::size_t keys = 0;
  for (const std::span<const PartKey> run : runs) keys += run.size();
  return keys;
}

std::span<const Part> Partitioner::partition(std::span<const RowId> ids, RowId padding_id,
                                             const Geometry& geometry, std::uint32_t parts) {
  const std::size_t recent =
      std::clamp<std::size_t>(std::bit_floor(ids.size() / parts / 2), 2, kMostRecentIds);
  make_room(recent_ids_, recent * parts);
  make_room(kept_, ids.size());
  if (parts > 1) make_room(runs_, ids.size());
  const std::span<Part> split(split_.data(), parts);
  std::ranges::fill(split, Part{});
  backing::run_parts(parts, [&](std::uint32_t run) {
    const std::size_t first = ids.size() * (parts - 1 - run) / parts;
    const std::size_t end = ids.size() * (parts - run) / parts;
    const std::span<PartKey> keys =
        drop_repeats(ids.subspan(first, end - first), first, padding_id,
                     {recent_ids_.data() + recent * run, recent}, kept_.data() + first);
    if (parts == 1) {
      split[0].runs[0] = keys;
    } else {
      sort_by_part(keys, geometry, runs_.data() + first, split, run);
    }
  });
  return split;
}

}  // namespace hotrow::cpu
