#pragma once

#include <cstdint>

#include "gpu/operation.hpp"
#include "hotrow/memory/cuda_check.hpp"

namespace hotrow::gpu {

inline constexpr std::uint32_t kClusterBlocks = 8;

/// A kernel that syncs its grid may have started early, and touches no memory before this.
__device__ inline void await_stream() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// With `syncs_grid` all blocks are resident together. A few do that as a cluster, which unlike a
/// cooperative launch may start while the stream's previous kernel ends.
template <class Arguments>
void launch(void (*kernel)(Arguments), const Arguments& arguments, std::uint32_t blocks,
            Stream stream, bool syncs_grid = true) {
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t shape{dim3(blocks), dim3(kBlockThreads), 0, stream, attributes, 0};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[shape.numAttrs].id = id;
    return attributes[shape.numAttrs++].val;
  };
  if (syncs_grid && arguments.has_clusters && blocks <= kClusterBlocks) {
    add(cudaLaunchAttributeClusterDimension).clusterDim = {blocks, 1, 1};
    if (!arguments.captured)
      add(cudaLaunchAttributeProgrammaticStreamSerialization)
          .programmaticStreamSerializationAllowed = 1;
  } else if (syncs_grid && blocks > 1) {
    add(cudaLaunchAttributeCooperative).cooperative = 1;
  }
  check_cuda(cudaLaunchKernelEx(&shape, kernel, arguments), "launching a kernel");
}

}  // namespace hotrow::gpu
