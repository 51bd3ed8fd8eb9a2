#pragma once

#include <cstdint>

#include "gpu/device_cache.hpp"

// How an operation's work is spread over the GPU. Each returns its number of blocks.
namespace hotrow::gpu {

/// Also fills in `keys_per_warp`. Returns 0 if the lookup is not one for `launch_small_lookup`.
std::uint32_t shape_small_lookup(LookupOperation& lookup, const DeviceCache& cache);
/// Also fills in `keys_per_warp` and `stewards`.
std::uint32_t shape_lookup(LookupOperation& lookup, const DeviceCache& cache);
/// Also fills in `tiles_per_block`.
std::uint32_t shape_write(WriteOperation& write, const DeviceCache& cache);

}  // namespace hotrow::gpu
