#include "hostsim/sweep/tune.hpp"

#include <algorithm>
#include <cmath>

#include "hostsim/sweep/oversized.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::sweep {
namespace {

using Heuristics = std::vector<Heuristic>;

constexpr int kRefinements = 2;

Heuristics coarse_grid() {
  Heuristics grid{{}, {.kind = HeuristicKind::always}};
  for (const double half_life : {0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 256.0}) {
    grid.push_back({.half_life = half_life});
  }
  for (const double threshold : {0.5, 0.75, 0.9}) {
    grid.push_back({.kind = HeuristicKind::threshold, .threshold = threshold});
  }
  for (const double threshold : {0.002, 0.02}) {
    grid.push_back({.kind = HeuristicKind::fsm, .threshold = threshold});
  }
  for (const double k : {1.0, 2.6}) grid.push_back({.kind = HeuristicKind::statistical, .k = k});
  return grid;
}

/// Each differs from `centre` in one parameter.
Heuristics neighbours(const Heuristic& centre) {
  Heuristics near;
  const auto with = [&]<class Value>(Value Heuristic::* field, auto value) {
    near.emplace_back(centre).*field = static_cast<Value>(value);
  };
  for (const double factor : {0.75, 1.5}) {
    if (centre.half_life != 0)
      with(&Heuristic::half_life, std::clamp(centre.half_life * factor, 0.01, 1e5));
    if (centre.kind == HeuristicKind::statistical)
      with(&Heuristic::k, std::min(centre.k * factor, 1e3));
    if (centre.kind == HeuristicKind::threshold || centre.kind == HeuristicKind::fsm) {
      with(&Heuristic::threshold, std::min(centre.threshold * factor, 1.0));
    }
  }
  if (centre.kind == HeuristicKind::adaptive) {
    for (const int margin : {0, 2, 4, 8, 16, 32}) with(&Heuristic::margin, margin);
    return near;
  }
  for (const double half_life : {0.0, 1.0, 8.0, 64.0}) with(&Heuristic::half_life, half_life);
  for (const int interval : {0, 2, 8}) with(&Heuristic::min_insert_interval, interval);
  return near;
}

std::uint64_t count_batches(Trace& trace) {
  Sweep sweep(trace, {});
  sweep.advance();
  return sweep.totals().batches;
}

}  // namespace

Tuning tune(Sample& sample, const Run& start, double searched_share, std::uint64_t seed,
            const OnProgress& on_progress) {
  const std::size_t capacity = sample.scaled_down(start).capacity;
  const std::uint64_t batches = count_batches(*sample.open());
  require(batches >= 2, "tune needs at least two batches; try a smaller --batch");
  Tuning tuning{.best = start.policy.heuristic};
  tuning.searched_batches = std::clamp<std::uint64_t>(
      std::llround(searched_share * static_cast<double>(batches)), 1, batches - 1);
  tuning.judged_batches = batches - tuning.searched_batches;

  Heuristics tried;
  std::uint64_t fewest = UINT64_MAX;
  const auto search = [&](const Heuristics& candidates) {
    std::vector<Run> runs;
    for (const Heuristic& heuristic : candidates) {
      if (std::ranges::count(tried, heuristic) != 0) continue;
      tried.push_back(heuristic);
      runs.push_back({{.heuristic = heuristic}, capacity});
    }
    if (runs.empty()) return;
    const std::unique_ptr<Trace> trace = sample.open();
    Sweep sweep(*trace, runs, seed);
    sweep.advance(tuning.searched_batches, on_progress);
    const std::vector<Tally> tallies = sweep.tallies();
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (tallies[i].fetched_rows >= fewest) continue;
      fewest = tallies[i].fetched_rows;
      tuning.best = runs[i].policy.heuristic;
    }
  };
  Heuristics grid = coarse_grid();
  grid.insert(grid.begin(), tuning.best);
  // Where the default has room for every key, it fetches each once, and nothing does better.
  const Run default_run =
      without_oversized(std::vector(grid.size(), Run{{}, capacity}), sample, seed)[0];
  std::vector<Run> judged{{start.policy, capacity}, default_run, {{Policy::Family::lru}, capacity}};
  if (default_run.policy.family == Policy::Family::lru) {
    tuning.best = {};
    judged = without_oversized(std::move(judged), sample, seed);
  } else {
    search(grid);
    for (int round = 0; round < kRefinements; ++round) search(neighbours(tuning.best));
    judged[1].policy.heuristic = tuning.best;
  }
  tuning.heuristics_tried = tried.size();

  const std::unique_ptr<Trace> trace = sample.open();
  Sweep sweep(*trace, judged, seed);
  sweep.advance(tuning.searched_batches, on_progress);
  const std::vector<Tally> warm = sweep.tallies();
  sweep.advance(UINT64_MAX, on_progress);
  const std::vector<Tally> done = sweep.tallies();
  const auto fetched = [&](std::size_t run) {
    return sample.scaled_up(done[run].fetched_rows - warm[run].fetched_rows);
  };
  tuning.fetched_by_start = fetched(0);
  tuning.fetched_by_best = fetched(1);
  tuning.fetched_by_lru = fetched(2);
  return tuning;
}

}  // namespace hotrow::sweep
