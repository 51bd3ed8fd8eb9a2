#pragma once

#include <cstdint>

#include "gpu/kernels/bags.cuh"
#include "gpu/kernels/probe.cuh"

// The stages that only a pooled lookup has.
namespace hotrow::gpu {

__device__ inline void check_offsets(const LookupOperation& lookup, Turn& turn) {
  const Indices& offsets = lookup.pooling.offsets;
  Crew::whole_grid().for_each(static_cast<std::uint32_t>(offsets.size), [&](std::uint32_t index) {
    if (turn.journals()) {
      turn.record_body(lookup.table_end_count + lookup.key_count + index) = offsets[index];
    }
    if (steps::offset_is_broken(offsets, index, lookup.key_count)) {
      atomicMax(&turn.progress->first_broken_offset, ~index);
    } else if (index > 0 && offsets[index] > offsets[index - 1] + steps::kRunLength) {
      turn.progress->has_long_bags = 1;
    }
  });
}

__device__ inline bool has_long_bags(const LookupOperation& lookup, const Turn& turn) {
  return turn.known.has_long_bags != 0 || lookup.pooling.hotness > steps::kRunLength;
}

__device__ inline bool can_pool_while_fetching(const LookupOperation& lookup, const Turn& turn) {
  return !has_long_bags(lookup, turn) && lookup.cache.format.quads() <= kBlockThreads;
}

__device__ inline bool rows_have_landed(const LookupOperation& lookup, Bag bag) {
  for (std::uint32_t position = bag.end; position-- > bag.begin;) {
    const Source source{lookup.scratch.sources[position]};
    if (source.kind() == Source::cache || source.kind() == Source::none) continue;
    const DeviceAtomic<std::uint32_t> word(lookup.scratch.sources[source.index()]);
    if (Source{word.load(kRelaxed)}.kind() != Source::landed) return false;
  }
  cuda::atomic_thread_fence(kAcquire, cuda::thread_scope_device);
  return true;
}

/// Unless it is `while_fetching`, the crew is the whole grid.
__device__ inline void pool_bags(const LookupOperation& lookup, const Turn& turn, Crew crew,
                                 bool while_fetching) {
  const Pooling& pooling = lookup.pooling;
  const steps::RowFormat format =
      with_alignment(lookup.cache.format, lookup.cache.rows.data, lookup.cache.rows.stride);
  const auto bags = static_cast<std::uint32_t>(lookup.output.count);
  const bool broken = turn.known.first_broken_offset != 0;
  const auto bag_at = [&](std::uint32_t bag) {
    return broken ? Bag{} : Bag{steps::bag_begin(pooling, bag), steps::bag_begin(pooling, bag + 1)};
  };
  const auto term_at = [&](std::uint32_t position) { return lookup.scratch.terms[position]; };
  if (!broken && has_long_bags(lookup, turn)) {
    const auto bag_around = [&](std::uint32_t position) {
      return bag_at(steps::partition_point(
          bags, [&](std::uint32_t bag) { return position < steps::bag_begin(pooling, bag + 1); }));
    };
    sum_later_runs(lookup, format, lookup.key_count, bag_around, term_at);
    turn.sync_grid();
  }
  // Each thread goes round its next few bags, and takes those whose rows have landed.
  constexpr unsigned kPauseNanoseconds = 500;
  const std::uint32_t lap = while_fetching ? 32 * crew.threads() / format.quads() : bags;
  for (std::uint32_t first = 0; first < bags; first += lap) {
    for (std::uint32_t waiting = ~0U; waiting != 0;) {
      const std::uint32_t wanted = waiting;
      std::uint32_t bit = 1;
      waiting = 0;
      crew.for_each_cell(
          min(lap, bags - first), format.quads(), [&](std::uint32_t item, std::uint32_t quad) {
            const std::uint32_t own_bit = bit;
            bit <<= 1;
            if (while_fetching && (wanted & own_bit) == 0) return;
            const Bag bag = bag_at(first + item);
            if (while_fetching && !rows_have_landed(lookup, bag)) {
              waiting |= own_bit;
              return;
            }
            if (bag.begin + quad < bag.end)
              prefetch_nearby(lookup.scratch.terms + bag.begin + quad);
            const steps::Sum sum = sum_bag(lookup, format, bag, quad, term_at);
            steps::store_quad({pooling.output_dtype, format.elements}, lookup.output[first + item],
                              quad, steps::pooled_values(sum, pooling.type));
          });
      if (waiting == wanted) __nanosleep(kPauseNanoseconds);
    }
  }
}

}  // namespace hotrow::gpu
