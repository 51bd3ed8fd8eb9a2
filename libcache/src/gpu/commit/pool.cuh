#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "gpu/commit/bags.cuh"
#include "gpu/commit/stages.cuh"

// What only a pooled lookup does.
namespace hotrow::gpu {

__device__ inline void check_offsets(const LookupOperation& lookup, const Commit& commit,
                                     BlockGroup blocks) {
  const Indices& offsets = lookup.pooling.offsets;
  blocks.for_each(static_cast<std::uint32_t>(offsets.size), [&](std::uint32_t index) {
    if (commit.journals()) {
      commit.record_body(lookup.table_end_count + lookup.key_count + index) = offsets[index];
    }
    if (steps::offset_is_broken(offsets, index, lookup.key_count)) {
      atomicMax(&lookup.progress->first_broken_offset, ~index);
    } else if (index > 0 && offsets[index] > offsets[index - 1] + steps::kRunLength) {
      lookup.progress->has_long_bags = 1;
    }
  });
}

/// Notes a key's part in its bag, with a single store.
__device__ inline void note_term(const LookupOperation& lookup, std::uint32_t position,
                                 const std::byte* row, bool is_padding) {
  const steps::Term term{row, steps::weight_at(lookup.pooling, position), is_padding};
  reinterpret_cast<uint4*>(lookup.scratch.terms)[position] = cuda::std::bit_cast<uint4>(term);
}

/// The stages that sum the terms into the output.
__device__ inline void pool(const LookupOperation& lookup, Stages& stages,
                            const BatchTotals& totals) {
  const Pooling& pooling = lookup.pooling;
  const steps::RowFormat format = with_alignment(lookup.cache.format, lookup.access_bytes);
  const Bags bags{pooling, static_cast<std::uint32_t>(lookup.output.count),
                  totals.first_broken_offset == 0};
  const auto term_at = [&](std::uint32_t position) { return lookup.scratch.terms[position]; };
  const auto pieces_for_rows = [&](std::uint32_t rows) {
    return static_cast<std::uint32_t>(
        min(divide_rounding_up<std::uint64_t>(std::uint64_t{rows} * format.quads(), kBlockThreads),
            std::uint64_t{lookup.blocks}));
  };

  if (bags.are_sound && (totals.has_long_bags != 0 || pooling.hotness > steps::kRunLength)) {
    const auto bag_around = [&](std::uint32_t position) { return bags.around(position); };
    stages.run(pieces_for_rows(divide_rounding_up(lookup.key_count, steps::kRunLength)),
               [&](BlockGroup blocks) {
                 await_fetch();
                 sum_later_runs(lookup, blocks, format, lookup.key_count, bag_around, term_at);
               });
    stages.barrier();
  }
  // Bags differ in length, and some blocks come late from learning.
  stages.run(pieces_for_rows(bags.count), [&](BlockGroup) {
    await_fetch();
    claim_each_cell(lookup.progress->sums[0], kWarp, bags.count, format.quads(),
                    [&](std::uint32_t index, std::uint32_t quad) {
                      const Bag bag = bags[index];
                      if (bag.begin + quad < bag.end)
                        prefetch_nearby(lookup.scratch.terms + bag.begin + quad);
                      const steps::Sum sum = sum_bag(lookup, format, bag, quad, term_at);
                      steps::store_quad({pooling.output_dtype, format.elements},
                                        lookup.output[index], quad,
                                        steps::pooled_values(sum, pooling.type));
                    });
  });
}

/// For `finish_commit`.
__device__ inline void conclude_pooling(const LookupOperation& lookup, const Commit& commit,
                                        steps::JournalHeader& header) {
  const Indices& offsets = lookup.pooling.offsets;
  header.hotness = static_cast<std::uint32_t>(lookup.pooling.hotness);
  header.offsets = static_cast<std::uint32_t>(offsets.size);
  if (commit.totals.first_broken_offset == 0) return;
  const std::uint32_t index = ~commit.totals.first_broken_offset;
  report(lookup, {Fault::Kind::broken_offsets, index, offsets[index]});
}

}  // namespace hotrow::gpu
