#pragma once

#include <cstdint>

#include "gpu/kernels/bags.cuh"
#include "gpu/kernels/deltas.cuh"

// The sums of update_accumulate.
namespace hotrow::gpu {

/// Where each entry's sum is left for its table.
__device__ inline Rows sum_rows(const WriteOperation& write) {
  const std::size_t bytes = bytes_in_row(Dtype::float32, write.cache.format.elements);
  return {write.scratch.rows, write.key_count, bytes, bytes};
}

__device__ __forceinline__ void sum_and_add(const WriteOperation& write, Turn& turn,
                                            steps::RowFormat format, steps::RowFormat deltas) {
  constexpr std::uint32_t kRunsInFlight = 8;  // One thread joins the hundreds of runs of a hot key.
  const Scratch& scratch = write.scratch;
  const auto term_at = [&](std::uint32_t place) {
    return steps::Term{write.rows[scratch.ordered[place]], 1, false};
  };
  if (turn.known.has_long_bags != 0) {
    const auto bag_around = [&](std::uint32_t place) {
      return bag_of(scratch.entries[scratch.sources[scratch.ordered[place]]]);
    };
    sum_later_runs(write, deltas, turn.known.grouped_deltas, bag_around, term_at);
    turn.arrive();
  }
  const auto sum_of = [&](Bag bag, std::uint32_t quad) {
    const steps::Sum first = gpu::sum_run(deltas, quad, bag.begin, bag.end, term_at);
    if (bag.size() > steps::kRunLength) await(turn.progress->arrived_blocks, gridDim.x);
    return join_bag<kRunsInFlight>(write, deltas, bag, quad, first).values;
  };
  // The few keys with many deltas come first, or all would wait for them at the end.
#pragma unroll 1
  for (std::uint32_t pass = 0; pass < 2; ++pass) {
    const bool heavy = pass == 0;
    const std::uint32_t* list = heavy ? scratch.heavy_entries : scratch.listed;
    claim_each_cell(
        turn.progress->sums[pass], heavy ? kWarp : 2 * kWarp,
        heavy ? turn.known.heavy_entries : listed_count(turn), format.quads(),
        [&](std::uint32_t item, std::uint32_t quad) {
          const std::uint32_t index = list[item];
          const Entry entry = scratch.entries[index];
          if ((bag_of(entry).size() > kLightBag) != heavy || !is_summed(write, entry)) return;
          const steps::Quad sum =
              bag_of(entry).size() == 0
                  ? steps::decode(deltas.dtype, steps::load_quad(deltas, write.rows[index], quad))
                  : sum_of(bag_of(entry), quad);
          if (entry.slot != kNone)
            steps::add_to_quad(format, write.cache.rows[entry.slot], quad, sum);
          if (write.cache.writes_through)
            steps::store_quad({Dtype::float32, format.elements}, sum_rows(write)[index], quad, sum);
        });
  }
}

/// After `make_room_for_bags` and a barrier.
__device__ inline void accumulate(const WriteOperation& write, Turn& turn) {
  order_deltas(write, turn);
  const Rows& rows = write.cache.rows;
  const steps::RowFormat format = with_alignment(write.cache.format, rows.data, rows.stride);
  const steps::RowFormat deltas =
      with_alignment({write.delta_dtype, format.elements}, write.rows.data, write.rows.stride);
  __builtin_assume(is_plain_float(format.dtype) && is_plain_float(deltas.dtype));
  // Most keys have one delta, and would spend their time on the checks of a general format.
  if (format.aligned && deltas.aligned && format.dtype == Dtype::float32 &&
      deltas.dtype == Dtype::float32) {
    const steps::RowFormat usual{Dtype::float32, format.elements, true};
    sum_and_add(write, turn, usual, usual);
  } else {
    sum_and_add(write, turn, format, deltas);
  }
  // Only the movers need other blocks' sums.
  if (write.cache.writes_through) turn.sync_grid();
}

}  // namespace hotrow::gpu
