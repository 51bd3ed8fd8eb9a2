#pragma once

#include <cstdint>

#include "gpu/operation.hpp"
#include "hotrow/memory/cuda_check.hpp"

namespace hotrow::gpu {

/// A kernel may have started early. Before this it trusts no memory that changes, and writes none
/// but its own `Progress`.
__device__ inline void await_stream() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// After `await_stream`. The next kernel's blocks take room while they wait, so only a kernel that
/// ends soon calls this.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

struct Grid {
  std::uint32_t blocks;
  std::uint32_t threads = kBlockThreads;
  std::size_t shared_bytes = 0;
};

template <class Arguments>
void launch(void (*kernel)(Arguments), const Arguments& arguments, Grid grid, Stream stream) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t shape{dim3(grid.blocks), dim3(grid.threads), grid.shared_bytes, stream,
                           &early};
  shape.numAttrs = arguments.can_start_early && arguments.starts_early ? 1 : 0;
  check_cuda(cudaLaunchKernelEx(&shape, kernel, arguments), "launching a kernel");
}

template <class Arguments>
cudaFuncAttributes load_kernel(void (*kernel)(Arguments)) {
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernel), "loading the kernels");
  return attributes;
}

template <class Arguments>
void allow_shared_bytes(void (*kernel)(Arguments), std::size_t bytes) {
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(bytes)),
             "loading the kernels");
}

}  // namespace hotrow::gpu
