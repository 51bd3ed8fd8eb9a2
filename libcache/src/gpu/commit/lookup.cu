#include "gpu/commit/learn.cuh"
#include "gpu/commit/pool.cuh"
#include "gpu/commit/stages.cuh"
#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

/// What one piece appends to a list in the scratch memory. It does that all at once, since the
/// length of the list takes an atomic only every 2 ns.
template <class Item>
struct PieceList {
  std::uint32_t count;
  Item items[kMostPieceKeys];

  __device__ void add(Item item) { items[atomicAdd(&count, 1)] = item; }
  __device__ void copy_to(Item* list) const {
    BlockGroup::this_block().for_each(count, [&](std::uint32_t at) { list[at] = items[at]; });
  }
};

struct PieceLists {
  PieceList<std::uint32_t> entered;
  PieceList<StagedKey> staged;
};

/// A miss does, and a hit in a sampled set.
__device__ bool needs_entry(const LookupOperation& lookup, const steps::Learner& learner,
                            const ProbedKey& key) {
  if (key.missed()) return lookup.cache.key_space.backed() || learner.learns();
  return key.hit() && learner.runs_trials() &&
         lookup.cache.directory.geometry.is_sampled(key.place.set);
}

/// For a whole warp: lowers the order of each needed entry to its key's position, and completes
/// those that nobody had met. Returns the key's staged row, or kNone.
__device__ std::uint32_t enter(const LookupOperation& lookup, Commit& commit, PieceLists& lists,
                               std::uint32_t position, const ProbedKey& key, bool is_needed) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t twin = first_twin_lane(key.id, is_needed);
  FoundEntry found{.staged_row = kNone};
  bool is_first = false;
  if (is_needed && twin == lane()) {
    found = find_entry(lookup, key.id);
    is_first = found.order > position &&
               atomicMin(&lookup.scratch.entries[found.index].order, position) == kNone;
  }
  if (is_first) {
    Entry& entry = lookup.scratch.entries[found.index];
    lists.entered.add(found.index | (key.hit() ? kWasResident : 0));
    locate(entry, key.slot, found.staged_row, key.place);
    if (found.staged_row != kNone) lookup.scratch.listed.entries[found.staged_row] = kNone;
    if (commit.cache.learner.learns())
      entry.next = link_into_set(directory.heads, found.index, key.place.set);
  }
  __syncwarp();
  add_warp(commit.pending.absent, is_first && key.missed() ? 1 : 0);
  count_by_table(lookup, position, &TableCounters::fetched_rows, is_first && key.missed());
  return __shfl_sync(kAllLanes, found.staged_row, static_cast<int>(twin));
}

/// For a whole warp: probes and counts a group of keys. A `find` then writes the rows that are not
/// staged, and a pooled lookup notes where all rows are.
template <bool kPools>
__device__ void look_up_group(const LookupOperation& lookup, Commit& commit, PieceLists& lists,
                              KeyGroup group) {
  const steps::Learner& learner = commit.cache.learner;
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t position = group.position();
  ProbedKey key = place_key(lookup, group);
  probe(lookup, key);
  if (!kPools && lookup.hits != nullptr) mark_hits(lookup, group, key.hit());
  const std::byte* row = key.hit() ? lookup.cache.rows[key.slot] : nullptr;
  if (lookup.kind != OperationKind::peek) {
    const bool touches = key.hit() && learner.counts_hits();
    const Stamp stamp = touches ? directory.stamp(key.slot) : 0;
    count_keys(lookup, commit, group, key);
    const bool is_needed = needs_entry(lookup, learner, key);
    if (__any_sync(kAllLanes, is_needed)) {
      const std::uint32_t staged = enter(lookup, commit, lists, position, key, is_needed);
      if (!kPools && key.missed() && is_still_good(lookup, commit, key.id, staged)) {
        lists.staged.add({position, staged});
      } else if (key.missed() && lookup.cache.key_space.backed()) {
        row = missed_row(lookup, commit, key.id, staged);
      }
    }
    if (touches) steps::touch_known(directory.stamp(key.slot), stamp, learner.now());
  }
  if constexpr (kPools) {
    if (group.has_key(lookup)) note_term(lookup, position, row, key.kind == KeyClass::padding);
  } else {
    __syncwarp();
    copy_rows(lookup,
              {row, row != nullptr || key.gives_zeros() ? lookup.output[position] : nullptr},
              group.lanes(lookup));
  }
}

template <bool kPools>
__device__ void look_up_keys(const LookupOperation& lookup, Commit& commit, BlockGroup blocks) {
  __shared__ PieceLists lists;
  __shared__ std::uint32_t firsts[2];
  if (threadIdx.x == 0) lists.entered.count = lists.staged.count = 0;
  if (blocks.thread() == 0 && commit.cache.learner.learns())
    lookup.progress->admission_limit = commit.cache.learner.heuristic.max_admissions;
  const std::uint32_t size = lookup.keys_per_warp;
  KeyGroup group = KeyGroup::read(lookup, blocks.warp() * size, size);
  __syncthreads();
  while (group.first < lookup.key_count) {
    const KeyGroup next = KeyGroup::read(lookup, group.first + blocks.warps() * size, size);
    look_up_group<kPools>(lookup, commit, lists, group);
    group = next;
  }
  __syncthreads();
  if (lists.entered.count + lists.staged.count == 0) return;
  if (threadIdx.x == 0) firsts[0] = atomicAdd(&lookup.progress->entered_keys, lists.entered.count);
  if (threadIdx.x == kWarp)
    firsts[1] = atomicAdd(&lookup.progress->staged_keys, lists.staged.count);
  __syncthreads();
  lists.entered.copy_to(lookup.scratch.entered + firsts[0]);
  lists.staged.copy_to(lookup.scratch.staged_keys + firsts[1]);
}

/// With `max_admissions`, a stage for each bit of the answer.
__device__ std::uint32_t find_last_order(const LookupOperation& lookup, Stages& stages,
                                         const BatchTotals& totals) {
  const auto misses_up_to = [&](std::uint32_t order, int bit) {
    std::uint32_t& misses = lookup.progress->earlier_misses[bit];
    stages.run(pieces_for(lookup, totals.entered_keys, kBlockThreads), [&](BlockGroup blocks) {
      std::uint32_t earlier = 0;
      blocks.for_each(totals.entered_keys, [&](std::uint32_t item) {
        const std::uint32_t index = lookup.scratch.entered[item];
        earlier += index < kWasResident && lookup.scratch.entries[index].order <= order ? 1 : 0;
      });
      add_warp(misses, earlier);
    });
    stages.await_totals();
    return load_relaxed(misses);
  };
  return last_admissible_order(lookup, totals.tally.absent, totals.admission_limit, misses_up_to);
}

/// Runs the trials and decides the admissions. It changes no row.
__device__ void learn(const LookupOperation& lookup, Commit& commit, BlockGroup blocks,
                      std::uint32_t last_order) {
  if (lookup.host_decides) {
    return apply_placements(
        lookup, blocks, [&](std::uint32_t, RowId id) { return find_entry(lookup, id).index; },
        [](const steps::Admission&) {});
  }
  if (threadIdx.x == 0) observe(lookup, commit);
  __syncthreads();
  const steps::Learner& learner = commit.cache.learner;
  if (!learner.learns()) return;
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t entered = commit.totals.entered_keys;
  const LinkedSets sets(lookup, lookup.scratch.entered, entered);
  const LinkedSets sampled(lookup, lookup.scratch.entered, entered, directory.geometry.trial_shift);
  const std::uint32_t settled = commit.totals.tally.absent != 0 ? sets.count() : 0;
  const std::uint32_t trials = learner.runs_trials() ? sampled.count() * kTrials : 0;
  // One list of work, so that no warp has to do both kinds.
  blocks.spread(trials + settled, [&](std::uint32_t item) {
    const bool is_trial = item < trials;
    const std::uint32_t set = is_trial ? sampled[item / kTrials] : sets[item - trials];
    if (set == kNone) return;
    const steps::SetList list = steps::list_of(directory.heads, set);
    if (is_trial) {
      run_trial(lookup, commit, lookup.scratch.entries, list, item % kTrials);
    } else {
      prefetch_for_settling(directory, set);
      settle_lookup(lookup, commit, lookup.scratch.entries, list, last_order);
    }
  });
}

__device__ void copy_staged_rows(const LookupOperation& lookup, const Commit& commit,
                                 BlockGroup blocks) {
  copy_each(lookup, blocks, commit.totals.staged_keys, [&](std::uint32_t item) {
    const StagedKey key = lookup.scratch.staged_keys[item];
    return RowCopy{staged_row(lookup, key.row), lookup.output[key.position]};
  });
}

/// Copies the admitted rows to their slots, and leaves entries and lists as the next operation
/// expects them.
__device__ void admit(const LookupOperation& lookup, const Commit& commit, BlockGroup blocks) {
  const Scratch& scratch = lookup.scratch;
  copy_each(lookup, blocks, commit.totals.entered_keys, [&](std::uint32_t item) {
    const std::uint32_t index = scratch.entered[item];
    const Entry entry = scratch.entries[index & ~kWasResident];
    if (commit.cache.learner.learns()) lookup.cache.directory.heads[entry.place.set] = 0;
    vacate(lookup, scratch.entries[index & ~kWasResident]);
    if (index >= kWasResident || entry.slot == kNone) return RowCopy{};
    return RowCopy{missed_row(lookup, commit, entry.id, entry.position),
                   lookup.cache.rows[entry.slot]};
  });
  // The fetch's list now holds only the entries that the commit has not met.
  blocks.for_each(commit.totals.listed_rows, [&](std::uint32_t item) {
    const std::uint32_t index = scratch.listed.entries[item];
    if (index != kNone) vacate(lookup, scratch.entries[index]);
  });
}

template <bool kPools>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    lookup_kernel(const __grid_constant__ LookupOperation lookup) {
  __builtin_assume(kPools == lookup.pools());
  if (makes_room_for_fetch(lookup)) return;
  Commit& commit = Commit::of_this_block();
  Stages stages(lookup, lookup.pooling.offsets.size);

  stages.run(lookup.probe_pieces, [&](BlockGroup blocks) {
    if constexpr (kPools) check_offsets(lookup, commit, blocks);
    look_up_keys<kPools>(lookup, commit, blocks);
  });
  const BatchTotals& totals = stages.await_totals();

  const std::uint32_t last_order = find_last_order(lookup, stages, totals);
  stages.run(
      pieces_for(lookup, totals.entered_keys, kPools ? kSetsPerPieceBesidePooling : kSetsPerPiece),
      [&](BlockGroup blocks) { learn(lookup, commit, blocks, last_order); });
  if constexpr (kPools) pool(lookup, stages, totals);
  stages.barrier();

  const std::uint32_t items = max(max(totals.entered_keys, totals.listed_rows), totals.staged_keys);
  stages.run(pieces_for(lookup, items, kSetsPerPiece), [&](BlockGroup blocks) {
    await_fetch();
    if constexpr (!kPools) copy_staged_rows(lookup, commit, blocks);
    admit(lookup, commit, blocks);
  });
  stages.finish([&](steps::JournalHeader& header) {
    await_fetch();  // The stream's next kernel waits for this one alone.
    conclude_lookup(lookup, commit, header);
    if constexpr (kPools) conclude_pooling(lookup, commit, header);
  });
}

}  // namespace

void load_lookup_kernels() {
  load_kernel(lookup_kernel<false>);
  load_kernel(lookup_kernel<true>);
}

void launch_lookup(const LookupOperation& lookup, Stream stream) {
  const std::uint32_t leaving =
      lookup.first_vacated != kNone ? kTicketFetchBlocks * kBlocksPerMultiprocessor : 0;
  launch(lookup.pools() ? lookup_kernel<true> : lookup_kernel<false>, lookup,
         {lookup.blocks + leaving}, stream);
}

}  // namespace hotrow::gpu
