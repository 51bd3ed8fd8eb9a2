#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hostsim/verify/step.hpp"
#include "hotrow/spec/config.hpp"

namespace hotrow {

enum class RowKeys : std::uint8_t { dense, small_sparse, scattered, shifted };

/// A backing table. Its rows and sparse ids follow from the case's seed.
struct FuzzTable {
  std::size_t rows = 0;
  RowKeys keys = RowKeys::dense;
  MemorySpace space = MemorySpace::pinned;
  /// As in `Placement`.
  std::size_t shift = 0;
  std::size_t gap = 0;
  bool writable = true;

  bool operator==(const FuzzTable&) const = default;
};

/// What happens to the table just before a step.
enum class Prelude : std::uint8_t { none, start_journal, stop_journal, set_host_threads };

struct FuzzStep {
  /// Without values or image, which follow from `data_seed`. load_image loads an image that holds
  /// the keys or, given none, the present contents at another time of the clock.
  Step step;
  std::uint64_t data_seed = 0;
  std::size_t context = 0;
  /// The next step is enqueued without waiting for this one.
  bool joins_next = false;

  Prelude prelude = Prelude::none;
  /// The journal's bytes or the number of threads.
  std::int64_t prelude_value = 0;

  bool operator==(const FuzzStep&) const = default;
};

struct FuzzCase {
  std::uint64_t seed = 0;
  Config config;
  std::vector<FuzzTable> tables;
  bool private_stream = false;
  std::vector<FuzzStep> steps;
  /// As in `TableOptions`: the routes of a large table are taken for a small one.
  bool slow_random_reads = false;

  bool operator==(const FuzzCase&) const = default;
};

}  // namespace hotrow
