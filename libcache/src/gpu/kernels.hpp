#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/operation.hpp"

// The launches. docs/architecture.md says in which order an operation makes them.
namespace hotrow::gpu {

// The fetch takes no lock, and changes only the operation's own memory.

/// Lists the distinct keys that look absent, or all of a write's, in the route's order.
void launch_listing(const LookupOperation& lookup, Stream stream);
void launch_listing(const WriteOperation& write, Stream stream);
/// Brings the listed rows to the scratch memory.
void launch_fetch(const Operation& operation, Stream stream);

// Each commit is one kernel that takes the cache's lock and releases it.

void launch_lookup(const LookupOperation& lookup, Stream stream);
/// For a `find` of up to `kMostSmallKeys` without a fetch. Each warp of its `probe_pieces` has one
/// group of keys.
void launch_small_lookup(const LookupOperation& lookup, Stream stream);
void launch_write(const WriteOperation& write, Stream stream);
void launch_erase(const WriteOperation& erase, Stream stream);
void launch_control(const ControlOperation& control, Stream stream);

/// Puts a workspace in the state that operations expect. `hash_size` counts all its entries.
void launch_reset(const Operation& operation, std::size_t cells, Stream stream);

/// Reads `rows` rows of the backing tables into the empty cache's rows, for timing: at random
/// unless `seed` is 0.
void launch_trial_reads(const Operation& operation, std::size_t table_rows, std::uint32_t rows,
                        std::uint64_t seed, Stream stream);

// Once for a device, since loading a kernel at its first launch could wait for other kernels.

void load_collect_kernels();
void load_fetch_kernels();
void load_lookup_kernels();
void load_small_lookup_kernel();
void load_erase_kernel();
/// Returns whether the kernels, as built for this device, can start early.
bool load_control_kernels();
/// Returns the tiles for which a block has room, if it may take `shared_bytes` in all.
std::uint32_t load_write_kernels(std::size_t shared_bytes);

}  // namespace hotrow::gpu
