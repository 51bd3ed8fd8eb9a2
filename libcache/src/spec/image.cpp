#include "hotrow/spec/image.hpp"

#include <algorithm>
#include <cmath>

#include "hotrow/spec/config.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

bool is_sound(const Ways& ways) {
  for (std::uint32_t way = 0; way < kWays; ++way) {
    const Stamp stamp = ways.stamps.of[way];
    if (level_of(stamp) > kMaxLevel || (ways.tags.of[way] == 0 && stamp != 0)) return false;
  }
  return true;
}

bool is_sound(const PolicyState& policy, std::size_t capacity) {
  const auto is_clock = [](double clock) { return clock >= 0 && clock < kClockTicks; };
  const auto is_finite = [](double number) { return std::isfinite(number); };
  return is_clock(policy.clock) && std::ranges::all_of(policy.trial_clocks, is_clock) &&
         std::ranges::all_of(policy.trial_costs, is_finite) &&
         std::ranges::all_of(policy.gate.samples, is_finite) && policy.leader < kLruTrial &&
         policy.calm <= kMostCalm * capacity;
}

void validate_set(const CacheImage& image, std::uint32_t set, std::size_t id_count) {
  const RowId* ids = &image.ids[std::size_t{set} * kWays];
  const WayValues& tags = image.resident[set].tags;
  for (std::uint32_t way = 0; way < kWays; ++way) {
    if (tags.of[way] == 0) continue;
    require(id_count == 0 || ids[way] < id_count, "the image holds row ", ids[way],
            ", but the tables have ", id_count, " rows");
    const Place place = image.geometry.place_of(ids[way]);
    require(place.set == set && place.tag == tags.of[way], "the image holds row ", ids[way],
            " in the wrong place");
    for (std::uint32_t other = 0; other < way; ++other) {
      require(tags.of[other] == 0 || ids[other] != ids[way], "the image holds row ", ids[way],
              " twice");
    }
  }
}

}  // namespace

CacheImage empty_image(const Geometry& geometry, const Heuristic& heuristic, ImageScope scope) {
  CacheImage image{.geometry = geometry, .heuristic = heuristic};
  image.geometry.exact_tags = false;
  if (scope == ImageScope::nothing) return image;
  image.resident.resize(geometry.sets);
  image.ids.resize(geometry.capacity());
  if (scope == ImageScope::resident) return image;
  image.remembered.resize(std::size_t{geometry.sets} * kRememberedGroups);
  image.trials.resize(std::size_t{geometry.sampled_sets()} * kTrials * kWaysPerTrial);
  return image;
}

void validate(const CacheImage& image, const Geometry& geometry, std::size_t id_count) {
  require(image.geometry == make_geometry(geometry.capacity(), geometry.seed, 0),
          "the image has capacity ", image.geometry.capacity(), " and seed ", image.geometry.seed,
          ", but the cache has ", geometry.capacity(), " and ", geometry.seed);
  require(image.resident.size() == geometry.sets && image.ids.size() == geometry.capacity() &&
              image.remembered.size() == std::size_t{geometry.sets} * kRememberedGroups &&
              image.trials.size() == std::size_t{geometry.sampled_sets()} * kTrials * kWaysPerTrial,
          "the image is not whole");
  validate(image.heuristic);
  const auto all_sound = [](const std::vector<Ways>& all) {
    return std::ranges::all_of(all, [](const Ways& ways) { return is_sound(ways); });
  };
  require(is_sound(image.policy, geometry.capacity()) && all_sound(image.resident) &&
              all_sound(image.remembered) && all_sound(image.trials),
          "the image holds an impossible score or clock");
  for (std::uint32_t set = 0; set < geometry.sets; ++set) validate_set(image, set, id_count);
}

std::vector<ScoredRow> resident_rows(const CacheImage& image) {
  std::vector<ScoredRow> rows;
  const int now = static_cast<int>(image.policy.clock);
  for (std::size_t slot = 0; slot < image.ids.size(); ++slot) {
    const Ways& ways = image.resident[slot / kWays];
    if (ways.tags.of[slot % kWays] == 0) continue;
    rows.push_back({image.ids[slot], score_of(ways.stamps.of[slot % kWays], now)});
  }
  return rows;
}

CacheImage image_holding(std::span<const ScoredRow> rows, const Geometry& geometry,
                         const Heuristic& heuristic) {
  // Half a turn of the clock is left for the oldest rows to age in before their age wraps.
  constexpr int kLowestScore = -kClockTicks / 2;
  std::vector<ScoredRow> best_first(rows.begin(), rows.end());
  std::ranges::stable_sort(best_first, std::greater{}, &ScoredRow::score);
  CacheImage image = empty_image(geometry, heuristic);
  for (const ScoredRow& row : best_first) {
    const Place place = geometry.place_of(row.id);
    Ways& ways = image.resident[place.set];
    RowId* ids = &image.ids[std::size_t{place.set} * kWays];
    const std::size_t way = std::ranges::find(ways.tags.of, 0) - ways.tags.of;
    if (way == kWays || std::find(ids, ids + way, row.id) != ids + way) continue;
    const int score = std::clamp(row.score, kLowestScore, kMaxLevel);
    ids[way] = row.id;
    ways.tags.of[way] = place.tag;
    ways.stamps.of[way] = score >= 0 ? make_stamp(score, 0) : make_stamp(0, kClockTicks + score);
  }
  return image;
}

}  // namespace hotrow
