#include "gpu/kernels.hpp"
#include "gpu/kernels/accumulate.cuh"
#include "gpu/kernels/address_order.cuh"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/tiles.cuh"
#include "gpu/kernels/transfer.cuh"

namespace hotrow::gpu {
namespace {

/// For a whole block: the lowest thread known to have the same id as this one. Most repeats of a
/// hot key are found, and those never reach global memory.
__device__ std::uint32_t first_twin(RowId id, bool takes_part) {
  constexpr std::uint32_t kCells = 4 * kBlockThreads;
  __shared__ RowId ids[kBlockThreads];
  __shared__ alignas(16) std::uint32_t cells[kCells];
  reinterpret_cast<uint4*>(cells)[threadIdx.x] = {kNone, kNone, kNone, kNone};
  ids[threadIdx.x] = id;
  __syncthreads();
  std::uint32_t& cell = cells[mix64(id) % kCells];
  if (takes_part) atomicMin(&cell, threadIdx.x);
  __syncthreads();
  return takes_part && ids[cell] == id ? cell : threadIdx.x;
}

/// Lists the cells and ids of the distinct keys, a thread for each key from the last one down. It
/// touches only the context's memory, so it runs before the turn.
__global__ void __launch_bounds__(kBlockThreads)
    collect_kernel(const __grid_constant__ WriteOperation write) {
  Progress& progress = current_progress(write);
  const std::uint32_t order = Crew::whole_grid().thread();
  const std::uint32_t position = order_in_write(write, order);
  const bool has_key = order < write.key_count;
  const bool sums = write.kind == OperationKind::update_accumulate;
  const steps::ResolvedKey key =
      has_key ? resolve_key(write, position) : steps::ResolvedKey{0, KeyClass::padding};
  if (key.kind == KeyClass::out_of_range) note_out_of_range(progress, position);
  const std::uint32_t twin = first_twin(key.id, key.kind == KeyClass::counted);
  const bool asks = key.kind == KeyClass::counted && twin == threadIdx.x;
  std::uint32_t entry = kNone;
  std::uint32_t cell = 0;
  if (asks) {
    const auto [path, index] = sight(write, position, key.id);
    if (!sums && index < position) atomicMax(path.cell(), path.flip(position));
    entry = index;
    cell = path.cell() - write.scratch.cells;
  }
  if (sums) count_deltas(write, has_key ? position : kNone, twin, entry);
  const bool is_new = asks && entry == position;
  const std::uint32_t place = take_places_by_block(progress.listed_front, is_new ? 1 : 0);
  if (is_new) {
    write.scratch.listed[place] = cell;
    write.scratch.listed_ids[place] = key.id;
  }
  if (!has_key) return;
  const Span<RowId>& evicted_ids = write.options.evicted_ids;
  if (!evicted_ids.empty()) evicted_ids[position] = write.cache.key_space.padding_id;
}

__device__ void log_ids(const WriteOperation& write, const Turn& turn) {
  Crew::whole_grid().for_each(write.key_count, [&](std::uint32_t position) {
    turn.record_id(write, position, resolve_key(write, position).id);
  });
}

__device__ bool drains(const WriteOperation& write) {
  return is_update(write.kind) && write.cache.writes_through;
}

/// Makes an entry for each listed cell, and lists that in its stead.
__device__ void locate_entries(const WriteOperation& write, Turn& turn) {
  const steps::DirectoryRef& directory = write.cache.directory;
  Presence presence;
  Crew::whole_grid().for_each(turn.progress->listed_front, [&](std::uint32_t item) {
    const auto [id, index] = collected_key(write, item);
    const Place place = directory.geometry.place_of(id);
    const bool links = is_insert(write.kind) && !write.host_decides;
    const std::uint32_t next = links ? link_into_set(directory.heads, index, place.set) : kNone;
    const std::uint32_t slot = presence.count(directory.probe(id, place));
    if (drains(write)) DrainMark(write.cache, id).set();
    write.scratch.listed[item] = index;
    Entry& entry = write.scratch.entries[index];
    if (write.kind == OperationKind::update_accumulate) {
      entry.id = id;  // Its order is the count of its deltas.
    } else {
      identify(entry, id, order_in_write(write, index), next);
    }
    locate(entry, slot, index, place);
  });
  presence.add_to(turn);
}

__device__ void insert(const WriteOperation& write, Turn& turn) {
  const steps::DirectoryRef& directory = write.cache.directory;
  Entry* entries = write.scratch.entries;
  if (write.host_decides) {
    apply_placements(write, Crew::whole_grid(), [&](const steps::Admission& admission) {
      report_eviction(write, directory, entries, admission);
    });
  } else {
    const ListedSets sets(write, turn);
    Crew::whole_grid().spread(sets.count(), [&](std::uint32_t item) {
      const std::uint32_t set = sets[item];
      if (set != kNone)
        settle_insert(write, turn, directory, entries, steps::list_of(directory.heads, set));
    });
  }
  turn.sync_and_read();
  if (!reports_evicted_rows(write)) return;
  copy_each(write, Crew::whole_grid(), listed_count(turn), [&](std::uint32_t item) {
    return copy_of_evicted(write, write.cache.rows, listed_entry(write, turn, item));
  });
  turn.sync_grid();
}

__device__ void book_write(const WriteOperation& write, Turn& turn, bool rows_will_cross) {
  book(
      write, turn,
      [&](steps::JournalHeader& header) {
        header.follow_heuristic = write.options.follow_heuristic ? 1 : 0;
      },
      rows_will_cross);
}

/// Returns false if the insert has to go set by set instead.
__device__ bool try_tiles(const WriteOperation& write, Turn& turn) {
  const Tiling tiling(write, turn.progress->listed_front);
  if (tiling.tiles == 0 || !deal_to_tiles(write, turn, tiling)) return false;
  clear_cells(write, Crew::whole_grid());
  insert_by_tiles(write, turn, tiling);
  turn.sync_and_read();
  book_write(write, turn, false);
  Turn::release(write);
  return true;
}

__device__ Transfer transfer_of(const WriteOperation& write, Turn& turn) {
  if (write.kind == OperationKind::insert_from_uvm)
    return {write, turn, Job::read, write.cache.rows, RowAt::slot};
  if (write.kind == OperationKind::update_accumulate)
    return {write, turn, Job::add, sum_rows(write), RowAt::entry};
  const ConstRows& given = write.rows;
  return {write,
          turn,
          Job::write,
          {const_cast<std::byte*>(given.data), given.count, given.row_bytes, given.stride},
          RowAt::position};
}

/// For the movers of an update, once all its rows are in the tables.
__device__ void end_drain(const WriteOperation& write, const Turn& turn, Crew movers) {
  // A lookup that finds a mark gone reads the row at once.
  cuda::atomic_thread_fence(kRelease, cuda::thread_scope_device);
  movers.for_each(listed_count(turn), [&](std::uint32_t item) {
    DrainMark(write.cache, listed_entry(write, turn, item).id).clear();
  });
  __syncthreads();
  if (threadIdx.x == 0) add_releasing(write.cache.state->draining_blocks, ~0U);
}

/// The last stage, once all is counted: rows go to the slots, and to or from the tables.
__device__ void move_rows(const WriteOperation& write, Turn& turn) {
  const bool reads = write.kind == OperationKind::insert_from_uvm;
  const Roles roles(write.route, reads || drains(write) ? listed_count(turn) : 0);
  const bool leaves_drain = !reads && roles.movers.size != 0;
  if (roles.sorts) sort_by_address(write, turn);
  if (leaves_drain && Crew::whole_grid().thread() == 0)
    write.cache.state->draining_blocks = roles.movers.size;
  book_write(write, turn, roles.movers.size != 0);
  if (roles.works) {
    if (write.kind == OperationKind::insert || write.kind == OperationKind::update) {
      copy_each(write, roles.workers, listed_count(turn), [&](std::uint32_t item) {
        return copy_to_slot(write, write.cache.rows, listed_entry(write, turn, item));
      });
    }
    drop_entries(write, turn, roles.workers, is_insert(write.kind) && !write.host_decides);
  }
  if (!reads || !roles.moves) Turn::release(write);
  if (!roles.moves) return;

  transfer_of(write, turn).run(roles);
  roles.movers.sync(turn.progress->mover_arrivals);
  if (roles.movers.thread() == 0) close_mailbox(write, turn, *turn.progress);
  if (reads) {
    Turn::release(write);
  } else {
    end_drain(write, turn, roles.movers);
  }
}

template <bool kAccumulates>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    write_kernel(const __grid_constant__ WriteOperation write) {
  __builtin_assume(kAccumulates == (write.kind == OperationKind::update_accumulate));
  await_stream();
  Turn& turn = Turn::take(write);
  if (turn.journals()) log_ids(write, turn);
  if (!kAccumulates && try_tiles(write, turn)) return;
  locate_entries(write, turn);
  if constexpr (kAccumulates) make_room_for_bags(write, turn);
  turn.sync_and_read();
  if constexpr (kAccumulates) {
    accumulate(write, turn);
  } else if (is_insert(write.kind)) {
    insert(write, turn);
  }
  move_rows(write, turn);
}

}  // namespace

std::uint32_t prepare_tiles(std::size_t shared_bytes) {
  constexpr const char* kWhat = "loading the kernels";
  cudaFuncAttributes kernel{};
  check_cuda(cudaFuncGetAttributes(&kernel, write_kernel<false>), kWhat);
  const std::size_t room = shared_bytes - kernel.sharedSizeBytes;
  const auto tiles = std::min(static_cast<std::uint32_t>(room / sizeof(Tile)), kBlockWarps);
  check_cuda(cudaFuncSetAttribute(write_kernel<false>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(tiles * sizeof(Tile))),
             kWhat);
  return tiles;
}

void launch_write(const WriteOperation& operation, std::uint32_t blocks, Stream stream) {
  launch_loosely(collect_kernel, operation, divide_rounding_up(operation.key_count, kBlockThreads),
                 stream);
  launch(
      operation.kind == OperationKind::update_accumulate ? write_kernel<true> : write_kernel<false>,
      operation, {blocks, operation.tiles_per_block * sizeof(Tile)}, stream);
}

}  // namespace hotrow::gpu
