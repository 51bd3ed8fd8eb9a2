#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "hotrow/spec/span.hpp"

namespace hotrow {

/// Asks the driver where an address lives. Managed memory counts as `device`, and host memory as
/// `pinned` for as long as it is mapped.
MemorySpace space_of(const void* address);

/// Whether a HostMapping can cover pages that the process cannot write. Some GPUs and drivers lack
/// this, and need such a file mapped with PROT_WRITE and MAP_PRIVATE.
bool can_map_read_only(int device_id);

inline ConstRows rows_of(Indices indices) {
  return {indices.data, indices.size, indices.width, indices.width, indices.space};
}

/// Lets kernels address rows in ordinary host memory for as long as it lives. Memory that is
/// already pinned or on the device is left as it is, and so is all memory without a GPU. Mappings
/// may overlap and may end in any order; work that uses one must finish first.
class HostMapping {
 public:
  HostMapping() = default;

  /// Unless `writable`, the memory may be read-only, such as a mapped file. Throws GpuError.
  HostMapping(ConstRows rows, bool writable);

  /// The address of the first row for kernels.
  std::byte* device_data() const { return device_data_; }

 private:
  std::vector<std::shared_ptr<const void>> registrations_;
  std::byte* device_data_ = nullptr;
};

}  // namespace hotrow
