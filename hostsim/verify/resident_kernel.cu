#include <algorithm>
#include <cuda/std/chrono>
#include <thread>

#include "hostsim/verify/resident_kernel.hpp"
#include "hotrow/memory/cuda_check.hpp"

namespace hotrow {
namespace {

enum Flag : std::uint8_t { kStop, kTimedOut, kStarted };

__global__ void resident_kernel(volatile std::uint32_t* flags, std::int64_t nanoseconds) {
  using Clock = cuda::std::chrono::system_clock;
  flags[kStarted + blockIdx.x] = 1;
  const auto end = Clock::now() + cuda::std::chrono::nanoseconds(nanoseconds);
  while (flags[kStop] == 0 && Clock::now() < end) __nanosleep(100'000);
  if (flags[kStop] == 0) flags[kTimedOut] = 1;
}

}  // namespace

ResidentKernel::ResidentKernel(unsigned blocks, std::chrono::nanoseconds limit)
    : flags_(kStarted + blocks, MemorySpace::pinned) {
  std::ranges::fill(flags_.span(), 0);
  constexpr const char* kWhat = "launching a resident kernel";
  int device = 0;
  int bytes = 0;
  check_cuda(cudaGetDevice(&device), kWhat);
  check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
             kWhat);
  check_cuda(
      cudaFuncSetAttribute(resident_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
      kWhat);
  resident_kernel<<<blocks, 1, bytes, stream_.get()>>>(flags_.data(), limit.count());
  check_cuda(cudaGetLastError(), kWhat);
  const volatile std::uint32_t* started = flags_.data() + kStarted;
  while (std::find(started, started + blocks, 0U) != started + blocks) std::this_thread::yield();
}

ResidentKernel::~ResidentKernel() { stop(); }

bool ResidentKernel::stop() {
  volatile std::uint32_t* flags = flags_.data();
  flags[kStop] = 1;
  return cudaStreamSynchronize(stream_.get()) == cudaSuccess && flags[kTimedOut] == 0;
}

}  // namespace hotrow
