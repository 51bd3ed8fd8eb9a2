#include "hostsim/sweep/oversized.hpp"

#include <algorithm>
#include <numeric>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/geometry.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::sweep {
namespace {

/// Caches that take less than this together are not worth a look at the trace.
constexpr std::size_t kSmallBytes = std::size_t{32} << 20;
constexpr std::size_t kMostOversizedBytes = std::size_t{512} << 20;
/// With this many rows for each key, hardly one set in 10^10 is full.
constexpr std::size_t kOversize = 8;

/// The ids that a simulated cache would see, or nothing if there are more than `most`.
std::optional<std::vector<RowId>> distinct_ids(Trace& trace, std::size_t most) {
  RowMapper mapper(trace.info());
  std::uint64_t distinct = 0;
  for (Batch batch; distinct <= most && trace.read(batch);) {
    if (!is_lookup(batch.kind) || batch.ids.empty()) continue;
    mapper.renumber(batch);
    distinct = std::reduce(mapper.rows_of_tables().begin(), mapper.rows_of_tables().end());
  }
  if (distinct > most) return std::nullopt;
  std::vector<RowId> ids = mapper.ids_of_rows();
  if (trace.info().sparse()) std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// Whether every missed key is admitted while its set has an empty way.
bool fills_empty_ways(const Heuristic& heuristic) {
  const bool gate_is_open = heuristic.kind == HeuristicKind::always &&
                            heuristic.min_insert_interval <= 1 && heuristic.min_insert_size <= 1;
  return heuristic.max_admissions == 0 &&
         (heuristic.kind == HeuristicKind::adaptive || gate_is_open);
}

bool has_a_way_for_each(const Geometry& geometry, std::span<const RowId> ids) {
  std::vector<std::uint32_t> sets(ids.size());
  std::ranges::transform(ids, sets.begin(), [&](RowId id) { return geometry.place_of(id).set; });
  std::ranges::sort(sets);
  for (std::size_t i = kWays; i < sets.size(); ++i) {
    if (sets[i] == sets[i - kWays]) return false;
  }
  return true;
}

}  // namespace

std::vector<Run> without_oversized(std::vector<Run> runs, Sample& sample, std::uint64_t seed) {
  const auto geometry_of = [&](const Run& run) {
    return make_geometry(run.capacity, seed, sample.info().rows());
  };
  std::size_t bytes = 0;
  std::size_t largest = 0;
  for (const Run& run : runs) {
    if (run.policy.family != Policy::Family::hotrow) continue;
    bytes += metadata_bytes(geometry_of(run));
    largest = std::max(largest, run.capacity);
  }
  const std::unique_ptr<Trace> trace = bytes > kSmallBytes ? sample.preview() : nullptr;
  const auto ids = trace ? distinct_ids(*trace, largest / kOversize) : std::nullopt;
  if (!ids) return runs;

  bytes = 0;
  for (Run& run : runs) {
    if (run.policy.family != Policy::Family::hotrow || run.capacity < ids->size() * kOversize)
      continue;
    const Geometry geometry = geometry_of(run);
    if (fills_empty_ways(run.policy.heuristic) && has_a_way_for_each(geometry, *ids)) {
      run.policy = {Policy::Family::lru};
    } else {
      bytes += metadata_bytes(geometry);
    }
  }
  require(bytes <= kMostOversizedBytes, "the trace has only ", sample.scaled_up(ids->size()),
          " distinct keys, and these heuristics would take ", format_bytes(bytes),
          " to simulate caches many times as large; give smaller capacities");
  return runs;
}

}  // namespace hotrow::sweep
