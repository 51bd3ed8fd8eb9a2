#include "hostsim/sweep/curves.hpp"

#include <algorithm>
#include <cmath>

#include "hostsim/sweep/oversized.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/geometry.hpp"

namespace hotrow::sweep {
namespace {

template <class T>
std::size_t index_or_add(std::vector<T>& values, const T& value) {
  const std::size_t index = std::ranges::find(values, value) - values.begin();
  if (index == values.size()) values.push_back(value);
  return index;
}

/// A capacity that falls short of the target, and the least above it that is known to reach it.
struct Bracket {
  std::size_t too_small = 0;
  Point enough;

  void narrow(std::span<const Point> points, double hit_rate) {
    for (const Point& point : points) {
      const bool smaller =
          point.run.policy == enough.run.policy && point.run.capacity < enough.run.capacity;
      if (smaller && point.hit_rate >= hit_rate) enough = point;
    }
    for (const Point& point : points) {
      if (point.run.policy == enough.run.policy && point.run.capacity < enough.run.capacity) {
        too_small = std::max(too_small, point.run.capacity);
      }
    }
  }

  /// Adds up to four capacities in between, each a multiple of `step`.
  void add_probes(std::size_t step, std::vector<Run>& runs) const {
    const std::size_t gap = enough.run.capacity - too_small;
    if (gap * 100 <= enough.run.capacity) return;
    for (std::size_t fifth = 1; fifth < 5; ++fifth) {
      const std::size_t capacity = divide_rounding_up(too_small + gap * fifth / 5, step) * step;
      if (capacity > too_small && capacity < enough.run.capacity) {
        index_or_add(runs, {enough.run.policy, capacity});
      }
    }
  }
};

}  // namespace

Curves measure(Sample& sample, std::span<const Run> runs, std::uint64_t seed,
               const OnProgress& on_progress) {
  std::vector<Run> wanted(runs.size());
  std::ranges::transform(runs, wanted.begin(), [&](Run run) { return sample.scaled_down(run); });
  std::vector<Run> scaled;
  std::vector<std::size_t> own_index;
  std::vector<std::size_t> yardstick_index;
  for (const Run& run : without_oversized(std::move(wanted), sample, seed)) {
    own_index.push_back(index_or_add(scaled, run));
    const bool has_sets = run.policy.family == Policy::Family::hotrow;
    const Run lru{{Policy::Family::lru}, run.capacity};
    yardstick_index.push_back(has_sets ? index_or_add(scaled, lru) : own_index.back());
  }
  const std::unique_ptr<Trace> trace = sample.open();
  Sweep sweep(*trace, scaled, seed);
  sweep.advance(UINT64_MAX, on_progress);
  require(sweep.totals().keys != 0, "the trace holds no lookup of a key");
  const std::vector<Tally> tallies = sweep.tallies();

  Curves curves{sample.scaled_up(sweep.totals())};
  const std::uint64_t keys = curves.totals.keys;
  // Misses are spread over many keys and so scale well; hits hang on whether the hottest few were
  // drawn.
  const auto scaled_up = [&](std::uint64_t misses) {
    return std::min(keys, sample.scaled_up(misses));
  };
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Tally& tally = tallies[own_index[i]];
    Point& point = curves.points.emplace_back(Point{runs[i]});
    point.hits = keys - scaled_up(sweep.totals().keys - tally.hits);
    point.hit_rate = static_cast<double>(point.hits) / static_cast<double>(keys);
    point.fetched_rows = scaled_up(tally.fetched_rows);
    point.cold = curves.totals.distinct;
    const std::uint64_t yardstick = scaled_up(tallies[yardstick_index[i]].fetched_rows);
    point.conflict = point.fetched_rows - std::min(point.fetched_rows, yardstick);
    point.capacity = point.fetched_rows - point.cold - point.conflict;
  }
  return curves;
}

std::vector<Point> least_capacities(Sample& sample, const Curves& curves, double hit_rate,
                                    std::uint64_t seed, const OnProgress& on_progress) {
  std::vector<Bracket> brackets;
  for (const Policy& policy : policies_of(curves)) {
    const auto found = std::ranges::find_if(curves.points, [&](const Point& point) {
      return point.run.policy == policy && point.hit_rate >= hit_rate;
    });
    if (found != curves.points.end()) brackets.push_back({sample.least_capacity() - 1, *found});
  }
  const auto step = static_cast<std::size_t>(std::ceil(1 / sample.share())) * kWays;
  for (std::vector<Point> points = curves.points; !points.empty();) {
    std::vector<Run> probes;
    for (Bracket& bracket : brackets) {
      bracket.narrow(points, hit_rate);
      bracket.add_probes(step, probes);
    }
    points.clear();
    if (!probes.empty()) points = measure(sample, probes, seed, on_progress).points;
  }
  std::vector<Point> least;
  least.reserve(brackets.size());
  for (const Bracket& bracket : brackets) least.push_back(bracket.enough);
  return least;
}

std::vector<Policy> policies_of(const Curves& curves) {
  std::vector<Policy> policies;
  for (const Point& point : curves.points) index_or_add(policies, point.run.policy);
  return policies;
}

}  // namespace hotrow::sweep
