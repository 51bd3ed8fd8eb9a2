#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/operation.hpp"

// How an operation's work is cut into pieces and blocks. Each function expects the route.
namespace hotrow::gpu {

class DeviceCache;

/// The keys whose rows one warp copies with a single wait for memory.
std::uint32_t keys_in_flight(std::size_t row_bytes);

/// Returns false if the lookup is not one for `launch_small_lookup`.
bool shape_small_lookup(LookupOperation& lookup, const DeviceCache& cache);
void shape_lookup(LookupOperation& lookup, const DeviceCache& cache);
void shape_write(WriteOperation& write, const DeviceCache& cache);

}  // namespace hotrow::gpu
