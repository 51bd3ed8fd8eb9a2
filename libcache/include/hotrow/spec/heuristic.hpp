#pragma once

#include <cstdint>

namespace hotrow {

enum class HeuristicKind : std::uint32_t { adaptive, always, never, threshold, fsm, statistical };

inline constexpr std::uint32_t kMaxWindow = 64;

/// Decides which missed rows a lookup admits. docs/semantics.md defines each kind.
struct Heuristic {
  HeuristicKind kind = HeuristicKind::adaptive;

  /// Lookups, in capacities, after which a use counts half. 0 follows the traffic.
  double half_life = 0;
  /// adaptive: score points that the weakest row is given in its contest with a missed key.
  std::uint32_t margin = 0;
  /// Only this many of a batch's distinct missed keys can be admitted. 0 is no limit.
  std::uint32_t max_admissions = 0;

  /// threshold: the hit rate from which inserts become rare. fsm: the move that triggers one.
  double threshold = 0.75;

  std::uint32_t window = 14;
  std::uint32_t inserts = 50;
  std::uint32_t outliers = 3;
  double k = 2.6;

  /// Batches, and missed keys, that must pass between two inserts of a gating kind.
  std::uint32_t min_insert_interval = 0;
  std::uint32_t min_insert_size = 0;

  /// adaptive, with an automatic half-life: while hardly any key misses, up to this many lookups in
  /// a row leave the scores alone.
  std::uint32_t max_rest = 32;

  bool operator==(const Heuristic&) const = default;
};

}  // namespace hotrow
