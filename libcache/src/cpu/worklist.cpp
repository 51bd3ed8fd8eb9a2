#include "cpu/worklist.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/places.hpp"
#include "cpu/scratch.hpp"

namespace hotrow::cpu {

using steps::Entry;
using steps::kNone;
using steps::Tally;

namespace {

std::size_t index_size(std::size_t keys) { return std::bit_ceil(2 * keys); }

/// Appends the first key of each new id to the `count` in `kept`, which may be `keys` themselves,
/// and returns the new count. Only a collision branches; a repeat does not.
template <class Key>
std::uint32_t append_distinct(std::span<const Key> keys, std::span<std::uint32_t> index, Key* kept,
                              std::uint32_t count) {
  const std::size_t mask = index.size() - 1;
  // An empty cell names the key in hand. Arithmetic, or the compiler would branch.
  const auto named_by = [&count](std::uint32_t held) { return held + (held >> 31) * (count + 1); };
  std::array<std::uint32_t, kAhead> homes;
  const auto look_ahead = [&](std::size_t i) {
    homes[i % kAhead] = static_cast<std::uint32_t>(mix64(keys[i].id) & mask);
    __builtin_prefetch(&index[homes[i % kAhead]]);
  };
  for (std::size_t i = 0; i < std::min(kAhead, keys.size()); ++i) look_ahead(i);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    std::size_t cell = homes[i % kAhead];
    if (i + kAhead < keys.size()) {
      look_ahead(i + kAhead);
      __builtin_prefetch(kept + named_by(index[homes[(i + kAhead / 2) % kAhead]]));
    }
    const RowId id = keys[i].id;
    kept[count] = keys[i];
    while (kept[named_by(index[cell])].id != id) cell = (cell + 1) & mask;
    const std::uint32_t held = index[cell];
    index[cell] = named_by(held);
    count += held >> 31;
  }
  return count;
}

std::uint32_t last_admissible_order(std::span<const Entry> entries, std::uint32_t max_admissions) {
  if (max_admissions == 0) return kNone;
  for (const Entry& entry : entries) {
    if (entry.slot == kNone && --max_admissions == 0) return entry.order;
  }
  return kNone;
}

}  // namespace

void Worklist::begin(std::size_t keys) {
  entry_count_ = 0;
  admissions_.clear();
  if (admissions_.capacity() < keys) admissions_.reserve(keys + keys / 2);
  make_room(distinct_keys_, keys);
  make_room(entries_, keys);
  make_room(index_, index_size(keys));
  make_room(listed_sets_, keys);
}

std::span<std::uint32_t> Worklist::empty_index(std::size_t keys) {
  const std::span index(index_.data(), index_size(keys));
  std::ranges::fill(index, kNone);
  return index;
}

void Worklist::keep_distinct(std::size_t count, Tally& tally) {
  entry_count_ = append_distinct<Entry>({room(), count}, empty_index(count), room(), 0);
  tally.absent = static_cast<std::uint32_t>(std::ranges::count(entries(), kNone, &Entry::slot));
  tally.present = entry_count_ - tally.absent;
}

std::uint32_t Worklist::probe(std::span<const PartKey> keys, const steps::DirectoryRef directory) {
  entry_count_ = static_cast<std::uint32_t>(keys.size());
  Entry* const entries = entries_.data();
  std::uint32_t absent = 0;
  for_each_place(
      directory, keys.size(), [keys](std::size_t i) { return keys[i].id; },
      [&](std::uint32_t i, RowId id, Place place) {
        const std::uint32_t slot = directory.probe(id, place);
        const std::uint32_t missed = slot >> 31;
        // Resident keys fill the array from its end. The keys come in order, so `i` ranks them.
        const std::size_t at = absent + ((keys.size() - 1 - i) & (missed - 1));
        entries[at] = {id, i, kNone, slot, keys[i].position, place};
        absent += missed;
      });
  return absent;
}

std::span<const std::uint32_t> Worklist::link(std::uint32_t offered, std::uint32_t* heads) {
  const std::span entries(entries_.data(), entry_count_);
  std::uint32_t* const sets = listed_sets_.data();
  std::size_t listed = 0;
  for (std::uint32_t at = 0; at < entries.size(); ++at) {
    __builtin_prefetch(heads + entries[std::min(at + kAhead, entries.size() - 1)].place.set);
    const std::uint32_t set = entries[at].place.set;
    const std::uint32_t head = heads[set];
    if (at >= offered && head == 0) continue;
    entries[at].next = head - 1;
    sets[listed] = set;
    listed += head == 0 ? 1 : 0;
    heads[set] = at + 1;
  }
  return {sets, listed};
}

[[gnu::flatten]] void Worklist::settle(std::span<const std::uint32_t> sets,
                                       const steps::DirectoryRef directory,
                                       const steps::Learner& learner, const steps::OfferRule& rule,
                                       std::uint32_t last_order, Tally& tally) {
  const bool runs_trials = rule.is_use && learner.runs_trials();
  Entry* const entries = entries_.data();
  const auto set_ahead = [&](std::size_t i) { return sets[std::min(i, sets.size() - 1)]; };
  const auto note = [&](const steps::Admission& admission) {
    const bool names_evicted = !rule.is_use && admission.evicts();
    admissions_.push_back({admission, names_evicted ? admission.evicted_id(directory) : 0});
    tally.evicted += admission.evicts() ? 1 : 0;
  };
  for (std::size_t i = 0; i < sets.size(); ++i) {
    const std::size_t later = set_ahead(i + kAhead / 2);
    __builtin_prefetch(directory.heads + later);
    __builtin_prefetch(&directory.resident(later).tags);
    for (std::uint32_t group = 0; group < kRememberedGroups; ++group) {
      __builtin_prefetch(directory.remembered + later * kRememberedGroups + group);
    }
    __builtin_prefetch(entries + directory.heads[set_ahead(i + kAhead / 4)] - 1);

    const std::uint32_t set = sets[i];
    const steps::SetList list = steps::list_of(directory.heads, set);
    const std::uint32_t absent =
        steps::settle_set(directory, entries, list, rule, last_order, note);
    if (runs_trials && directory.geometry.is_sampled(set)) {
      tally.sampled_misses += absent;
      for (std::uint32_t trial = 0; trial < kTrials; ++trial) {
        tally.trial_misses[trial] +=
            steps::run_trial(directory, entries, list, trial, learner.trial_now(trial));
      }
    }
    directory.heads[set] = 0;
  }
  tally.admitted = static_cast<std::uint32_t>(admissions_.size());
}

void Worklist::settle_lookup(const steps::DirectoryRef& directory, const steps::Learner& learner,
                             bool backed, Tally& tally) {
  settle(link(entry_count_, directory.heads), directory, learner, learner.lookup_rule(backed),
         last_admissible_order(entries(), learner.heuristic.max_admissions), tally);
}

Tally Worklist::insert(const Part& part, const steps::DirectoryRef& directory,
                       const steps::Learner& learner, bool follow_heuristic) {
  const std::span<std::uint32_t> index = empty_index(part.size());
  std::uint32_t distinct = 0;
  for (const std::span<const PartKey> run : part.runs) {
    distinct = append_distinct(run, index, distinct_keys_.data(), distinct);
  }
  Tally tally{.absent = probe({distinct_keys_.data(), distinct}, directory)};
  tally.present = distinct - tally.absent;
  // Resident keys matter only where there is an offer to protect them from.
  settle(link(tally.absent, directory.heads), directory, learner,
         learner.insert_rule(follow_heuristic), kNone, tally);
  return tally;
}

}  // namespace hotrow::cpu
