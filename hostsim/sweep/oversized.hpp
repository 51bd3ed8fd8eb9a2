#pragma once

#include <cstdint>
#include <vector>

#include "hostsim/sweep/sample.hpp"

namespace hotrow::sweep {

/// A simulated cache takes memory for its capacity, however few keys it sees. Returns `runs` with
/// `lru` in place of each that is far larger than the trace and would count the very same. Throws
/// if such caches remain and need too much.
std::vector<Run> without_oversized(std::vector<Run> runs, Sample& sample, std::uint64_t seed);

}  // namespace hotrow::sweep
