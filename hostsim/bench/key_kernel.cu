#include "hostsim/bench/key_batches.hpp"
#include "hotrow/memory/cuda_check.hpp"

namespace hotrow::bench {
namespace {

__global__ void key_kernel(KeyGenerator generator, std::size_t first, bool sparse, Rows keys) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < keys.count) store_key(generator, first, sparse, keys, index);
}

}  // namespace

void store_keys_on_gpu(const KeyGenerator& generator, std::size_t first, bool sparse, Rows keys,
                       Stream stream) {
  constexpr std::size_t kThreads = 256;
  key_kernel<<<divide_rounding_up(keys.count, kThreads), kThreads, 0, stream>>>(generator, first,
                                                                                sparse, keys);
  check_cuda(cudaGetLastError(), "generating keys");
}

}  // namespace hotrow::bench
