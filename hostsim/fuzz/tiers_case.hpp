#pragma once

#include <cstdint>
#include <optional>

#include "hostsim/fuzz/fuzz.hpp"

namespace hotrow {

struct CaseOutcome {
  std::uint64_t steps = 0;
  std::uint64_t keys = 0;
  std::optional<Mismatch> mismatch;
};

/// Runs the seed's operations on a table with a source in memory. Rows, masks and faults are
/// checked against the last writes, and counters and contents against a table on the reference
/// engine that makes a plain lookup in place of each commit.
CaseOutcome run_tiers_case(std::uint64_t seed, const FuzzTarget& target);

}  // namespace hotrow
