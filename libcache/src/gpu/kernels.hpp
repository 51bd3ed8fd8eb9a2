#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/operation.hpp"

// Each operation is one cooperative kernel that takes the table's lock, so it needs nothing from
// the host and can be replayed. All of its `blocks` must fit on the device at once.
namespace hotrow::gpu {

/// Blocks of every kernel here that fit on one multiprocessor.
inline constexpr std::uint32_t kBlocksPerMultiprocessor = 2;

inline constexpr std::uint32_t kMostSmallKeys = 2048;

void launch_lookup(const LookupOperation& operation, std::uint32_t blocks, Stream stream);
/// For a `find` of up to `kMostSmallKeys`, with a block more than gives each warp one group of
/// keys, and at most one for each multiprocessor.
void launch_small_lookup(const LookupOperation& operation, std::uint32_t blocks, Stream stream);
void launch_write(const WriteOperation& operation, std::uint32_t blocks, Stream stream);
void launch_erase(const WriteOperation& operation, std::uint32_t blocks, Stream stream);
void launch_control(const ControlOperation& operation, std::uint32_t blocks, Stream stream);

/// Once for a device, before the first small lookup on it.
void prepare_small_lookups();

/// Likewise before the first insert. Returns the tiles for which a block has room, if it may take
/// `shared_bytes` in all.
std::uint32_t prepare_tiles(std::size_t shared_bytes);

/// Whether the kernels, as built for the current device, can run as one cluster of blocks.
bool kernels_have_clusters();

/// Reads `rows` rows of the backing tables into the empty cache's rows, for timing: at random
/// unless `seed` is 0.
void launch_trial_reads(const Operation& operation, std::size_t table_rows, std::uint32_t rows,
                        std::uint64_t seed, std::uint32_t blocks, Stream stream);

}  // namespace hotrow::gpu
