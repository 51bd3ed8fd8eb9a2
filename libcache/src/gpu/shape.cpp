#include "gpu/shape.hpp"

#include <algorithm>
#include <bit>

#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

/// The keys whose rows one warp copies with a single wait for memory.
std::uint32_t keys_in_flight(std::size_t row_bytes) {
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(std::bit_floor(2048 / row_bytes), 1, kWarp));
}

/// The mailbox's blocks come on top of those that do the rest.
std::size_t threads_of_movers(const Route& route) {
  if (!route.has_threads()) return 0;
  return std::size_t{route.mailbox_blocks + route.in_place_blocks} * kBlockThreads;
}

}  // namespace

std::uint32_t shape_small_lookup(LookupOperation& lookup, const DeviceCache& cache) {
  const Route& route = lookup.route;
  if (lookup.kind != OperationKind::find || lookup.host_decides ||
      lookup.key_count > kMostSmallKeys || lookup.key_count >= route.least_sorted_rows ||
      route.has_threads()) {
    return 0;
  }
  std::uint32_t group = keys_in_flight(lookup.cache.rows.row_bytes);
  // A multiprocessor translates the addresses of a few rows at a time, so many share the misses.
  if (route.is_translation_bound) group = divide_rounding_up(group, 4U);
  const std::uint32_t shares = divide_rounding_up(lookup.key_count, kBlockWarps);
  std::uint32_t copiers = divide_rounding_up(shares, group);
  // A full cluster is worth groups of twice the size.
  if (copiers < 2 * kClusterBlocks) copiers = std::min(shares, kClusterBlocks - 1);
  copiers = std::min(copiers, cache.most_blocks() / kBlocksPerMultiprocessor - 1);
  if (copiers * kWarp < shares) return 0;
  lookup.keys_per_warp = divide_rounding_up(shares, copiers);
  return 1 + copiers;
}

std::uint32_t shape_lookup(LookupOperation& lookup, const DeviceCache& cache) {
  constexpr std::uint32_t kKeysPerMaskByte = 8;

  constexpr std::uint32_t kWarpsBesideThreads = 1024;
  constexpr std::uint32_t kBlocksPerSteward = 4;
  constexpr std::uint32_t kMostStewards = 8;
  const std::size_t keys = lookup.key_count;
  const Route& route = lookup.route;
  std::uint32_t least_group = keys_in_flight(lookup.cache.rows.row_bytes);
  // While threads fetch there is time to copy the hits, and a smaller grid meets sooner.
  if (route.has_threads())
    least_group =
        std::clamp(std::bit_floor(lookup.key_count / kWarpsBesideThreads), least_group, kWarp);
  if (lookup.hits != nullptr) least_group = std::max(least_group, kKeysPerMaskByte);
  std::size_t threads = keys * (kWarp / least_group);
  if (lookup.kind == OperationKind::find_and_pool) {
    // Even a small batch is better off fetching and learning side by side.
    threads = std::max({threads, lookup.output.count * lookup.cache.format.quads(),
                        std::size_t{4} * kBlockThreads});
  } else {
    lookup.stewards =
        std::min(divide_rounding_up(cache.blocks_for(threads), kBlocksPerSteward), kMostStewards);
  }
  const std::uint32_t blocks = cache.blocks_for(
      threads + std::size_t{lookup.stewards} * kBlockThreads + threads_of_movers(route));
  lookup.stewards = std::min(lookup.stewards, blocks / 2);
  const std::size_t even_share =
      divide_rounding_up<std::size_t>(keys, (blocks - lookup.stewards) * kBlockWarps);
  lookup.keys_per_warp = static_cast<std::uint32_t>(
      std::clamp<std::size_t>(std::bit_ceil(even_share), least_group, kWarp));
  return blocks;
}

std::uint32_t shape_write(WriteOperation& write, const DeviceCache& cache) {
  const std::size_t threads_per_key =
      write.kind == OperationKind::update_accumulate ? write.cache.format.quads()
      : write.kind == OperationKind::erase           ? 1
                                           : kWarp / keys_in_flight(write.cache.rows.row_bytes);
  const std::uint32_t blocks =
      cache.blocks_for(write.key_count * threads_per_key + threads_of_movers(write.route));
  // One warp copies all of a tile's rows, so there must be tiles for about every warp.
  const bool fills_tiles = write.key_count > write.cache.directory.geometry.sets / 2 &&
                           write.key_count >= (blocks - 1) * kBlockThreads / 2;
  // Tiles read the keys again, at random.
  const bool has_keys_at_hand = write.keys.space == MemorySpace::device;
  if (write.kind == OperationKind::insert && !write.host_decides && fills_tiles && has_keys_at_hand)
    write.tiles_per_block = cache.tiles_per_block();
  return blocks;
}

}  // namespace hotrow::gpu
