#pragma once

#include <cstdint>

#include "steps/way_search.hpp"

namespace hotrow::steps {

/// Counts a use of a way whose stamp was `old`. All threads that touch a way in one batch store the
/// same value, so none needs an atomic, and a hot row is written once a tick.
HOTROW_HOST_DEVICE inline void touch_known(Stamp& stamp, Stamp old, int now,
                                           bool keeps_counts = true) {
  const Stamp fresh = make_stamp(keeps_counts ? boost(score_of(old, now)) : 0, now);
#ifdef __CUDA_ARCH__
  if (tick_of(old) != now) stamp = fresh;
#else
  // A branch here would be mispredicted half the time.
  stamp = static_cast<Stamp>(old + (fresh - old) * static_cast<int>(tick_of(old) != now));
#endif
}

HOTROW_HOST_DEVICE inline void touch(Stamp& stamp, int now, bool keeps_counts = true) {
  touch_known(stamp, stamp, now, keeps_counts);
}

enum class Manner : std::uint8_t { judged, forced, declined };

struct OfferRule {
  int now = 0;
  Manner manner = Manner::judged;
  int margin = 0;
  /// A lookup's offer is one more use of the key; an insert's is not.
  bool is_use = true;
  /// Without counts the scores order ways by recency alone.
  bool keeps_counts = true;
  /// What counts of the resident ways' stamps.
  Stamp stamp_bits = kLevelAndTick;
};

struct OfferOutcome {
  /// kNoWay if the key was refused.
  std::uint32_t way = kNoWay;
  /// 0 if the way was empty.
  std::uint16_t evicted_tag = 0;
};

HOTROW_HOST_DEVICE inline int recall_level(Ways& group, std::uint16_t tag, const OfferRule& rule) {
  const std::uint32_t way = find_way(group, tag);
  if (way == kNoWay) return 0;
  const int score = score_of(group.stamps.of[way], rule.now);
  set_way(group, way, 0, 0);
  if (!rule.keeps_counts) return 0;
  return rule.is_use ? boost(score) : (score > 0 ? score : 0);
}

/// Offers an absent key to a set. Whichever of it and the victim is not resident afterwards is
/// remembered.
HOTROW_HOST_DEVICE inline OfferOutcome offer(WaysRef resident, Ways* remembered, std::uint16_t tag,
                                             const OfferRule& rule, std::uint16_t& protected_ways) {
  const int level = recall_level(remembered[tag % kRememberedGroups], tag, rule);
  std::uint16_t loser_tag = tag;
  Stamp loser_stamp = make_stamp(level, rule.now);
  OfferOutcome outcome;
  const std::uint32_t victim =
      rule.manner == Manner::declined
          ? kNoWay
          : weakest_way(resident, rule.now, protected_ways, rule.stamp_bits);
  if (victim != kNoWay) {
    const std::uint16_t victim_tag = resident.tags.of[victim];
    const Stamp victim_stamp = resident.stamps.of[victim];
    if (victim_tag == 0 || rule.manner == Manner::forced ||
        level > score_of(victim_stamp & rule.stamp_bits, rule.now) + rule.margin) {
      set_way(resident, victim, tag, loser_stamp);
      protected_ways |= 1U << victim;
      outcome = {victim, victim_tag};
      loser_tag = victim_tag;
      loser_stamp = victim_stamp;
    }
  }
  if (loser_tag != 0) {
    Ways& group = remembered[loser_tag % kRememberedGroups];
    set_way(group, weakest_way(group, rule.now), loser_tag, loser_stamp);
  }
  return outcome;
}

}  // namespace hotrow::steps
