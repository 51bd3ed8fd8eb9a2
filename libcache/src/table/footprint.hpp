#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>

#include "hotrow/spec/span.hpp"

namespace hotrow {

/// The bytes that a table's rows take, in memory or in a file.
struct Footprint {
  std::uint64_t first = 0;
  std::uint64_t rows = 0;
  std::uint64_t row_bytes = 0;
  std::uint64_t stride = 0;

  Footprint(ConstRows table, std::uint64_t start)
      : first(start),
        rows(table.count),
        row_bytes(table.row_bytes),
        stride(std::max(table.stride, table.row_bytes)) {}

  std::uint64_t start_of(std::uint64_t row) const { return first + row * stride; }
  std::uint64_t end() const { return start_of(rows - 1) + row_bytes; }

  /// The first row that has a byte of [from, from + bytes), and the one after the last.
  std::pair<std::uint64_t, std::uint64_t> rows_in(std::uint64_t from, std::uint64_t bytes) const {
    if (from + bytes <= first) return {};
    return {from < first + row_bytes ? 0 : (from - first - row_bytes) / stride + 1,
            std::min(rows, (from + bytes - 1 - first) / stride + 1)};
  }

  /// False also for tables that interleave, such as different columns of one matrix.
  bool may_overlap(const Footprint& other) const {
    if (end() <= other.first || other.end() <= first) return false;
    const std::uint64_t period = std::gcd(stride, other.stride);
    const std::uint64_t phase = (other.first % period + period - first % period) % period;
    return phase < row_bytes || phase + other.row_bytes > period;
  }
};

}  // namespace hotrow
