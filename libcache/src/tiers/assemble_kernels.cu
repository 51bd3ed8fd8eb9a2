#include <algorithm>

#include "gpu/commit/bags.cuh"
#include "hotrow/memory/cuda_check.hpp"
#include "tiers/assemble.hpp"

namespace hotrow::tiers {
namespace {

using gpu::BlockGroup;

constexpr std::uint32_t kPieceBytes = sizeof(steps::Words<4>);

struct Scatter {
  ConstRows fetched;
  Span<const Move> moves;
  Rows output;
  std::uint32_t pieces;
};

struct Pool {
  GatheredBags bags;
  /// Only `key_count` and `scratch.run_sums` are set.
  gpu::Operation operation;

  __device__ gpu::Bags ranges() const {
    return {bags.pooling, static_cast<std::uint32_t>(bags.output.count), bags.offsets_are_sound};
  }
};

__global__ void __launch_bounds__(gpu::kBlockThreads)
    scatter_kernel(const __grid_constant__ Scatter scatter) {
  const auto row_bytes = static_cast<std::uint32_t>(scatter.output.row_bytes);
  BlockGroup::whole_grid().for_each_cell(
      scatter.moves.size, scatter.pieces, [&](std::uint32_t index, std::uint32_t piece) {
        const Move move = scatter.moves[index];
        const std::uint32_t offset = piece * kPieceBytes;
        const std::uint32_t bytes = min(kPieceBytes, row_bytes - offset);
        steps::Words<4> words{};
        if (move.from != Move::kZeros) {
          words = steps::load_bytes<4>(scatter.fetched[move.from] + offset, bytes);
        }
        steps::store_bytes(scatter.output[move.to] + offset, words, bytes);
      });
}

__global__ void __launch_bounds__(gpu::kBlockThreads)
    later_runs_kernel(const __grid_constant__ Pool pool) {
  const auto bag_around = [&](std::uint32_t position) { return pool.ranges().around(position); };
  gpu::sum_later_runs(pool.operation, BlockGroup::whole_grid(), pool.bags.format,
                      pool.operation.key_count, bag_around,
                      [&](std::uint32_t position) { return pool.bags.term_at(position); });
}

__global__ void __launch_bounds__(gpu::kBlockThreads)
    bags_kernel(const __grid_constant__ Pool pool) {
  const GatheredBags& bags = pool.bags;
  BlockGroup::whole_grid().for_each_cell(
      pool.ranges().count, bags.format.quads(), [&](std::uint32_t bag, std::uint32_t quad) {
        const steps::Sum sum =
            gpu::sum_bag(pool.operation, bags.format, pool.ranges()[bag], quad,
                         [&](std::uint32_t position) { return bags.term_at(position); });
        steps::store_quad({bags.pooling.output_dtype, bags.format.elements}, bags.output[bag], quad,
                          steps::pooled_values(sum, bags.pooling.type));
      });
}

template <class Arguments>
void launch_cells(void (*kernel)(Arguments), const Arguments& arguments, std::size_t cells,
                  Stream stream) {
  constexpr std::size_t kMostBlocks = 4096;
  const std::size_t blocks = divide_rounding_up<std::size_t>(cells, gpu::kBlockThreads);
  if (blocks == 0) return;
  kernel<<<std::min(blocks, kMostBlocks), gpu::kBlockThreads, 0, stream>>>(arguments);
  check_cuda(cudaGetLastError(), "launching a kernel");
}

}  // namespace

void scatter_on_gpu(ConstRows fetched, Span<const Move> moves, Rows output, Stream stream) {
  const auto pieces = divide_rounding_up<std::uint32_t>(output.row_bytes, kPieceBytes);
  launch_cells(scatter_kernel, {fetched, moves, output, pieces}, moves.size * pieces, stream);
}

void pool_on_gpu(const GatheredBags& bags, steps::Sum* run_sums, Stream stream) {
  Pool pool{bags};
  pool.operation.key_count = static_cast<std::uint32_t>(bags.keys.size);
  pool.operation.scratch.run_sums = run_sums;
  const std::size_t longest_bag = bags.pooling.hotness != 0 ? bags.pooling.hotness : bags.keys.size;
  if (bags.offsets_are_sound && longest_bag > steps::kRunLength) {
    launch_cells(later_runs_kernel, pool, bags.run_sums(), stream);
  }
  launch_cells(bags_kernel, pool, bags.output.count * bags.format.quads(), stream);
}

}  // namespace hotrow::tiers
