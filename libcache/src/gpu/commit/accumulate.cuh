#pragma once

#include <cstdint>

#include "gpu/commit/bags.cuh"
#include "gpu/commit/deltas.cuh"

// The sums of update_accumulate.
namespace hotrow::gpu {

/// Where each entry's sum is left for its table.
__device__ inline Rows sum_rows(const WriteOperation& write) {
  const std::size_t bytes = bytes_in_row(Dtype::float32, write.cache.format.elements);
  return {write.scratch.rows, write.key_count, bytes, bytes};
}

__device__ inline steps::Term delta_at(const WriteOperation& write, std::uint32_t place) {
  const std::byte* row = write.rows[write.scratch.deltas.ordered[place]];
  __builtin_assume(row != nullptr);
  return {row, 1, false};
}

__device__ __forceinline__ void sum_and_add(const WriteOperation& write, const BatchTotals& totals,
                                            steps::RowFormat format, steps::RowFormat deltas) {
  constexpr std::uint32_t kRunsInFlight = 8;  // One thread joins the hundreds of runs of a hot key.
  const Scratch& scratch = write.scratch;
  const auto term_at = [&](std::uint32_t place) { return delta_at(write, place); };
  const auto sum_of = [&](Bag bag, std::uint32_t quad) {
    const steps::Sum first =
        steps::sum_run(deltas, quad, bag.begin, steps::run_end(bag.begin, bag.end), term_at);
    return join_bag<kRunsInFlight>(write, deltas, bag, quad, first).values;
  };
  // The few keys with many deltas come first, or all would wait for them at the end.
#pragma unroll 1
  for (std::uint32_t pass = 0; pass < 2; ++pass) {
    const bool heavy = pass == 0;
    const std::uint32_t* list = heavy ? scratch.deltas.heavy_entries : scratch.listed.entries;
    claim_each_cell(
        write.progress->sums[pass], heavy ? kWarp : 2 * kWarp,
        heavy ? totals.heavy_entries : totals.listed_rows, format.quads(),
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

/// The same type, in a form from which the compiler sees that it can drop the quantised ones.
__device__ inline Dtype as_plain_float(Dtype dtype) {
  if (dtype == Dtype::float16) return Dtype::float16;
  return dtype == Dtype::bfloat ? Dtype::bfloat : Dtype::float32;
}

/// The stages after `make_room_for_bags`.
__device__ inline void accumulate(const WriteOperation& write, Stages& stages) {
  const steps::RowFormat format = with_alignment(write.cache.format, write.access_bytes);
  const steps::RowFormat deltas =
      with_alignment({as_plain_float(write.delta_dtype), format.elements},
                     reinterpret_cast<std::uintptr_t>(write.rows.data) | write.rows.stride);
  __builtin_assume(is_plain_float(format.dtype));
  const BatchTotals& totals = stages.await_totals();
  const std::uint32_t ordering_pieces = totals.grouped_deltas != 0 ? write.blocks : 0;

  stages.run(ordering_pieces, [&](BlockGroup blocks) { group_deltas(write, blocks); });
  stages.barrier();
  stages.run(ordering_pieces, [&](BlockGroup blocks) { order_deltas(write, totals, blocks); });
  stages.barrier();
  stages.run(totals.has_long_bags != 0 ? write.blocks : 0, [&](BlockGroup blocks) {
    sum_later_runs(
        write, blocks, deltas, totals.grouped_deltas,
        [&](std::uint32_t place) {
          return bag_at(write.scratch, write.scratch.deltas.ordered[place]);
        },
        [&](std::uint32_t place) { return delta_at(write, place); });
  });
  stages.barrier();
  // Most keys have one delta, and would spend their time on the checks of a general format.
  const steps::RowFormat usual{Dtype::float32, format.elements, true};
  const bool is_usual = format.aligned && deltas.aligned && format.dtype == usual.dtype &&
                        deltas.dtype == usual.dtype;
  stages.run(is_usual ? write.blocks : 0,
             [&](BlockGroup) { sum_and_add(write, totals, usual, usual); });
  stages.run(is_usual ? 0 : write.blocks,
             [&](BlockGroup) { sum_and_add(write, totals, format, deltas); });
}

}  // namespace hotrow::gpu
