#include "gpu/commit/learn.cuh"
#include "gpu/commit/tiles.cuh"
#include "gpu/commit/write_through.cuh"
#include "gpu/kernels.hpp"

namespace hotrow::gpu {
namespace {

__device__ bool links_entries(const WriteOperation& write) {
  return is_insert(write.kind) && !write.host_decides;
}

__device__ void log_ids(const WriteOperation& write, const Commit& commit, BlockGroup blocks) {
  blocks.for_each(commit.journals() ? write.key_count : 0, [&](std::uint32_t position) {
    commit.record_id(write, position, resolve_key(write, position).id);
  });
}

/// Makes an entry for each listed cell, and lists that in its stead.
__device__ void locate_entries(const WriteOperation& write, Commit& commit, BlockGroup blocks) {
  const steps::DirectoryRef& directory = write.cache.directory;
  const RowList& list = write.scratch.listed;
  if (blocks.thread() == 0) write.progress->write = commit.cache.writes + 1;
  Presence presence;
  blocks.for_each(commit.totals.listed_rows, [&](std::uint32_t item) {
    const RowId id = list.ids[item];
    const std::uint32_t index = position_in_cell(write, list.entries[item]);
    const Place place = directory.geometry.place_of(id);
    const std::uint32_t next =
        links_entries(write) ? link_into_set(directory.heads, index, place.set) : kNone;
    const std::uint32_t slot = presence.count(directory.probe(id, place));
    // The copy of a prefetch's rows must still see the earlier stamps.
    if (write.kind != OperationKind::insert_from_uvm) commit.stamp(write, id);
    list.entries[item] = index;
    Entry& entry = write.scratch.entries[index];
    // The order of an accumulated entry is the count of its deltas.
    if (write.kind != OperationKind::update_accumulate)
      identify(entry, id, order_in_write(write, index), next);
    locate(entry, slot, index, place);
  });
  presence.add_to(commit.pending);
}

__device__ void settle_sets(const WriteOperation& write, Commit& commit, BlockGroup blocks) {
  const steps::DirectoryRef& directory = write.cache.directory;
  Entry* entries = write.scratch.entries;
  if (write.host_decides) {
    return apply_placements(
        write, blocks, [](std::uint32_t position, RowId) { return position; },
        [&](const steps::Admission& admission) {
          report_eviction(write, directory, entries, admission);
        });
  }
  const LinkedSets sets(write, write.scratch.listed.entries, commit.totals.listed_rows);
  blocks.spread(sets.count(), [&](std::uint32_t item) {
    const std::uint32_t set = sets[item];
    if (set != kNone)
      settle_insert(write, commit, directory, entries, steps::list_of(directory.heads, set));
  });
}

__device__ Entry& listed_entry(const WriteOperation& write, std::uint32_t item) {
  return write.scratch.entries[write.scratch.listed.entries[item]];
}

__device__ void copy_evicted_rows(const WriteOperation& write, BlockGroup blocks,
                                  std::uint32_t listed) {
  copy_each(write, blocks, listed, [&](std::uint32_t item) {
    return copy_of_evicted(write, write.cache.rows, listed_entry(write, item));
  });
}

__device__ void clear_cells(const WriteOperation& write, BlockGroup blocks) {
  blocks.for_each(write.hash_size / 4, [&](std::uint32_t quad) {
    reinterpret_cast<uint4*>(write.scratch.cells)[quad] = {kNone, kNone, kNone, kNone};
  });
}

/// Copies the rows to their slots, and leaves entries and lists as the next operation expects them.
__device__ void fill_slots(const WriteOperation& write, const Commit& commit, BlockGroup blocks) {
  copy_each(write, blocks, commit.totals.listed_rows, [&](std::uint32_t item) {
    Entry& listed = listed_entry(write, item);
    const Entry entry = listed;
    if (links_entries(write)) write.cache.directory.heads[entry.place.set] = 0;
    vacate(write, listed);
    if (write.kind == OperationKind::update_accumulate || entry.slot == kNone) return RowCopy{};
    if (write.kind != OperationKind::insert_from_uvm)
      return copy_to_slot(write, write.cache.rows, entry);
    return RowCopy{missed_row(write, commit, entry.id, write.route.fetches() ? item : kNone),
                   write.cache.rows[entry.slot]};
  });
  clear_cells(write, blocks);
}

/// Returns false if the insert has to go set by set instead.
__device__ bool insert_by_tiles(const WriteOperation& write, Stages& stages, Commit& commit,
                                const Tiling& tiling) {
  stages.run(write.blocks, [&](BlockGroup blocks) {
    log_ids(write, commit, blocks);
    assign_to_tiles(write, commit, blocks, tiling);
  });
  const bool fits = stages.await_totals().has_crowded_tile == 0;
  stages.run(write.blocks, [&](BlockGroup blocks) {
    if (!fits) return empty_tiles(write, blocks, tiling);
    clear_cells(write, blocks);
    settle_tiles(write, commit, blocks, tiling);
  });
  stages.barrier();
  return fits;
}

template <bool kAccumulates>
__device__ void write_by_entries(const WriteOperation& write, Stages& stages, Commit& commit,
                                 std::uint32_t listed) {
  stages.run(write.blocks, [&](BlockGroup blocks) {
    log_ids(write, commit, blocks);
    locate_entries(write, commit, blocks);
    if constexpr (kAccumulates) make_room_for_bags(write, blocks, listed);
  });
  stages.barrier();
  if constexpr (kAccumulates) {
    accumulate(write, stages);
  } else {
    stages.run(is_insert(write.kind) ? write.blocks : 0,
               [&](BlockGroup blocks) { settle_sets(write, commit, blocks); });
    stages.barrier();
    stages.run(reports_evicted_rows(write) ? write.blocks : 0,
               [&](BlockGroup blocks) { copy_evicted_rows(write, blocks, listed); });
  }
  stages.barrier();
  stages.run(write.blocks, [&](BlockGroup blocks) { fill_slots(write, commit, blocks); });
}

template <bool kAccumulates>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    write_kernel(const __grid_constant__ WriteOperation write) {
  __builtin_assume(kAccumulates == (write.kind == OperationKind::update_accumulate));
  Commit& commit = Commit::of_this_block();
  Stages stages(write);
  const std::uint32_t listed = write.progress->listed_rows;

  const Tiling tiling(write, listed);
  if (kAccumulates || tiling.tiles == 0 || !insert_by_tiles(write, stages, commit, tiling))
    write_by_entries<kAccumulates>(write, stages, commit, listed);

  const bool writes_tables = write.route.writes_tables() && listed != 0;
  stages.finish([&](steps::JournalHeader& header) {
    header.follow_heuristic = write.options.follow_heuristic ? 1 : 0;
    conclude_write(write, commit, !writes_tables);
  });
  stages.run_unlocked(writes_tables ? write.route.blocks : 0,
                      [&](BlockGroup blocks) { write_through(write, blocks); });
}

}  // namespace

std::uint32_t load_write_kernels(std::size_t shared_bytes) {
  load_kernel(write_kernel<true>);
  const std::size_t room = shared_bytes - load_kernel(write_kernel<false>).sharedSizeBytes;
  const auto tiles = std::min(static_cast<std::uint32_t>(room / sizeof(Tile)), kBlockWarps);
  allow_shared_bytes(write_kernel<false>, tiles * sizeof(Tile));
  return tiles;
}

void launch_write(const WriteOperation& write, Stream stream) {
  const bool accumulates = write.kind == OperationKind::update_accumulate;
  const std::uint32_t through = write.route.writes_tables() ? write.route.blocks : 0;
  launch(accumulates ? write_kernel<true> : write_kernel<false>, write,
         {std::max(write.blocks, through), kBlockThreads, write.tiles_per_block * sizeof(Tile)},
         stream);
}

}  // namespace hotrow::gpu
