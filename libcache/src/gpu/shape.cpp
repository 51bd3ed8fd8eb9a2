#include "gpu/shape.hpp"

#include <algorithm>
#include <bit>

#include "gpu/device_cache.hpp"

namespace hotrow::gpu {

std::uint32_t keys_in_flight(std::size_t row_bytes) {
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(std::bit_floor(kWarpBytesInFlight / row_bytes), 1, kWarp));
}

bool shape_small_lookup(LookupOperation& lookup, const DeviceCache& cache) {
  if (lookup.kind != OperationKind::find || lookup.host_decides ||
      lookup.key_count > kMostSmallKeys || lookup.route.fetches()) {
    return false;
  }
  const std::uint32_t shares = divide_rounding_up(lookup.key_count, kBlockWarps);
  // Half-full warps, since a multiprocessor translates the addresses of only a few misses at once.
  const std::uint32_t pieces =
      std::clamp(divide_rounding_up(2 * shares, keys_in_flight(lookup.cache.rows.row_bytes)),
                 std::min(shares, kLeastSmallPieces),
                 std::clamp(cache.most_blocks() / 2, std::min(shares, kLeastSmallPieces), shares));
  lookup.keys_per_warp = divide_rounding_up(shares, pieces);
  lookup.probe_pieces = pieces;
  return true;
}

void shape_lookup(LookupOperation& lookup, const DeviceCache& cache) {
  constexpr std::uint32_t kKeysPerMaskByte = 8;
  const std::uint32_t keys = std::max(lookup.key_count, 1U);
  const std::uint32_t most_blocks = cache.most_blocks();
  const std::size_t row_bytes = lookup.cache.rows.row_bytes;

  std::uint32_t least_group = lookup.pools() ? kWarp : keys_in_flight(row_bytes);
  if (lookup.hits != nullptr) least_group = std::max(least_group, kKeysPerMaskByte);
  lookup.keys_per_warp = std::clamp(
      std::bit_ceil(divide_rounding_up(keys, most_blocks * kBlockWarps)), least_group, kWarp);

  // In a sweep each warp of a piece takes one group.
  const std::uint32_t sweep_keys = lookup.keys_per_warp * kBlockWarps;
  const std::size_t piece_keys =
      std::min<std::size_t>(kMostPieceKeys, lookup.pools() ? kNone : kMostPieceBytes / row_bytes);
  const auto piece_sweeps =
      static_cast<std::uint32_t>(std::max<std::size_t>(piece_keys / sweep_keys, 1));
  const std::uint32_t sweeps = divide_rounding_up(keys, sweep_keys);
  lookup.probe_pieces =
      std::min(sweeps, divide_rounding_up(sweeps, piece_sweeps * most_blocks) * most_blocks);

  const std::uint32_t lead = keys / (lookup.route.is_slow ? kHitsPerSlowRow : kHitsPerFetchedRow);
  lookup.route.commit_lead_rows = 1 + (lookup.pools() ? lead / kPooledLeadDivisor : lead);

  const std::size_t cells = lookup.pools() ? lookup.output.count * lookup.cache.format.quads() : 0;
  // One block more, so that a small batch learns and pools side by side.
  lookup.blocks =
      cache.blocks_for(std::max({std::size_t{lookup.probe_pieces} * kBlockThreads, cells,
                                 std::size_t{keys} * (kBlockThreads / kSetsPerPiece) / 2}) +
                       kBlockThreads);
}

void shape_write(WriteOperation& write, const DeviceCache& cache) {
  const std::size_t threads_per_key =
      write.kind == OperationKind::update_accumulate ? write.cache.format.quads()
      : write.kind == OperationKind::erase           ? 1
                                           : kWarp / keys_in_flight(write.cache.rows.row_bytes);
  write.blocks = cache.blocks_for(write.key_count * threads_per_key);
  // One warp copies all of a tile's rows, so there must be tiles for about every warp.
  const bool fills_tiles = write.key_count > write.cache.directory.geometry.sets / 2 &&
                           write.key_count >= (write.blocks - 1) * kBlockThreads / 2;
  // Tiles read the keys again, at random.
  const bool has_keys_at_hand = write.keys.space == MemorySpace::device;
  if (write.kind == OperationKind::insert && !write.host_decides && fills_tiles && has_keys_at_hand)
    write.tiles_per_block = cache.tiles_per_block();
}

}  // namespace hotrow::gpu
