#include "borrowed_weights.hpp"

#include <sys/mman.h>

#include "capture.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/mapped_file.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::python {
namespace {

/// Host threads gather faster from huge pages, and pinning them is quicker, but PyTorch asks for
/// none. Where the kernel cannot move the rows, they stay as they are.
void move_to_huge_pages(ConstRows rows) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1.
  constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
  void* first = const_cast<std::byte*>(rows.data);
  std::size_t bytes = rows.extent();
  // Moving the pages of a file would make private copies of them.
  if (space_of(first) != MemorySpace::host || file_position_of(first)) return;
  if (std::align(kHugePageBytes, kHugePageBytes, first, bytes) == nullptr) return;
  bytes -= bytes % kHugePageBytes;
  madvise(first, bytes, MADV_HUGEPAGE);
  madvise(first, bytes, kCollapse);
}

}  // namespace

void BorrowedWeights::pin(ConstRows storage) {
  const DeviceScope device(device_id);
  const MayWait may_wait;
  move_to_huge_pages(storage);
  pinned.emplace_back(storage, false);
}

void BorrowedWeights::Delete::operator()(BorrowedWeights* weights) const {
  if (!weights->process.is_current()) return;
  const std::unique_ptr<BorrowedWeights> owner(weights);
  if (weights->pinned.empty()) return;
  try {
    const DeviceScope device(weights->device_id);
    const MayWait may_wait;
    weights->pinned.clear();
  } catch (const GpuError&) {
    weights->pinned.clear();
  }
}

}  // namespace hotrow::python
