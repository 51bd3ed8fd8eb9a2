#include "hotrow/memory/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

#if HOTROW_CUDA
#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::align_val_t kAlignment{Allocator::kAlignment};

class OutOfHostMemory : public std::bad_alloc {
 public:
  explicit OutOfHostMemory(std::size_t bytes)
      : message_(concat("cannot allocate ", format_bytes(bytes), " of host memory")) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing.
};

/// Linux puts a mapping of whole huge pages on their boundaries, so that its ends get them too.
std::size_t mapped_bytes(std::size_t bytes) {
  return std::max(bytes, (bytes + kHugePageBytes - 1) & ~(kHugePageBytes - 1));
}

void* allocate_host(std::size_t bytes) {
  if (bytes < kHugePageBytes) return ::operator new(bytes, kAlignment);
  void* data = mmap(nullptr, mapped_bytes(bytes), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw OutOfHostMemory(bytes);
  madvise(data, mapped_bytes(bytes), MADV_HUGEPAGE);
  return data;
}

void free_host(void* data, std::size_t bytes) {
  if (bytes < kHugePageBytes) {
    ::operator delete(data, kAlignment);
  } else {
    munmap(data, mapped_bytes(bytes));
  }
}

class DefaultAllocator final : public Allocator {
 public:
  std::byte* allocate(std::size_t bytes, MemorySpace space) override {
    if (space == MemorySpace::device) require_gpu(0);
#if HOTROW_CUDA
    if (space != MemorySpace::host && gpu_available()) {
      const bool pinned = space == MemorySpace::pinned;
      void* data = nullptr;
      const cudaError_t status =
          pinned ? cudaHostAlloc(&data, bytes, cudaHostAllocMapped | cudaHostAllocPortable)
                 : cudaMalloc(&data, bytes);
      const char* kind = pinned ? " of pinned memory" : " of device memory";
      check_cuda(status, concat("allocating ", format_bytes(bytes), kind).c_str());
      return static_cast<std::byte*>(data);
    }
#endif
    return static_cast<std::byte*>(allocate_host(bytes));
  }

  void deallocate(std::byte* data, std::size_t bytes,
                  [[maybe_unused]] MemorySpace space) noexcept override {
#if HOTROW_CUDA
    if (space != MemorySpace::host && gpu_lost_in_fork()) return;
    if (space != MemorySpace::host && gpu_available()) {
      space == MemorySpace::pinned ? cudaFreeHost(data) : cudaFree(data);
      return;
    }
#endif
    free_host(data, bytes);
  }
};

}  // namespace

std::shared_ptr<Allocator> default_allocator() {
  static const auto allocator = std::make_shared<DefaultAllocator>();
  return allocator;
}

}  // namespace hotrow
