#pragma once

#include <cstddef>
#include <cstdint>

#include "hotrow/spec/operations.hpp"
#include "steps/decode.hpp"

namespace hotrow::steps {

/// Bags are summed in runs of this many positions, so that many threads can share a long one.
inline constexpr std::uint32_t kRunLength = 64;

/// Loads that a thread starts before it uses the first.
#ifdef __CUDA_ARCH__
inline constexpr std::uint32_t kInFlight = 4;
#else
inline constexpr std::uint32_t kInFlight = 1;
#endif

/// One position of a bag.
struct alignas(16) Term {
  /// Null for a row of zeros.
  const std::byte* row = nullptr;
  float weight = 1;
  bool is_padding = true;
};

/// One quad's sum over a run or a bag.
struct alignas(8) Sum {
  Quad values{{-0.0F, -0.0F, -0.0F, -0.0F}};  // The one start that keeps the sign of a lone zero.
  float weight = 0;
  std::uint32_t terms = 0;
};

/// Sums `term_at(position)` over [begin, end).
template <class TermAt>
HOTROW_HOST_DEVICE Sum sum_run(RowFormat format, std::uint32_t quad, std::uint32_t begin,
                               std::uint32_t end, TermAt term_at) {
  Sum sum;
  for (; begin < end; begin += kInFlight) {
    Term terms[kInFlight];
    std::uintptr_t any_row = 0;
    HOTROW_UNROLL
    for (std::uint32_t i = 0; i < kInFlight; ++i) {
      terms[i] = term_at(begin + i < end ? begin + i : begin);
      any_row |= reinterpret_cast<std::uintptr_t>(terms[i].row);
    }
    RawQuad raw[kInFlight] = {};  // Zero bytes decode to +0 in every format.
    // This test makes the compiler ask for all terms before it waits for one.
    if (any_row != 0) {
      HOTROW_UNROLL
      for (std::uint32_t i = 0; i < kInFlight; ++i) {
        if (begin + i < end && terms[i].row != nullptr)
          raw[i] = load_quad(format, terms[i].row, quad);
      }
    }
    HOTROW_UNROLL
    for (std::uint32_t i = 0; i < kInFlight; ++i) {
      if (begin + i >= end || terms[i].is_padding) continue;
      const Quad row = decode(format.dtype, raw[i]);
      sum.values =
          quad_of([&](int j) { return fmaf(terms[i].weight, row.of[j], sum.values.of[j]); });
      sum.weight += terms[i].weight;
      ++sum.terms;
    }
  }
  return sum;
}

HOTROW_HOST_DEVICE inline std::uint32_t run_end(std::uint32_t begin, std::uint32_t bag_end) {
  return bag_end - begin < kRunLength ? bag_end : begin + kRunLength;
}

/// Adds to a bag's first run each `later_run(its first position)`, in order.
template <std::uint32_t kAtOnce = kInFlight, class LaterRun>
HOTROW_HOST_DEVICE Sum join_runs(Sum sum, std::uint32_t begin, std::uint32_t end,
                                 LaterRun later_run) {
  for (begin += kRunLength; begin < end; begin += kAtOnce * kRunLength) {
    Sum runs[kAtOnce];
    HOTROW_UNROLL
    for (std::uint32_t i = 0; i < kAtOnce; ++i) {
      // Past the end, loading the first again costs less than a branch.
      runs[i] = later_run(begin + i * kRunLength < end ? begin + i * kRunLength : begin);
    }
    HOTROW_UNROLL
    for (std::uint32_t i = 0; i < kAtOnce; ++i) {
      if (begin + i * kRunLength >= end) break;
      sum.values = quad_of([&](int j) { return sum.values.of[j] + runs[i].values.of[j]; });
      sum.weight += runs[i].weight;
      sum.terms += runs[i].terms;
    }
  }
  return sum;
}

HOTROW_HOST_DEVICE inline Quad pooled_values(const Sum& sum, PoolingType type) {
  const bool is_mean = type == PoolingType::mean || type == PoolingType::weighted_mean;
  if (sum.terms == 0 || (is_mean && sum.weight == 0)) return {};
  return is_mean ? quad_of([&](int j) { return sum.values.of[j] / sum.weight; }) : sum.values;
}

HOTROW_HOST_DEVICE inline float weight_at(const Pooling& pooling, std::uint32_t position) {
  if (!is_weighted(pooling.type)) return 1;
  const Dtype dtype = pooling.weight_dtype;
  const std::uint32_t bits =
      load_bytes<1>(pooling.weights[position], element_bits(dtype) / 8).of[0];
  if (dtype == Dtype::float32) return float_from_bits(bits);
  return dtype == Dtype::float16 ? float_from_float16(bits) : float_from_bfloat(bits);
}

/// The first position of a bag; the offsets must be sound.
HOTROW_HOST_DEVICE inline std::uint32_t bag_begin(const Pooling& pooling, std::uint32_t bag) {
  return static_cast<std::uint32_t>(pooling.offsets.size != 0 ? pooling.offsets[bag]
                                                              : bag * pooling.hotness);
}

HOTROW_HOST_DEVICE inline bool offset_is_broken(const Indices& offsets, std::size_t index,
                                                std::size_t key_count) {
  const std::int64_t offset = offsets[index];
  if (index + 1 == offsets.size && offset != static_cast<std::int64_t>(key_count)) return true;
  return index == 0 ? offset != 0 : offset < offsets[index - 1];
}

}  // namespace hotrow::steps
