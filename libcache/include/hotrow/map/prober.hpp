#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "hotrow/map/bucket.hpp"
#include "hotrow/map/layout.hpp"

namespace hotrow {

/// The default. A map mixes whatever its hash returns, so a hash only has to tell keys apart.
struct KeyBits {
  template <class Key>
  HOTROW_HOST_DEVICE std::uint64_t operator()(Key key) const {
    return static_cast<std::uint64_t>(key);
  }
};

struct SameKey {
  template <class Key>
  HOTROW_HOST_DEVICE bool operator()(Key a, Key b) const {
    return a == b;
  }
};

enum class Emplaced : std::uint32_t {
  inserted,
  present,
  full,
  /// Only with an equality of the caller's: -1, -2, -3 or their unsigned forms, if the key is as
  /// wide as the value or wider.
  reserved_key,
};

template <class Value>
struct Found {
  /// Null if the key is absent. It may be updated atomically, and holds until the key is erased or
  /// the map grows.
  Value* address = nullptr;
  /// As it was read together with the key.
  Value value{};

  HOTROW_HOST_DEVICE explicit operator bool() const { return address != nullptr; }
};

template <class Value>
struct EmplaceResult {
  Emplaced status;
  /// The new pair or the one that was present.
  Found<Value> entry;
};

namespace map_detail {

/// After so many full buckets in a row, an insert asks whether the whole map is full.
inline constexpr unsigned kLongProbe = 32;

/// The probing that refs and bulk operations share.
template <class KeyType, class ValueType, class Hash, class Equal>
struct Prober {
  using Key = KeyType;
  using Value = ValueType;
  static_assert(std::is_integral_v<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8));
  static_assert(std::is_trivially_copyable_v<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8));
  using Word = std::conditional_t<sizeof(Key) + sizeof(Value) == 8, std::uint32_t, std::uint64_t>;
  using Slot = map_detail::Slot<Word>;
  static constexpr unsigned kBucketSlots = kBucketBytes / sizeof(Slot);

  Layout layout;
  Hash hasher;
  Equal equal;

  template <class Group, class Loads>
  HOTROW_HOST_DEVICE Found<Value> find(const Group& group, Key key, Loads loads) const {
    return search(group, stored_form(key), start(key), loads);
  }

  /// The same without the address, for a map that is not changing. On the GPU whole warps call it:
  /// two neighbours each read half of both their buckets, which halves the requests to memory.
  HOTROW_HOST_DEVICE bool find_together(Key key, CachedLoads loads, Value& value) const {
#ifdef __CUDA_ARCH__
    constexpr unsigned kAllLanes = ~0U;

    const auto swap = [](auto own) { return __shfl_xor_sync(kAllLanes, own, 1); };
    const bool is_odd = threadIdx.x % 2 != 0;
    const Word own_key = stored_form(key);
    const Word other_key = swap(own_key);
    Probe probe = start(key);
    bool found = false;
    for (bool searches = layout.goes_on(probe); __any_sync(kAllLanes, searches);) {
      // A finished lane reads the first bucket, which stays in L1 and costs less than a branch.
      const std::uint32_t own_bucket = searches ? probe.bucket : 0;
      const std::uint32_t other_bucket = swap(own_bucket);
      HalfBucket<Word> halves[2];
      halves[0].load(bucket({is_odd ? other_bucket : own_bucket}), is_odd, loads);
      halves[1].load(bucket({is_odd ? own_bucket : other_bucket}), is_odd, loads);
      const Glimpse<Word> even = halves[0].glimpse(matcher(is_odd ? other_key : own_key));
      const Glimpse<Word> odd = halves[1].glimpse(matcher(is_odd ? own_key : other_key));
      const Glimpse<Word> own = is_odd ? odd : even;
      const Glimpse<Word> other{swap(is_odd ? even.states : odd.states),
                                swap(is_odd ? even.value : odd.value)};
      if (searches) {
        const std::uint32_t states = own.states | other.states;
        found = (states & Glimpse<Word>::kMatch) != 0;
        if (found)
          value = to_value((own.states & Glimpse<Word>::kMatch) != 0 ? own.value : other.value);
        searches = states == 0 && loads.test(layout.overflow, probe.overflow_bit());
        layout.advance(probe);
        searches = searches && layout.goes_on(probe);
      }
    }
    return found;
#else
    const Found<Value> found = find(OneThread{}, key, loads);
    if (found) value = found.value;
    return static_cast<bool>(found);
#endif
  }

  /// Adds a new key to `*counter` at once, since others may be probing until they see a full map.
  /// Without a counter the caller must count it soon, and `full` only means that the probe is long.
  /// `first_look` may be stale: a slot that looks taken is taken, and a claim tests the others.
  template <class Group, class Loads>
  HOTROW_HOST_DEVICE EmplaceResult<Value> emplace(const Group& group, Key key, Value value,
                                                  std::uint64_t* counter, Loads first_look) const {
    const Slot pair{stored_form(key), to_word(value)};
    if (Slot::is_marker(pair.key)) return {Emplaced::reserved_key, {}};
    // All threads with this key go for the first free slot of its sequence, so they meet there.
    const Probe home = start(key);
    bool has_raced = false;
    for (Probe probe = home; layout.goes_on(probe);) {
      const Scan<Word> scan = has_raced ? scan_for(group, pair.key, probe, CoherentLoads{})
                                        : scan_for(group, pair.key, probe, first_look);
      has_raced = has_raced || scan.free != 0 || scan.busy;
      if (scan.match != nullptr) return {Emplaced::present, entry_of(scan.match, scan.value)};
      if (scan.busy) continue;
      const bool is_long = scan.free == 0 && probe.length % kLongProbe == kLongProbe - 1;
      if (is_long && counter == nullptr) break;
      const bool hopeless = is_long && group.shfl(group.thread_rank() == 0 && is_full(), 0);
      if (hopeless || (scan.free != 0 && scan.empty == 0)) {
        const Found<Value> further = search(group, pair.key, probe, CoherentLoads{});
        if (further) return {Emplaced::present, further};
        if (hopeless) break;
      }
      if (scan.free == 0) {
        layout.advance(probe);
        continue;
      }
      // Keys start at different slots of a bucket, so that they seldom race for one.
      const unsigned from = probe.salt % kBucketSlots;
      const unsigned index =
          (from + lowest_bit((scan.free | scan.free << kBucketSlots) >> from)) % kBucketSlots;
      const Word marker = (scan.empty >> index & 1) != 0 ? Slot::kEmpty : Slot::kErased;
      if (group.shfl(group.thread_rank() == 0 && settle(home, probe, index, marker, pair, counter),
                     0)) {
        return {Emplaced::inserted, entry_of(bucket(probe) + index, pair.value)};
      }
    }
    return {Emplaced::full, {}};
  }

  /// For a key that is absent, in a map with room and without erased slots: no need to look first.
  HOTROW_HOST_DEVICE void place(Key key, Value value, unsigned first_slot) const {
    const Slot pair{stored_form(key), to_word(value)};
    for (Probe probe = start(key);; layout.advance(probe)) {
      for (unsigned i = 0; i < kBucketSlots; ++i) {
        if (claim(bucket(probe) + (first_slot + i) % kBucketSlots, Slot::kEmpty, pair)) return;
      }
      layout.overflow.set(probe.overflow_bit());
    }
  }

  HOTROW_HOST_DEVICE std::uint64_t hash(Key key) const { return mix64(hasher(key) ^ layout.seed); }

  HOTROW_HOST_DEVICE Probe start(Key key) const {
    return is_kept_apart(key) ? Probe{layout.bucket_count, 0} : layout.start(hash(key));
  }

  HOTROW_HOST_DEVICE Slot* slots() const { return static_cast<Slot*>(layout.buckets); }

  HOTROW_HOST_DEVICE static Slot* slot_of(Found<Value> found) {
    return reinterpret_cast<Slot*>(reinterpret_cast<Word*>(found.address) - 1);
  }

  /// The key that slot `index` stands for when it holds `stored`.
  HOTROW_HOST_DEVICE Key key_at(std::size_t index, Word stored) const {
    return static_cast<Key>(index / kBucketSlots == layout.bucket_count ? ~stored : stored);
  }

  template <class T>
  HOTROW_HOST_DEVICE static Word to_word(T value) {
    Word word = 0;
    memcpy(&word, &value, sizeof value);
    return word;
  }

  HOTROW_HOST_DEVICE static Value to_value(Word word) {
    Value value;
    memcpy(&value, &word, sizeof value);
    return value;
  }

 private:
  static constexpr bool kComparesBits = std::is_same_v<Equal, SameKey>;

  /// A marker could equal another key under the caller's equality, so it cannot be kept apart then.
  HOTROW_HOST_DEVICE static bool is_kept_apart(Key key) {
    return kComparesBits && Slot::is_marker(to_word(key));
  }

  HOTROW_HOST_DEVICE static Word stored_form(Key key) {
    return is_kept_apart(key) ? ~to_word(key) : to_word(key);
  }

  HOTROW_HOST_DEVICE static Found<Value> entry_of(Slot* slot, Word value) {
    return {reinterpret_cast<Value*>(&slot->value), to_value(value)};
  }

  HOTROW_HOST_DEVICE Slot* bucket(Probe probe) const {
    return slots() + std::size_t{probe.bucket} * kBucketSlots;
  }

  HOTROW_HOST_DEVICE auto matcher(Word key) const {
    return [this, key](Word stored) {
      return kComparesBits ? stored == key
                           : !Slot::is_marker(stored) &&
                                 equal(static_cast<Key>(stored), static_cast<Key>(key));
    };
  }

  template <class Group, class Loads>
  HOTROW_HOST_DEVICE Scan<Word> scan_for(const Group& group, Word key, Probe probe,
                                         Loads loads) const {
    return scan_bucket(group, bucket(probe), loads, matcher(key));
  }

  template <class Group, class Loads>
  HOTROW_HOST_DEVICE Found<Value> search(const Group& group, Word key, Probe probe,
                                         Loads loads) const {
    for (; layout.goes_on(probe); layout.advance(probe)) {
      const Scan<Word> scan = scan_for(group, key, probe, loads);
      if (scan.match != nullptr) return entry_of(scan.match, scan.value);
      if (scan.empty != 0 || !group.shfl(Loads::test(layout.overflow, probe.overflow_bit()), 0))
        break;
    }
    return {};
  }

  /// The path is marked only once a slot is in sight, or refused keys would set every bit.
  HOTROW_HOST_DEVICE bool settle(Probe home, Probe probe, unsigned index, Word marker, Slot pair,
                                 std::uint64_t* counter) const {
    layout.mark_path(home, probe.bucket);
    if (!claim(bucket(probe) + index, marker, pair)) return false;
    // Whoever counts this key in `is_full` and has not yet walked this far must be able to find it.
    if (probe.length >= kLongProbe) fence();
    if (counter != nullptr) fetch_add(counter, std::uint64_t{1});
    return true;
  }

  HOTROW_HOST_DEVICE bool is_full() const {
    if (layout.size() < layout.size_limit) return false;
    fence();
    return true;
  }
};

}  // namespace map_detail
}  // namespace hotrow
