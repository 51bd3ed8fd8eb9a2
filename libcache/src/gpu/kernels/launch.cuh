#pragma once

#include <cstdint>

#include "gpu/operation.hpp"
#include "hotrow/memory/cuda_check.hpp"

namespace hotrow::gpu {

/// A kernel may have started early. Before this it writes no memory, and trusts none that changes.
__device__ inline void await_stream() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

struct Grid {
  std::uint32_t blocks;
  std::size_t shared_bytes = 0;
};

/// For a kernel whose blocks do not wait for each other.
template <class Arguments>
void launch_loosely(void (*kernel)(Arguments), const Arguments& arguments, std::uint32_t blocks,
                    Stream stream) {
  const cudaLaunchConfig_t shape{dim3(blocks), dim3(kBlockThreads), 0, stream};
  check_cuda(cudaLaunchKernelEx(&shape, kernel, arguments), "launching a kernel");
}

/// All blocks are resident together. A few do that as a cluster, which unlike a cooperative launch
/// may start while the stream's previous kernel ends.
template <class Arguments>
void launch(void (*kernel)(Arguments), const Arguments& arguments, Grid grid, Stream stream) {
  const auto [blocks, shared_bytes] = grid;
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t shape{dim3(blocks), dim3(kBlockThreads), shared_bytes, stream, attributes, 0};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[shape.numAttrs].id = id;
    return attributes[shape.numAttrs++].val;
  };
  if (arguments.has_clusters && blocks <= kClusterBlocks) {
    add(cudaLaunchAttributeClusterDimension).clusterDim = {blocks, 1, 1};
    if (!arguments.captured)
      add(cudaLaunchAttributeProgrammaticStreamSerialization)
          .programmaticStreamSerializationAllowed = 1;
  } else if (blocks > 1) {
    add(cudaLaunchAttributeCooperative).cooperative = 1;
  }
  check_cuda(cudaLaunchKernelEx(&shape, kernel, arguments), "launching a kernel");
}

}  // namespace hotrow::gpu
