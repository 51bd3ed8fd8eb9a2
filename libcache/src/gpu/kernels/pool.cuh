#pragma once

#include <cstdint>

#include "gpu/kernels/bags.cuh"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/source.cuh"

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

/// For `book`.
__device__ inline void conclude_pooling(const LookupOperation& lookup, const Turn& turn,
                                        steps::JournalHeader& header) {
  const Indices& offsets = lookup.pooling.offsets;
  header.hotness = static_cast<std::uint32_t>(lookup.pooling.hotness);
  header.offsets = static_cast<std::uint32_t>(offsets.size);
  if (turn.known.first_broken_offset == 0) return;
  const std::uint32_t index = ~turn.known.first_broken_offset;
  report(lookup, {Fault::Kind::broken_offsets, index, offsets[index]});
}

__device__ inline bool has_long_bags(const LookupOperation& lookup, const Turn& turn) {
  return turn.known.has_long_bags != 0 || lookup.pooling.hotness > steps::kRunLength;
}

__device__ inline bool can_pool_while_fetching(const LookupOperation& lookup, const Turn& turn) {
  return !has_long_bags(lookup, turn) && lookup.cache.format.quads() <= kBlockThreads;
}

/// The lanes that ask about the same bag together share its positions.
__device__ inline bool rows_have_landed(const LookupOperation& lookup, Bag bag) {
  const std::uint32_t peers =
      __match_any_sync(__activemask(), std::uint64_t{bag.begin} << 32 | bag.end);
  bool landed = true;
  for (std::uint32_t position = bag.begin + __popc(peers & lanes_below()); position < bag.end;
       position += __popc(peers)) {
    const Source source{lookup.scratch.sources[position]};
    if (source.kind() == Source::cache || source.kind() == Source::none) continue;
    landed = landed &&
             Source{load_relaxed(lookup.scratch.sources[source.index()])}.kind() == Source::landed;
  }
  if (!__all_sync(peers, landed)) return false;
  cuda::atomic_thread_fence(kAcquire, cuda::thread_scope_device);
  __syncwarp(peers);
  return true;
}

/// Calls `try_cell(bag, quad)` for each cell until it returns true. Each thread goes round its next
/// few cells, so that one whose rows are late holds up no other.
template <class TryCell>
__device__ void retry_each_cell(Crew crew, std::uint32_t bags, std::uint32_t quads, bool may_fail,
                                TryCell try_cell) {
  constexpr unsigned kPauseNanoseconds = 500;
  const std::uint32_t lap = may_fail ? 32 * crew.threads() / quads : bags;
  for (std::uint32_t first = 0; first < bags; first += lap) {
    for (std::uint32_t waiting = ~0U; waiting != 0;) {
      const std::uint32_t wanted = waiting;
      std::uint32_t bit = 1;
      waiting = 0;
      crew.for_each_cell(min(lap, bags - first), quads,
                         [&](std::uint32_t item, std::uint32_t quad) {
                           if ((!may_fail || (wanted & bit) != 0) && !try_cell(first + item, quad))
                             waiting |= bit;
                           bit <<= 1;
                         });
      if (waiting == wanted) __nanosleep(kPauseNanoseconds);
    }
  }
}

/// Unless it is `while_fetching`, the crew is the whole grid.
__device__ inline void pool_bags(const LookupOperation& lookup, const Turn& turn, Crew crew,
                                 bool while_fetching) {
  const Pooling& pooling = lookup.pooling;
  const steps::RowFormat format =
      with_alignment(lookup.cache.format, lookup.cache.rows.data, lookup.cache.rows.stride);
  const Bags bags{pooling, static_cast<std::uint32_t>(lookup.output.count),
                  turn.known.first_broken_offset == 0};
  const auto term_at = [&](std::uint32_t position) { return lookup.scratch.terms[position]; };
  if (bags.are_sound && has_long_bags(lookup, turn)) {
    const auto bag_around = [&](std::uint32_t position) { return bags.around(position); };
    sum_later_runs(lookup, format, lookup.key_count, bag_around, term_at);
    turn.sync_grid();
  }
  const auto try_cell = [&](std::uint32_t index, std::uint32_t quad) {
    const Bag bag = bags[index];
    if (while_fetching && !rows_have_landed(lookup, bag)) return false;
    if (while_fetching) {
      prefetch_first_run(format, bag, quad, term_at);
    } else if (bag.begin + quad < bag.end) {
      prefetch_nearby(lookup.scratch.terms + bag.begin + quad);
    }
    const steps::Sum sum = sum_bag(lookup, format, bag, quad, term_at);
    steps::store_quad({pooling.output_dtype, format.elements}, lookup.output[index], quad,
                      steps::pooled_values(sum, pooling.type));
    return true;
  };
  retry_each_cell(crew, bags.count, format.quads(), while_fetching, try_cell);
}

}  // namespace hotrow::gpu
