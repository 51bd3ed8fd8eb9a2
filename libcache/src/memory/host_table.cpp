#include "hotrow/memory/host_table.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "hotrow/memory/cores.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Page faults are most of the cost of pinning, and the driver would take them on one core.
void zero_on_all_cores(Span<std::byte> memory) {
  constexpr std::size_t kLeastShareBytes = std::size_t{32} << 20;
  share_among_cores(memory.size, kLeastShareBytes, [&](std::size_t first, std::size_t end) {
    std::fill(memory.data + first, memory.data + end, std::byte{0});
  });
}

}  // namespace

HostTable::HostTable(std::size_t rows, std::size_t row_bytes) {
  require(row_bytes == 0 || rows <= std::numeric_limits<std::size_t>::max() / row_bytes,
          "a table of ", rows, " rows of ", row_bytes, " bytes cannot be addressed");
  memory_ = Buffer<std::byte>(rows * row_bytes, MemorySpace::host);
  zero_on_all_cores(memory_.span());
  rows_ = {memory_.data(), rows, row_bytes, row_bytes, MemorySpace::host};
  mapping_ = HostMapping(rows_, true);
  if (gpu_available() && mapping_.device_data() == rows_.data) rows_.space = MemorySpace::pinned;
}

HostTable& HostTable::operator=(HostTable&& other) noexcept {
  // The old mapping must end before its memory is freed.
  mapping_ = std::move(other.mapping_);
  memory_ = std::move(other.memory_);
  rows_ = std::exchange(other.rows_, {});
  return *this;
}

}  // namespace hotrow
