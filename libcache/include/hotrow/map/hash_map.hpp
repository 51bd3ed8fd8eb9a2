#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <utility>

#include "hotrow/map/bulk_steps.hpp"
#include "hotrow/map/insert_steps.hpp"
#include "hotrow/map/map_ref.hpp"
#include "hotrow/map/storage.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {

/// A batch held more new keys than a fixed map has room for. The map is as it was.
struct MapFull : std::length_error {
  using std::length_error::length_error;
};

/// Defined in hash_map.cuh, which code that uses a map on the GPU includes.
struct GpuRunner;

/// The operations of `FixedMap` and `GrowingMap`. They take random-access iterators that the runner
/// can use, and run in stream order. An operation that changes the map must not overlap other work
/// on it, and all work must finish before the map is destroyed.
template <class Key, class Value, class Hash, class Equal, class Runner>
class HashMap {
  using Prober = map_detail::Prober<Key, Value, Hash, Equal>;

 public:
  using Ref = MapRef<Key, Value, Hash, Equal>;
  using Reader = MapReader<Key, Value, Hash, Equal>;

  /// Adds the keys that are absent; of a key's repeats, the first wins. Waits for the stream and
  /// returns how many keys were new. If it throws, the contents are as they were.
  template <class Keys, class Values>
  std::size_t insert(Keys keys, Values values, std::size_t count, Stream stream = nullptr) {
    return write(keys, values, count, false, stream);
  }

  /// As `insert`, but it also overwrites; of a key's repeats, the last wins.
  template <class Keys, class Values>
  std::size_t insert_or_assign(Keys keys, Values values, std::size_t count,
                               Stream stream = nullptr) {
    return write(keys, values, count, true, stream);
  }

  /// Writes `missing` for an absent key. Does not wait.
  template <class Keys, class Values>
  void find(Keys keys, Values values, std::size_t count, Value missing,
            Stream stream = nullptr) const {
    Runner::for_each(map_detail::in_whole_warps(count),
                     map_detail::FindStep<Prober, Keys, Values>{prober(), storage_.lookup_loads(),
                                                                count, keys, values, missing},
                     stream);
  }

  /// Does not wait.
  template <class Keys, class Flags>
  void contains(Keys keys, Flags flags, std::size_t count, Stream stream = nullptr) const {
    Runner::for_each(map_detail::in_whole_warps(count),
                     map_detail::ContainsStep<Prober, Keys, Flags>{
                         prober(), storage_.lookup_loads(), count, keys, flags},
                     stream);
  }

  /// Does not wait, and allocates nothing.
  template <class Keys>
  void erase(Keys keys, std::size_t count, Stream stream = nullptr) {
    Runner::for_each(count, map_detail::EraseStep<Prober, Keys>{prober(), keys}, stream);
    erasures_ += count;
    if (erasures_ > capacity() / 4) reclaim(stream);
  }

  /// Writes all pairs, in no particular order, and returns their number once they are written.
  /// Throws std::invalid_argument if there are more than `room`.
  template <class Keys, class Values>
  std::size_t export_pairs(Keys keys, Values values, std::size_t room,
                           Stream stream = nullptr) const {
    const std::size_t pairs = size(stream);
    require(pairs <= room, "the map holds ", pairs, " pairs, but there is room for ", room);
    for_each_pair(
        map_detail::ExportPair<Keys, Values>{keys, values, storage_.rewound_cursor(stream)},
        stream);
    storage_.wait(stream);
    return pairs;
  }

  /// Does not wait, and keeps the capacity.
  void clear(Stream stream = nullptr) {
    storage_.clear(stream);
    erasures_ = 0;
  }

  /// Waits for the stream. Keys from `Ref::try_emplace` count too.
  std::size_t size(Stream stream = nullptr) const { return storage_.size(stream); }

  double load_factor(Stream stream = nullptr) const {
    return static_cast<double>(size(stream)) / static_cast<double>(std::max(capacity(), 1UL));
  }

  /// The number of slots.
  std::size_t capacity() const { return storage_.capacity(); }
  std::size_t bytes() const { return storage_.bytes(); }

  /// Valid until the map grows or is destroyed.
  Ref ref() { return Ref(prober()); }
  Reader reader() const { return Reader(prober()); }

 protected:
  HashMap(std::size_t slots, bool grows, MapOptions options, Stream stream, Hash hash, Equal equal)
      : storage_(slots, sizeof(typename Prober::Slot), Runner::kSpace, std::move(options), stream),
        grows_(grows),
        hash_(hash),
        equal_(equal) {
    storage_.wait(stream);
  }

  /// A growing map keeps a quarter of its slots free.
  std::size_t most_keys() const { return grows_ ? capacity() * 3 / 4 : capacity(); }

  void make_room_for(std::size_t keys, Stream stream) {
    if (keys > most_keys()) move_into(storage_.successor(slots_to_hold(keys), stream), stream);
  }

 private:
  using Storage = map_detail::Storage;

  static std::size_t slots_to_hold(std::size_t keys) {
    return std::max(keys, keys + divide_rounding_up<std::size_t>(keys, 3));
  }

  Prober prober() const { return {storage_.layout(), hash_, equal_}; }

  template <class Keys, class Values>
  std::size_t write(Keys keys, Values values, std::size_t count, bool assigns, Stream stream) {
    require(count <= std::numeric_limits<typename Prober::Word>::max(),
            "a map of 32-bit pairs takes fewer than 2^32 pairs a call, not ", count);
    // Only trying tells how many keys are new, so a batch that does not fit is taken back.
    for (;;) {
      Buffer<std::uint32_t> spill;
      map_detail::Race<Prober, Keys, Values> race{prober(), keys, values, count,
                                                  storage_.begin_attempt(count, spill)};
      race.map.layout.size_limit = most_keys();
      const Buffer<std::byte> regrouped = regroup(race, stream);
      Runner::run_race(race, stream);
      const Storage::InsertOutcome outcome = storage_.finish_race(stream);
      std::optional<Storage> larger;
      try {
        larger = storage_needed(outcome, count, stream);
      } catch (...) {
        conclude(race, outcome, Ending::take_back, stream);
        reclaim(stream);
        storage_.wait(stream);
        throw;
      }
      const Ending kept = assigns ? Ending::keep_last : Ending::keep_first;
      conclude(race, outcome, outcome.full ? Ending::take_back : kept, stream);
      if (larger) move_into(std::move(*larger), stream);
      if (!outcome.full) return outcome.added;
    }
  }

  /// It only saves time, so it is left out if there is no memory for it.
  template <class Race>
  Buffer<std::byte> regroup(Race& race, Stream stream) const {
    Buffer<std::byte> memory = storage_.try_allocate(
        Runner::regrouping_bytes(race.map.layout, race.count, sizeof(typename Race::Pair)));
    if (memory.size() > 0) {
      Runner::regroup(race, memory.data(), stream);
      race.regrouped = reinterpret_cast<const typename Race::Pair*>(memory.data());
    }
    return memory;
  }

  /// Nothing if the batch fits. Throws if it is refused.
  std::optional<Storage> storage_needed(const Storage::InsertOutcome& outcome, std::size_t count,
                                        Stream stream) const {
    require(!outcome.reserved_key,
            "a map with an equality of its own cannot store the keys -1, -2 and -3, or their "
            "unsigned forms");
    if (!outcome.full && (outcome.added == 0 || outcome.size <= most_keys())) return std::nullopt;
    const std::size_t size = outcome.size - outcome.added;
    if (!grows_) {
      throw MapFull(concat("the new keys among ", count, " do not fit into a map that holds ", size,
                           " of ", capacity()));
    }
    // A long batch may be mostly repeats, so its length is trusted only so far.
    const std::size_t doubled = std::max(2 * capacity(), kLeastGrownSlots);
    return storage_.successor(std::clamp(slots_to_hold(size + count), doubled, 2 * doubled),
                              stream);
  }

  enum class Ending { keep_first, keep_last, take_back };

  template <class Race>
  void conclude(const Race& race, const Storage::InsertOutcome& outcome, Ending ending,
                Stream stream) {
    using map_detail::Round;
    const bool assigns = ending == Ending::keep_last;
    if (ending == Ending::take_back) {
      Runner::for_each(race.count, map_detail::TakeBackStep<Race>{race}, stream);
    } else if (outcome.contested > 0 && (assigns || outcome.added > 0)) {
      for (const Round round : {Round::open, Round::vote, Round::close}) {
        Runner::for_each(race.count, map_detail::ElectionStep<Race>{race, assigns, round}, stream);
      }
    }
    if (outcome.contested > 0) {
      storage_.clear_contested(race.scratch, stream);
      storage_.wait(stream);
    }
  }

  void move_into(Storage larger, Stream stream) {
    larger.inherit_counts(storage_, stream);
    for_each_pair(map_detail::MovePair<Prober>{{larger.layout(), hash_, equal_}}, stream);
    storage_.wait(stream);
    storage_ = std::move(larger);
    erasures_ = 0;
  }

  /// Forgets the paths of erased keys, in place.
  void reclaim(Stream stream) {
    storage_.clear_overflow_bits(stream);
    for_each_pair(map_detail::MarkPath<Prober>{prober()}, stream);
    Runner::for_each(storage_.slot_count(), map_detail::ReclaimStep<Prober>{prober()}, stream);
    erasures_ = 0;
  }

  template <class Visitor>
  void for_each_pair(Visitor visit, Stream stream) const {
    Runner::for_each(storage_.slot_count(), map_detail::PairStep<Prober, Visitor>{prober(), visit},
                     stream);
  }

  static constexpr std::size_t kLeastGrownSlots = 64;

  Storage storage_;
  bool grows_;
  Hash hash_;
  Equal equal_;
  /// Keys given to `erase` since the last reclaiming.
  std::size_t erasures_ = 0;
};

/// Holds up to `capacity()` keys, which is at least `slots`. A batch that would exceed that throws
/// MapFull.
template <class Key, class Value, class Hash = KeyBits, class Equal = SameKey,
          class Runner = GpuRunner>
class FixedMap : public HashMap<Key, Value, Hash, Equal, Runner> {
 public:
  explicit FixedMap(std::size_t slots, MapOptions options = {}, Stream stream = nullptr,
                    Hash hash = {}, Equal equal = {})
      : FixedMap::HashMap(slots, false, std::move(options), stream, hash, equal) {}
};

/// Moves all pairs into one larger array when a bulk insert would fill more than 3/4 of the slots.
/// If the allocator throws, the map stays as it was.
template <class Key, class Value, class Hash = KeyBits, class Equal = SameKey,
          class Runner = GpuRunner>
class GrowingMap : public HashMap<Key, Value, Hash, Equal, Runner> {
 public:
  explicit GrowingMap(std::size_t slots = 0, MapOptions options = {}, Stream stream = nullptr,
                      Hash hash = {}, Equal equal = {})
      : GrowingMap::HashMap(slots, true, std::move(options), stream, hash, equal) {}

  /// Makes room for `keys` in all. A kernel cannot grow the map, so call this before it inserts.
  void reserve(std::size_t keys, Stream stream = nullptr) { this->make_room_for(keys, stream); }
};

}  // namespace hotrow
