#include "hotrow/memory/residency.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "memory/registrations.hpp"

#if HOTROW_CUDA
#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow {

#if HOTROW_CUDA

namespace {

std::byte* device_address(std::byte* host) {
  void* device = nullptr;
  check_cuda(cudaHostGetDevicePointer(&device, host, 0), "addressing pinned memory");
  return static_cast<std::byte*>(device);
}

/// The driver refuses to register a byte twice and does not count users, so the process keeps a
/// count for each of its registrations. They never overlap.
class Registry : public std::enable_shared_from_this<Registry> {
 public:
  /// Covers memory from `first` up to `last` or the next border between registrations, and moves
  /// `first` there. Returns null where someone else has pinned the memory.
  std::shared_ptr<const void> cover(std::byte*& first, std::byte* last, bool writable) {
    std::unique_lock lock(mutex_);
    auto range = by_end_.upper_bound(first);
    if (range == by_end_.end() || range->second.first > first) {
      std::byte* end = range == by_end_.end() ? last : std::min(last, range->second.first);
      if (space_of(first) != MemorySpace::host && space_of(end - 1) != MemorySpace::host) {
        first = end;
        return nullptr;
      }
      range = by_end_.emplace(end, register_range(first, end, writable)).first;
    }
    if (writable && !range->second.writable) {
      throw GpuError("the memory can be mapped for the GPU to read, but not to write");
    }
    ++range->second.users;
    first = range->first;
    lock.unlock();
    return {first, [self = shared_from_this(), range](const void*) { self->release(range); }};
  }

  std::size_t bytes_before_border(std::byte* first, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto range = by_end_.upper_bound(first);
    if (range == by_end_.end()) return bytes;
    const std::byte* border = range->second.first > first ? range->second.first : range->first;
    return std::min<std::size_t>(bytes, border - first);
  }

 private:
  struct Range {
    std::byte* first;
    bool writable;
    std::size_t users = 0;
  };
  using Ranges = std::map<std::byte*, Range>;

  // Writable where possible, since a writer may come while readers are using the registration.
  static Range register_range(std::byte* first, std::byte* end, bool must_write) {
    constexpr unsigned kFlags = cudaHostRegisterMapped | cudaHostRegisterPortable;
    cudaError_t status = cudaHostRegister(first, end - first, kFlags);
    if (status == cudaSuccess) return {first, true};
    if (!must_write) {
      cudaGetLastError();
      int device = 0;
      check_cuda(cudaGetDevice(&device), "reading the current device");
      if (status == cudaErrorInvalidValue && !can_map_read_only(device)) {
        throw GpuError(
            "this GPU cannot read memory that is mapped read-only; map the file with "
            "PROT_WRITE and MAP_PRIVATE, or copy the rows");
      }
      status = cudaHostRegister(first, end - first, kFlags | cudaHostRegisterReadOnly);
    }
    check_cuda(status, must_write ? "mapping host memory to write" : "mapping host memory to read");
    return {first, false};
  }

  void release(Ranges::iterator range) {
    if (gpu_lost_in_fork()) return;
    const std::lock_guard lock(mutex_);
    if (--range->second.users > 0) return;
    cudaHostUnregister(range->second.first);
    by_end_.erase(range);
  }

  std::mutex mutex_;
  Ranges by_end_;
};

Registry& registry() {
  static const auto shared = std::make_shared<Registry>();
  return *shared;
}

}  // namespace

std::size_t bytes_before_border(ConstRows rows) {
  if (rows.space == MemorySpace::device) return rows.extent();
  return registry().bytes_before_border(const_cast<std::byte*>(rows.data), rows.extent());
}

#endif

MemorySpace space_of([[maybe_unused]] const void* address) {
#if HOTROW_CUDA
  if (address != nullptr && gpu_available()) {
    cudaPointerAttributes attributes{};
    check_cuda(cudaPointerGetAttributes(&attributes, address), "locating a pointer");
    if (attributes.type == cudaMemoryTypeHost) return MemorySpace::pinned;
    if (attributes.type != cudaMemoryTypeUnregistered) return MemorySpace::device;
  }
#endif
  return MemorySpace::host;
}

bool can_map_read_only([[maybe_unused]] int device_id) {
  int supported = 1;
#if HOTROW_CUDA
  if (gpu_available()) {
    check_cuda(
        cudaDeviceGetAttribute(&supported, cudaDevAttrHostRegisterReadOnlySupported, device_id),
        "reading the GPU's limits");
  }
#endif
  return supported != 0;
}

HostMapping::HostMapping(ConstRows rows, [[maybe_unused]] bool writable)
    : device_data_(const_cast<std::byte*>(rows.data)) {
#if HOTROW_CUDA
  if (rows.extent() == 0 || space_of(rows.data) == MemorySpace::device || !gpu_available()) return;
  std::byte* const first = device_data_;
  std::byte* const last = first + rows.extent();
  for (std::byte* next = first; next < last;) {
    std::byte* const part = next;
    registrations_.push_back(registry().cover(next, last, writable));
    if (part == first) device_data_ = device_address(first);
    if (device_address(part) - device_data_ != part - first) {
      throw GpuError("this platform cannot map host memory that partly overlaps another mapping");
    }
  }
#endif
}

}  // namespace hotrow
