#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/operation.hpp"

// How the gpu engine cuts up its allocations. Given a null base each function only measures, which
// is how `plan_memory` knows the bytes without a GPU.
namespace hotrow::gpu {

template <class Ref>
struct Layout {
  Ref ref;
  std::size_t bytes = 0;
};

/// The sizes of a lookup's and a write's hash table, for a batch of `keys`.
std::size_t lookup_entries(std::size_t keys);
std::size_t write_cells(std::size_t keys);

struct WorkspaceMemory {
  WorkspaceState* state = nullptr;
  Scratch scratch;
};

Layout<WorkspaceMemory> workspace_layout(const EngineSetup& setup, std::size_t keys,
                                         std::byte* base = nullptr);

/// 0 bytes where host threads can never take part.
Layout<MailboxRef> mailbox_layout(const EngineSetup& setup, std::size_t keys,
                                  std::byte* base = nullptr);
bool may_use_threads(const EngineSetup& setup);

struct TableMemory {
  TableState* state = nullptr;
  steps::TableRef* tables = nullptr;
  IdMapRef* sparse_maps = nullptr;
  std::uint32_t* write_stamps = nullptr;
  /// For the operations that the table itself runs, which need no scratch.
  WorkspaceState* service = nullptr;
};

Layout<TableMemory> table_layout(const EngineSetup& setup, std::byte* base = nullptr);

/// The device's metadata, or a copy of it: the `whole` block, or only what a probe reads.
steps::DirectoryRef directory_in(std::byte* block, const Geometry& geometry, bool whole);

/// With the metadata on the host, the device keeps only what a probe reads.
std::size_t device_metadata_bytes(const EngineSetup& setup);

/// Each context then has pinned copies of a call's keys, and of its mask or offsets.
inline constexpr std::size_t kHostCopies = 2;
inline std::size_t host_copy_bytes(const Config& config) {
  return (config.max_batch + 1) * sizeof(std::int64_t);
}

}  // namespace hotrow::gpu
