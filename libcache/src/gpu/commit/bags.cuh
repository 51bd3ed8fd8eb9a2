#pragma once

#include <cstdint>

#include "gpu/device/block_group.cuh"
#include "steps/pool.hpp"

// Sums of bags, a thread for each quad. A run that is not its bag's first starts at least a run's
// length after any other such, so each stretch of kRunLength positions holds the start of at most
// one.
namespace hotrow::gpu {

struct Bag {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  __device__ std::uint32_t size() const { return end - begin; }
};

/// A lookup's bags. All are empty unless its offsets are sound.
struct Bags {
  const Pooling& pooling;
  std::uint32_t count;
  bool are_sound;

  __device__ Bag operator[](std::uint32_t bag) const {
    if (!are_sound) return {};
    return {steps::bag_begin(pooling, bag), steps::bag_begin(pooling, bag + 1)};
  }

  __device__ Bag around(std::uint32_t position) const {
    return (*this)[steps::partition_point(
        count, [&](std::uint32_t bag) { return position < steps::bag_begin(pooling, bag + 1); })];
  }
};

/// `address_bits` has every bit that is set in the address of any row.
__device__ inline steps::RowFormat with_alignment(steps::RowFormat format,
                                                  std::uintptr_t address_bits) {
  const bool is_plain = is_plain_float(format.dtype);
  const std::uintptr_t bits = address_bits | format.payload_bytes();
  format.aligned = format.elements % steps::kQuad == 0 &&
                   (bits & ((is_plain ? format.quad_bytes() : 4) - 1)) == 0;
  return format;
}

/// Gives the commonest formats a loop of their own, in which the format is a constant.
template <class TermAt>
__device__ steps::Sum sum_run(steps::RowFormat format, std::uint32_t quad, std::uint32_t begin,
                              std::uint32_t bag_end, TermAt term_at) {
  const std::uint32_t end = steps::run_end(begin, bag_end);
  const auto sum_as = [&](Dtype dtype) {
    return steps::sum_run({dtype, format.elements, true}, quad, begin, end, term_at);
  };
  switch (format.aligned ? format.dtype : Dtype::unknown) {
    case Dtype::float32:
      return sum_as(Dtype::float32);
    case Dtype::float16:
      return sum_as(Dtype::float16);
    case Dtype::bfloat:
      return sum_as(Dtype::bfloat);
    case Dtype::quint8_rowwise_f32:
      return sum_as(Dtype::quint8_rowwise_f32);
    case Dtype::quint4_rowwise_f16:
      return sum_as(Dtype::quint4_rowwise_f16);
    default:
      return steps::sum_run(format, quad, begin, end, term_at);
  }
}

/// Sums the later runs of long bags. `bag_around(position)` gives the bag that holds one of the
/// `count` positions.
template <class BagAround, class TermAt>
__device__ void sum_later_runs(const Operation& operation, BlockGroup blocks,
                               steps::RowFormat format, std::uint32_t count, BagAround bag_around,
                               TermAt term_at) {
  const std::uint32_t stretches = divide_rounding_up(count, steps::kRunLength);
  blocks.for_each_cell(stretches, format.quads(), [&](std::uint32_t stretch, std::uint32_t quad) {
    const std::uint32_t start = stretch * steps::kRunLength;
    const Bag bag = bag_around(start);
    const std::uint32_t begin = start + bag.begin % steps::kRunLength;
    if (begin == bag.begin || begin >= bag.end) return;
    operation.scratch.run_sums[std::size_t{stretch} * format.quads() + quad] =
        gpu::sum_run(format, quad, begin, bag.end, term_at);
  });
}

/// Adds a bag's later runs to the sum of its `first`.
template <std::uint32_t kRunsInFlight = steps::kInFlight>
__device__ steps::Sum join_bag(const Operation& operation, steps::RowFormat format, Bag bag,
                               std::uint32_t quad, const steps::Sum& first) {
  const auto run_sum = [&](std::uint32_t begin) {
    return operation.scratch.run_sums + std::size_t{begin / steps::kRunLength} * format.quads() +
           quad;
  };
  return steps::join_runs<kRunsInFlight>(first, bag.begin, bag.end, [&](std::uint32_t begin) {
    // One thread adds up all of a bag's runs, so each must be at hand when its turn comes.
    const std::uint32_t ahead = begin + 24 * steps::kRunLength;
    if (ahead < bag.end) prefetch_nearby(run_sum(ahead));
    return *run_sum(begin);
  });
}

template <class TermAt>
__device__ steps::Sum sum_bag(const Operation& operation, steps::RowFormat format, Bag bag,
                              std::uint32_t quad, TermAt term_at) {
  return join_bag(operation, format, bag, quad,
                  gpu::sum_run(format, quad, bag.begin, bag.end, term_at));
}

}  // namespace hotrow::gpu
