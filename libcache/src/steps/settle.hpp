#pragma once

#include <cstdint>

#include "steps/directory.hpp"

// A batch's distinct keys are linked into one list for each set, in any order. One thread then
// settles a whole set, taking the keys by their place in the batch, so no race decides a result.
namespace hotrow::steps {

/// A distinct key of the running operation.
struct alignas(32) Entry {
  RowId id;
  /// Its first position in a lookup; in a write, that of its last appearance, counted from the end.
  std::uint32_t order;
  /// The next entry of its set, or kNone.
  std::uint32_t next;
  /// Where it is resident or has been admitted, or kNone.
  std::uint32_t slot;
  /// A position at which it appears; a lookup fetches the row to there.
  std::uint32_t position;
  Place place;
};

/// The entries of one set.
struct SetList {
  std::uint32_t set;
  std::uint32_t first;
};

/// `heads` are the directory's, or like them.
HOTROW_HOST_DEVICE inline SetList list_of(const std::uint32_t* heads, std::uint32_t set) {
  return {set, heads[set] - 1};
}

/// Keeps the `kMaxOffersPerSet` entries of lowest order, sorted.
class Candidates {
 public:
  HOTROW_HOST_DEVICE void add(std::uint32_t order, std::uint32_t entry) {
    const std::uint64_t item = (std::uint64_t{order} << 32) | entry;
    std::uint32_t index = count();
    ++added_;
    if (index == kMaxOffersPerSet) {
      if (item > items_[--index]) return;
    }
    for (; index > 0 && items_[index - 1] > item; --index) items_[index] = items_[index - 1];
    items_[index] = item;
  }

  HOTROW_HOST_DEVICE std::uint32_t added() const { return added_; }
  HOTROW_HOST_DEVICE std::uint32_t count() const {
    return added_ < kMaxOffersPerSet ? added_ : kMaxOffersPerSet;
  }
  HOTROW_HOST_DEVICE std::uint32_t entry(std::uint32_t index) const {
    return static_cast<std::uint32_t>(items_[index]);
  }

 private:
  std::uint64_t items_[kMaxOffersPerSet];
  std::uint32_t added_ = 0;
};

/// A key has taken `slot`.
struct Admission {
  std::uint32_t entry = 0;
  std::uint32_t slot = 0;
  std::uint16_t evicted_tag = 0;

  HOTROW_HOST_DEVICE bool evicts() const { return evicted_tag != 0; }
  /// Only during `on_admission`. It is read on demand because a GPU's store of the new id would
  /// wait for that read, and hold up its whole multiprocessor.
  HOTROW_HOST_DEVICE RowId evicted_id(const DirectoryRef& directory) const {
    return directory.id_in(slot, evicted_tag);
  }
};

/// Completes an admission whose tag is in place.
template <class OnAdmission>
HOTROW_HOST_DEVICE void occupy(const DirectoryRef& directory, Entry* entries, Admission admission,
                               OnAdmission on_admission) {
  on_admission(admission);
  if (directory.ids != nullptr) directory.ids[admission.slot] = entries[admission.entry].id;
  entries[admission.entry].slot = admission.slot;
}

/// Offers the absent entries of a set, declining those whose order is above `last_order`, and
/// returns how many are absent.
template <class OnAdmission>
HOTROW_HOST_DEVICE std::uint32_t settle_set(const DirectoryRef& directory, Entry* entries,
                                            SetList list, OfferRule rule, std::uint32_t last_order,
                                            OnAdmission on_admission) {
  Candidates absent;
  std::uint16_t protected_ways = 0;
  for (std::uint32_t at = list.first; at != kNone; at = entries[at].next) {
    if (entries[at].slot == kNone) {
      absent.add(entries[at].order, at);
    } else if (!rule.is_use) {
      protected_ways |= 1U << (entries[at].slot % kWays);
    }
  }
  Ways* remembered = directory.remembered + std::size_t{list.set} * kRememberedGroups;
  for (std::uint32_t index = 0; index < absent.count(); ++index) {
    const std::uint32_t at = absent.entry(index);
    if (entries[at].order > last_order) rule.manner = Manner::declined;
    const OfferOutcome outcome = offer(directory.resident(list.set), remembered,
                                       entries[at].place.tag, rule, protected_ways);
    if (outcome.way == kNoWay) continue;
    occupy(directory, entries, {at, list.set * kWays + outcome.way, outcome.evicted_tag},
           on_admission);
  }
  return absent.added();
}

/// Runs the entries of a sampled set through one trial copy of it, and returns its misses.
HOTROW_HOST_DEVICE inline std::uint32_t run_trial(const DirectoryRef& directory,
                                                  const Entry* entries, SetList list,
                                                  std::uint32_t trial, int now) {
  const bool lru = trial == kLruTrial;
  const OfferRule rule{now, lru ? Manner::forced : Manner::judged, -trial_lenience(trial), true,
                       !lru};
  Ways* ways = directory.trial_ways(list.set >> directory.geometry.trial_shift, trial);
  Candidates absent;
  for (std::uint32_t at = list.first; at != kNone; at = entries[at].next) {
    const std::uint32_t way = find_way(*ways, entries[at].place.tag);
    if (way == kNoWay) {
      absent.add(entries[at].order, at);
    } else {
      touch(ways->stamps.of[way], now, rule.keeps_counts);
    }
  }
  std::uint16_t protected_ways = 0;
  for (std::uint32_t index = 0; index < absent.count(); ++index) {
    offer(*ways, ways + 1, entries[absent.entry(index)].place.tag, rule, protected_ways);
  }
  return absent.added();
}

}  // namespace hotrow::steps
