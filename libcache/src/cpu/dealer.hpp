#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "hotrow/memory/buffer.hpp"
#include "hotrow/spec/geometry.hpp"

namespace hotrow::cpu {

inline constexpr std::uint32_t kMostParts = 8;

struct DealtKey {
  RowId id;
  std::uint32_t position;
  std::uint32_t part;
};

/// The keys of one part, from the end of the batch backwards through all its piles.
struct Hand {
  std::array<std::span<const DealtKey>, kMostParts> piles;

  std::size_t size() const;
};

/// Deals a write's keys into parts that have no set in common, so that threads can take one each.
/// It drops padding and most repeats, but never a key's last appearance.
class Dealer {
 public:
  /// Returns a hand for each part. They last until the next call.
  std::span<const Hand> deal(std::span<const RowId> ids, RowId padding_id, const Geometry& geometry,
                             std::uint32_t parts);

 private:
  Buffer<RowId> recent_ids_;
  Buffer<DealtKey> sifted_;
  Buffer<DealtKey> piles_;
  std::array<Hand, kMostParts> hands_;
};

}  // namespace hotrow::cpu
