#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "hotrow/memory/buffer.hpp"
#include "hotrow/spec/geometry.hpp"

namespace hotrow::cpu {

inline constexpr std::uint32_t kMostParts = 8;

struct PartKey {
  RowId id;
  std::uint32_t position;
  std::uint32_t part;
};

/// The keys of one part, from the end of the batch backwards through all its runs.
struct Part {
  std::array<std::span<const PartKey>, kMostParts> runs;

  std::size_t size() const;
};

/// Splits a write's keys into parts that have no set in common, so that threads can take one each.
/// It drops padding and most repeats, but never a key's last appearance.
class Partitioner {
 public:
  /// Returns the parts. They last until the next call.
  std::span<const Part> partition(std::span<const RowId> ids, RowId padding_id,
                                  const Geometry& geometry, std::uint32_t parts);

 private:
  Buffer<RowId> recent_ids_;
  Buffer<PartKey> kept_;
  Buffer<PartKey> runs_;
  std::array<Part, kMostParts> split_;
};

}  // namespace hotrow::cpu
