#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/device/block_group.cuh"

namespace hotrow::gpu {

/// One lane's row. A null `from` writes zeros; a null `to` does nothing.
struct RowCopy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
};

/// Rows are read once, so they are the first to leave the caches, which keeps the sets there.
template <class Word>
__device__ Word load_or_zero(const Word* from, bool wanted) {
  return wanted ? __ldcs(from) : Word{};
}

/// Spelled out, since the compiler otherwise waits for each load to move it to other registers.
__device__ inline uint4 load_or_zero(const uint4* from, bool wanted) {
  uint4 word{};
  asm volatile(
      "{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0;"
      "  @wanted ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(word.x), "+r"(word.y), "+r"(word.z), "+r"(word.w)
      : "l"(from), "r"(wanted ? 1U : 0U)
      : "memory");
  return word;
}

/// The lanes walk the rows as one run of words, so that rows of any size are read coalesced.
template <class Word>
__device__ void copy_words(RowCopy mine, std::uint32_t rows, std::uint32_t row_words) {
  constexpr int kInFlight = 4;
  // Exact for numbers up to a warp's, and a tenth of an integer division's instructions.
  const auto rows_in = [&](std::uint32_t words) {
    return static_cast<std::uint32_t>(
        __fdividef(static_cast<float>(words) + 0.5F, static_cast<float>(row_words)));
  };
  const std::uint32_t row_step = rows_in(kWarp);
  const std::uint32_t column_step = kWarp - row_step * row_words;
  std::uint32_t row = rows_in(lane());
  std::uint32_t column = lane() - row * row_words;
  const auto of_row = [&](const std::byte* pointer) {
    return __shfl_sync(kAllLanes, reinterpret_cast<std::uintptr_t>(pointer), row);
  };
  for (std::uint32_t word = 0; word < rows * row_words; word += kInFlight * kWarp) {
    std::uintptr_t sources[kInFlight];
    std::uintptr_t targets[kInFlight];
    bool reads[kInFlight];
    bool writes[kInFlight];
    // All shuffles come before the first load, or the compiler waits for loads between them.
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const std::uintptr_t from = of_row(mine.from);
      const std::uintptr_t to = of_row(mine.to);
      writes[i] = row < rows && to != 0;
      reads[i] = writes[i] && from != 0;
      sources[i] = from + column * sizeof(Word);
      targets[i] = to + column * sizeof(Word);
      column += column_step;
      row += row_step + (column >= row_words ? 1 : 0);
      column -= column >= row_words ? row_words : 0;
    }
    Word words[kInFlight];
    // NOLINTBEGIN(performance-no-int-to-ptr): a shuffle carries integers.
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      words[i] = load_or_zero(reinterpret_cast<const Word*>(sources[i]), reads[i]);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (writes[i]) __stcs(reinterpret_cast<Word*>(targets[i]), words[i]);
    }
    // NOLINTEND(performance-no-int-to-ptr)
  }
}

/// Not inlined, which keeps the kernels small.
__device__ __noinline__ inline void copy_narrow_words(RowCopy mine, std::uint32_t rows,
                                                      std::uint32_t row_bytes,
                                                      std::uint32_t access_bytes) {
  switch (access_bytes) {
    case 8:
      return copy_words<uint2>(mine, rows, row_bytes / 8);
    case 4:
      return copy_words<std::uint32_t>(mine, rows, row_bytes / 4);
    case 2:
      return copy_words<std::uint16_t>(mine, rows, row_bytes / 2);
    default:
      return copy_words<std::uint8_t>(mine, rows, row_bytes);
  }
}

/// Copies the rows of a warp's first `rows` lanes.
__device__ inline void copy_rows(RowCopy mine, std::uint32_t rows, std::uint32_t row_bytes,
                                 std::uint32_t access_bytes) {
  if (!__any_sync(kAllLanes, mine.to != nullptr)) return;
  if (access_bytes == 16) return copy_words<uint4>(mine, rows, row_bytes / 16);
  copy_narrow_words(mine, rows, row_bytes, access_bytes);
}

__device__ inline void copy_rows(const Operation& operation, RowCopy mine, std::uint32_t rows) {
  copy_rows(mine, rows, static_cast<std::uint32_t>(operation.cache.rows.row_bytes),
            operation.access_bytes);
}

/// For a whole warp: copies `bytes`, rounded up to 16, between addresses that are aligned to that.
/// It has twice as much in flight as a copy of rows, which the link's latency calls for.
__device__ inline void copy_bytes(const std::byte* from, std::byte* to, std::uint32_t bytes) {
  constexpr std::uint32_t kInFlight = 8;
  const std::uint32_t count = divide_rounding_up<std::uint32_t>(bytes, sizeof(uint4));
  for (std::uint32_t first = lane(); first - lane() < count; first += kInFlight * kWarp) {
    const uint4* sources = reinterpret_cast<const uint4*>(from) + first;
    uint4* targets = reinterpret_cast<uint4*>(to) + first;
    uint4 words[kInFlight];
#pragma unroll
    for (std::uint32_t i = 0; i < kInFlight; ++i)
      words[i] = load_or_zero(sources + i * kWarp, first + i * kWarp < count);
#pragma unroll
    for (std::uint32_t i = 0; i < kInFlight; ++i) {
      if (first + i * kWarp < count) targets[i * kWarp] = words[i];
    }
  }
}

__device__ inline std::byte* staged_row(const Operation& operation, std::uint32_t item) {
  return operation.scratch.rows + item * operation.cache.rows.row_bytes;
}

/// Carries out `copy_at(item)` for each item below `count`.
template <class CopyAt>
__device__ void copy_each(const Operation& operation, BlockGroup blocks, std::uint32_t count,
                          CopyAt copy_at) {
  blocks.for_each_group(count, blocks.group_for(count),
                        [&](std::uint32_t item, std::uint32_t lanes) {
                          copy_rows(operation, item == kNone ? RowCopy{} : copy_at(item), lanes);
                        });
}

}  // namespace hotrow::gpu
