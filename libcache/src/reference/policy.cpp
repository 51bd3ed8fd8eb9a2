#include "reference/policy.hpp"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "reference/gate.hpp"

namespace hotrow::reference {
namespace {

int score(const Way& way, int now) { return way.level - (now - way.tick + 512) % 512; }

Way way_of(std::uint16_t tag, int level, int tick) {
  return {tag, static_cast<std::int16_t>(level), static_cast<std::int16_t>(tick)};
}

void touch(Way& way, int now, bool lru) {
  if (way.tick != now) way = way_of(way.tag, lru ? 0 : boost(score(way, now)), now);
}

Way* find_tag(Group& group, std::uint16_t tag) {
  const auto way = std::ranges::find(group, tag, &Way::tag);
  return way == group.end() ? nullptr : &*way;
}

Way* weakest(Group& group, int now, std::bitset<kWays> is_protected = {}) {
  Way* found = nullptr;
  int least = 0;
  for (std::size_t way = 0; way < kWays; ++way) {
    if (is_protected[way]) continue;
    if (group[way].tag == 0) return &group[way];
    const int candidate = score(group[way], now);
    if (found != nullptr && candidate >= least) continue;
    found = &group[way];
    least = candidate;
  }
  return found;
}

void remember(Set& set, const Way& way, int now) {
  *weakest(set.remembered[way.tag % 2], now) = way;
}

void advance(double& clock, double progress, double half_life) {
  clock += std::min(16.0, progress * (16 / half_life));
  if (clock >= 512) clock -= 512;
}

Ways pack(const Group& group) {
  Ways ways;
  for (std::size_t way = 0; way < kWays; ++way) {
    ways.tags.of[way] = group[way].tag;
    ways.stamps.of[way] = make_stamp(group[way].level, group[way].tick);
  }
  return ways;
}

Group unpack(const Ways& ways) {
  Group group;
  for (std::size_t way = 0; way < kWays; ++way) {
    const Stamp stamp = ways.stamps.of[way];
    group[way] = way_of(ways.tags.of[way], level_of(stamp), tick_of(stamp));
  }
  return group;
}

}  // namespace

Policy::Policy(const Geometry& geometry, const Heuristic& heuristic)
    : geometry_(geometry), heuristic_(heuristic), sets_(geometry.sets), ids_(geometry.capacity()) {
  while (divide_rounding_up(geometry.sets, stride_) > 512) stride_ *= 2;
  trials_.resize(divide_rounding_up(geometry.sets, stride_));
}

Place Policy::place_of(RowId id) const {
  const std::uint64_t sets = geometry_.sets;
  const std::uint64_t q = id / sets;
  const std::uint64_t h = random_bits(geometry_.seed, q);
  const std::uint64_t tag = q < 65535 ? q + 1 : 1 + (h % (1ULL << 32)) * 65535 / (1ULL << 32);
  const auto set = static_cast<std::uint32_t>(id % sets + multiply_high(h, sets)) % geometry_.sets;
  return {set, static_cast<std::uint16_t>(tag)};
}

std::optional<std::size_t> Policy::slot_of(RowId id) const {
  const Place place = place_of(id);
  for (std::size_t way = 0; way < kWays; ++way) {
    const std::size_t slot = std::size_t{place.set} * kWays + way;
    if (sets_[place.set].resident[way].tag == place.tag && ids_[slot] == id) return slot;
  }
  return std::nullopt;
}

Set::Visit& Policy::visit(Set& set) const {
  if (set.visit.operation != operation_) set.visit = {operation_};
  return set.visit;
}

std::optional<Policy::Taken> Policy::offer(Set& set, std::uint16_t tag, const Offer& terms) const {
  if (++visit(set).offers > kMaxOffersPerSet) return std::nullopt;
  const int now = terms.now;
  int level = 0;
  if (Way* memory = find_tag(set.remembered[tag % 2], tag)) {
    level = terms.in_lookup ? boost(score(*memory, now)) : std::max(score(*memory, now), 0);
    *memory = {};
  }
  const Way offered = way_of(tag, terms.lru ? 0 : level, now);
  Group judged = set.resident;
  for (Way& way : judged) {
    if (terms.behind) way.level = 0;
  }
  const Way* victim = weakest(judged, now, set.visit.is_protected);
  const bool admitted = terms.manner != Manner::declined && victim != nullptr &&
                        (victim->tag == 0 || terms.manner == Manner::forced ||
                         level + terms.lenience > score(*victim, now) + terms.margin);
  if (!admitted) {
    remember(set, offered, now);
    return std::nullopt;
  }
  const Taken taken{static_cast<std::size_t>(victim - judged.data()), victim->tag != 0};
  if (taken.evicted) remember(set, set.resident[taken.way], now);
  set.resident[taken.way] = offered;
  set.visit.is_protected.set(taken.way);
  return taken;
}

std::optional<Admission> Policy::offer_to_cache(RowId id, Manner manner, bool in_lookup) {
  const Place place = place_of(id);
  Offer terms{manner, static_cast<int>(state_.clock), static_cast<int>(heuristic_.margin),
              in_lookup};
  if (heuristic_.kind == HeuristicKind::adaptive && heuristic_.half_life == 0) {
    terms.lenience = trial_lenience(state_.leader);
    terms.behind = state_.lag > 256;
  }
  const auto taken = offer(sets_[place.set], place.tag, terms);
  if (!taken) return std::nullopt;
  Admission admission{std::size_t{place.set} * kWays + taken->way};
  if (taken->evicted) {
    admission.evicted = ids_[admission.slot];
  } else {
    ++size_;
  }
  ids_[admission.slot] = id;
  return admission;
}

std::vector<std::optional<Admission>> Policy::learn(const Batch& batch, bool backed) {
  std::vector<std::optional<Admission>> outcomes(batch.distinct_misses.size());
  if (heuristic_.kind == HeuristicKind::never) return outcomes;
  ++operation_;
  const bool adaptive = heuristic_.kind == HeuristicKind::adaptive;
  const bool automatic = adaptive && heuristic_.half_life == 0;
  const bool resting = automatic && state_.rest > 0;
  for (const std::size_t slot : batch.hit_slots) {
    if (!resting)
      touch(sets_[slot / kWays].resident[slot % kWays], static_cast<int>(state_.clock), false);
  }

  Manner manner = Manner::judged;
  if (!adaptive) {
    const std::size_t hits = batch.hit_slots.size();
    run_gate(state_.gate, heuristic_, geometry_.seed, hits, batch.ids.size() - hits);
    manner = state_.gate.open != 0 ? Manner::forced : Manner::declined;
  }
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const bool over_limit = heuristic_.max_admissions != 0 && i >= heuristic_.max_admissions;
    outcomes[i] = offer_to_cache(batch.distinct_misses[i],
                                 !backed || over_limit ? Manner::declined : manner, true);
  }

  const double half_life_before = half_life();
  const double progress = static_cast<double>(batch.ids.size()) / static_cast<double>(ids_.size());
  if (automatic && !resting) run_trials(batch, progress);
  if (!resting) advance(state_.clock, progress, half_life_before);
  if (automatic) plan_rest(batch);
  return outcomes;
}

void Policy::plan_rest(const Batch& batch) {
  const std::int64_t hits = std::ssize(batch.hit_slots);
  const std::int64_t misses = std::ssize(batch.ids) - hits;
  const std::int64_t capacity = std::ssize(ids_);
  const std::int64_t calm = std::clamp<std::int64_t>(
      static_cast<std::int64_t>(state_.calm) + hits - 1024 * misses, 0, 9 * capacity);
  state_.calm = calm;
  const std::uint64_t draw =
      random_bits(geometry_.seed, std::bit_cast<std::uint64_t>(state_.clock));
  state_.rest = calm < 8 * capacity ? 0
                : state_.rest > 0   ? state_.rest - 1
                                    : multiply_high(draw, heuristic_.max_rest + 1);
}

std::int64_t Policy::run_trial(std::uint32_t trial, std::span<const Place> places) {
  const bool lru = trial == kLruTrial;
  const int now = static_cast<int>(state_.trial_clocks[trial]);
  std::vector<Place> misses;
  for (const Place& place : places) {
    if (Way* way = find_tag(trials_[place.set / stride_][trial].resident, place.tag)) {
      touch(*way, now, lru);
    } else {
      misses.push_back(place);
    }
  }
  for (const Place& place : misses) {
    offer(trials_[place.set / stride_][trial], place.tag,
          {.manner = lru ? Manner::forced : Manner::judged,
           .now = now,
           .lru = lru,
           .lenience = trial_lenience(trial)});
  }
  return std::ssize(misses);
}

void Policy::run_trials(const Batch& batch, double progress) {
  const auto is_sampled = [&](RowId id) { return place_of(id).set % stride_ == 0; };
  std::unordered_set<RowId> seen;
  std::vector<Place> places;
  for (const RowId id : batch.ids) {
    if (is_sampled(id) && seen.insert(id).second) places.push_back(place_of(id));
  }

  for (std::uint32_t trial = 0; trial < kLruTrial; ++trial) {
    double& cost = state_.trial_costs[trial];
    cost = (cost + static_cast<double>(run_trial(trial, places))) * (1 / (1 + progress / 12));
  }
  state_.leader = std::ranges::min_element(state_.trial_costs) - state_.trial_costs;

  const std::int64_t own_misses = std::ranges::count_if(batch.distinct_misses, is_sampled);
  state_.lag = std::clamp<std::int64_t>(
      static_cast<std::int64_t>(state_.lag) + 32 * own_misses - 33 * run_trial(kLruTrial, places),
      0, 512);
  if (state_.lag > 256) state_.leader = 0;
  for (std::uint32_t trial = 0; trial < kTrials; ++trial) {
    advance(state_.trial_clocks[trial], progress, trial_half_life(trial));
  }
}

Manner Policy::begin_insert(bool follow_heuristic) {
  ++operation_;
  if (!follow_heuristic) return Manner::forced;
  if (heuristic_.kind == HeuristicKind::adaptive) return Manner::judged;
  const bool open = heuristic_.kind != HeuristicKind::never && state_.gate.open != 0;
  return open ? Manner::forced : Manner::declined;
}

void Policy::protect(std::size_t slot) {
  visit(sets_[slot / kWays]).is_protected.set(slot % kWays);
}

std::optional<Admission> Policy::offer_inserted(RowId id, Manner manner) {
  return offer_to_cache(id, manner, false);
}

void Policy::erase(std::size_t slot) {
  sets_[slot / kWays].resident[slot % kWays] = {};
  ids_[slot] = 0;
  --size_;
}

void Policy::set_heuristic(const Heuristic& heuristic) {
  heuristic_ = heuristic;
  state_.gate = {};
  state_.rest = 0;
}

CacheImage Policy::image(ImageScope scope) const {
  CacheImage image = empty_image(geometry_, heuristic_, ImageScope::nothing);
  image.policy = state_;
  if (scope == ImageScope::nothing) return image;
  image.ids = ids_;
  for (const Set& set : sets_) image.resident.push_back(pack(set.resident));
  if (scope == ImageScope::resident) return image;
  for (const Set& set : sets_) {
    for (const Group& group : set.remembered) image.remembered.push_back(pack(group));
  }
  for (const auto& copies : trials_) {
    for (const Set& set : copies) {
      image.trials.push_back(pack(set.resident));
      for (const Group& group : set.remembered) image.trials.push_back(pack(group));
    }
  }
  return image;
}

void Policy::load_image(const CacheImage& image) {
  heuristic_ = image.heuristic;
  state_ = image.policy;
  auto resident = image.resident.begin();
  auto remembered = image.remembered.begin();
  for (Set& set : sets_) {
    set.resident = unpack(*resident++);
    for (Group& group : set.remembered) group = unpack(*remembered++);
  }
  auto next = image.trials.begin();
  for (auto& copies : trials_) {
    for (Set& set : copies) {
      set.resident = unpack(*next++);
      for (Group& group : set.remembered) group = unpack(*next++);
    }
  }
  size_ = 0;
  for (std::size_t slot = 0; slot < ids_.size(); ++slot) {
    const bool held = sets_[slot / kWays].resident[slot % kWays].tag != 0;
    ids_[slot] = held ? image.ids[slot] : 0;
    size_ += held ? 1 : 0;
  }
}

}  // namespace hotrow::reference
