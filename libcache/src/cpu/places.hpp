#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "steps/directory.hpp"

// Loops over a batch's keys that wait neither for memory nor for a mispredicted hit.
namespace hotrow::cpu {

/// How many keys the prefetches run ahead.
inline constexpr std::size_t kAhead = 32;

/// Calls `visit(index, id, place)` for each id, a stretch behind the prefetches.
template <class IdAt, class Visit>
[[gnu::always_inline]] inline void for_each_place(const steps::DirectoryRef directory,
                                                  std::size_t count, IdAt id_at, Visit visit) {
  std::array<Place, kAhead> places;
  for (std::size_t ahead = 0; ahead < count + kAhead; ++ahead) {
    Place& place = places[ahead % kAhead];
    if (ahead >= kAhead) {
      const auto index = static_cast<std::uint32_t>(ahead - kAhead);
      visit(index, id_at(index), place);
    }
    if (ahead >= count) continue;
    place = directory.geometry.place_of(id_at(ahead));
    __builtin_prefetch(&directory.resident(place.set).tags);
    if (directory.ids == nullptr) continue;
    __builtin_prefetch(directory.ids + std::size_t{place.set} * kWays);
    __builtin_prefetch(directory.ids + std::size_t{place.set} * kWays + kWays / 2);
  }
}

/// As `for_each_place`, where `probe` returns a slot or kNone. Then calls `on_hit(slot)` for each
/// slot, some keys later, but while its set is still in the processor's cache.
template <class IdAt, class Probe, class OnHit>
[[gnu::always_inline]] inline void for_each_hit(const steps::DirectoryRef directory,
                                                std::size_t count, IdAt id_at, Probe probe,
                                                OnHit on_hit) {
  std::array<std::uint32_t, 256> slots;
  std::uint32_t waiting = 0;
  const auto flush = [&] {
    for (std::uint32_t i = 0; i < waiting; ++i) on_hit(slots[i]);
    waiting = 0;
  };
  for_each_place(directory, count, id_at, [&](std::uint32_t index, RowId id, Place place) {
    const std::uint32_t slot = probe(index, id, place);
    slots[waiting] = slot;
    waiting += 1 - (slot >> 31);
    if (waiting == slots.size()) flush();
  });
  flush();
}

}  // namespace hotrow::cpu
