#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "hotrow/map/prober.hpp"

// What a bulk operation does for one element. A runner calls a step once for every index, in any
// order or all at once. `Map` is a Prober.
namespace hotrow::map_detail {

/// Keeps a plain array from pushing the map out of the GPU's caches.
template <class Iterator>
HOTROW_HOST_DEVICE auto read_once(const Iterator& input, std::size_t i) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_pointer_v<Iterator> &&
                std::is_arithmetic_v<std::remove_pointer_t<Iterator>> &&
                sizeof(std::remove_pointer_t<Iterator>) >= 4) {
    return __ldcs(input + i);
  } else
#endif
    return input[i];
}

template <class Word>
HOTROW_HOST_DEVICE Slot<Word> read_once(const Slot<Word>* const& pairs, std::size_t i) {
#ifdef __CUDA_ARCH__
  using Vector = std::conditional_t<sizeof(Word) == 4, uint2, ulonglong2>;
  const Vector pair = __ldcs(reinterpret_cast<const Vector*>(pairs) + i);
  return {pair.x, pair.y};
#else
  return pairs[i];
#endif
}

template <class Iterator, class Value>
HOTROW_HOST_DEVICE void write_once(const Iterator& output, std::size_t i, Value value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Iterator, Value*> && std::is_arithmetic_v<Value>) {
    __stcs(output + i, value);
  } else
#endif
    output[i] = value;
}

/// The lookups run for whole warps of indices, of which only `count` have a key.
inline std::size_t in_whole_warps(std::size_t count) {
  return divide_rounding_up<std::size_t>(count, 32) * 32;
}

template <class Map, class Keys, class Values>
struct FindStep {
  Map map;
  CachedLoads loads;
  std::size_t count;
  Keys keys;
  Values values;
  typename Map::Value missing;

  HOTROW_HOST_DEVICE void operator()(std::size_t i) const {
    auto value = missing;
    map.find_together(read_once(keys, i < count ? i : count - 1), loads, value);
    if (i < count) write_once(values, i, value);
  }
};

template <class Map, class Keys, class Flags>
struct ContainsStep {
  Map map;
  CachedLoads loads;
  std::size_t count;
  Keys keys;
  Flags flags;

  HOTROW_HOST_DEVICE void operator()(std::size_t i) const {
    typename Map::Value unused;
    const bool found = map.find_together(read_once(keys, i < count ? i : count - 1), loads, unused);
    if (i < count) flags[i] = found;
  }
};

/// May run beside other erasures only. A stale bucket does no harm, as the slot is read again.
template <class Map>
HOTROW_HOST_DEVICE void erase(const Map& map, typename Map::Key key) {
  using Slot = typename Map::Slot;
  const auto found = map.find(OneThread{}, key, CachedLoads{});
  if (!found) return;
  Slot* const slot = Map::slot_of(found);
  const auto stored = load(&slot->key);
  if (stored == Slot::kErased || !replace(&slot->key, stored, Slot::kErased)) return;
  store(&slot->value, Slot::kEmpty);
  fetch_add(&map.layout.own_stripe().other_changes, ~std::uint64_t{0});
}

template <class Map, class Keys>
struct EraseStep {
  Map map;
  Keys keys;

  HOTROW_HOST_DEVICE void operator()(std::size_t i) const { erase(map, read_once(keys, i)); }
};

/// Runs over slots, and calls `visit(slot index, key, value)` for those that hold a pair.
template <class Map, class Visitor>
struct PairStep {
  Map map;
  Visitor visit;

  HOTROW_HOST_DEVICE void operator()(std::size_t index) const {
    const auto slot = map.slots()[index];
    if (Map::Slot::is_marker(slot.key)) return;
    visit(index, map.key_at(index, slot.key), Map::to_value(slot.value));
  }
};

template <class Keys, class Values>
struct ExportPair {
  Keys keys;
  Values values;
  std::uint64_t* cursor;

  template <class Key, class Value>
  HOTROW_HOST_DEVICE void operator()(std::size_t /*index*/, Key key, Value value) const {
    const std::size_t place = fetch_add(cursor, std::uint64_t{1});
    keys[place] = key;
    values[place] = value;
  }
};

/// Neighbours stay neighbours in a larger map, so each first tries the slot that it had.
template <class Map>
struct MovePair {
  Map target;

  template <class Key, class Value>
  HOTROW_HOST_DEVICE void operator()(std::size_t index, Key key, Value value) const {
    target.place(key, value, index % Map::kBucketSlots);
  }
};

template <class Map>
struct MarkPath {
  Map map;

  template <class Key, class Value>
  HOTROW_HOST_DEVICE void operator()(std::size_t index, Key key, Value /*value*/) const {
    map.layout.mark_path(map.start(key), static_cast<std::uint32_t>(index / Map::kBucketSlots));
  }
};

/// Runs over slots, and empties the erased ones that no search has to pass.
template <class Map>
struct ReclaimStep {
  Map map;

  HOTROW_HOST_DEVICE void operator()(std::size_t index) const {
    auto& key = map.slots()[index].key;
    if (key == Map::Slot::kErased && !map.layout.has_overflowed(index / Map::kBucketSlots)) {
      key = Map::Slot::kEmpty;
    }
  }
};

}  // namespace hotrow::map_detail
