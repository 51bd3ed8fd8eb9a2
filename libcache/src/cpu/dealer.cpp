#include "cpu/dealer.hpp"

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
std::span<DealtKey> sift(std::span<const RowId> ids, std::size_t first_position, RowId padding_id,
                         std::span<RowId> recent, DealtKey* kept) {
  std::ranges::fill(recent, padding_id);
  const int shift = std::countl_zero(recent.size() - 1);
  DealtKey* end = kept;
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

/// A stable counting sort into pile number `pile` of each hand.
void sort_by_part(std::span<DealtKey> keys, const Geometry geometry, DealtKey* sorted,
                  std::span<Hand> hands, std::uint32_t pile) {
  const std::uint64_t parts_per_set = (std::uint64_t{hands.size()} << 32) / geometry.sets;
  std::array<std::size_t, kMostParts> counts{};
  for (DealtKey& key : keys) {
    key.part = (geometry.place_of(key.id).set * parts_per_set) >> 32;
    ++counts[key.part];
  }
  std::array<DealtKey*, kMostParts> ends{};
  for (std::size_t part = 0; part < hands.size(); ++part) {
    hands[part].piles[pile] = {sorted, counts[part]};
    ends[part] = sorted;
    sorted += counts[part];
  }
  for (const DealtKey& key : keys) *ends[key.part]++ = key;
}

}  // namespace

std::size_t Hand::size() const {
  std::size_t keys = 0;
  for (const std::span<const DealtKey> pile : piles) keys += pile.size();
  return keys;
}

std::span<const Hand> Dealer::deal(std::span<const RowId> ids, RowId padding_id,
                                   const Geometry& geometry, std::uint32_t parts) {
  const std::size_t recent =
      std::clamp<std::size_t>(std::bit_floor(ids.size() / parts / 2), 2, kMostRecentIds);
  make_room(recent_ids_, recent * parts);
  make_room(sifted_, ids.size());
  if (parts > 1) make_room(piles_, ids.size());
  const std::span<Hand> hands(hands_.data(), parts);
  std::ranges::fill(hands, Hand{});
  backing::run_parts(parts, [&](std::uint32_t pile) {
    const std::size_t first = ids.size() * (parts - 1 - pile) / parts;
    const std::size_t end = ids.size() * (parts - pile) / parts;
    const std::span<DealtKey> keys =
        sift(ids.subspan(first, end - first), first, padding_id,
             {recent_ids_.data() + recent * pile, recent}, sifted_.data() + first);
    if (parts == 1) {
      hands[0].piles[0] = keys;
    } else {
      sort_by_part(keys, geometry, piles_.data() + first, hands, pile);
    }
  });
  return hands;
}

}  // namespace hotrow::cpu
