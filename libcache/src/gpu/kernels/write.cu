#include "gpu/kernels.hpp"
#include "gpu/kernels/accumulate.cuh"
#include "gpu/kernels/address_order.cuh"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/launch.cuh"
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

/// Lists the distinct keys, a thread for each from the last one down. It touches only the context's
/// memory, so it runs before the turn.
__global__ void __launch_bounds__(kBlockThreads)
    collect_kernel(const __grid_constant__ WriteOperation write) {
  Progress& progress = current_progress(write);
  const std::uint32_t order = Crew::whole_grid().thread();
  const std::uint32_t position = write.key_count - 1 - order;
  const bool has_key = order < write.key_count;
  const bool sums = write.kind == OperationKind::update_accumulate;
  const steps::ResolvedKey key =
      has_key ? resolve_key(write, position) : steps::ResolvedKey{0, KeyClass::padding};
  if (key.kind == KeyClass::out_of_range) note_out_of_range(progress, position);
  const std::uint32_t twin = first_twin(key.id, key.kind == KeyClass::counted);
  const bool asks = key.kind == KeyClass::counted && twin == threadIdx.x;
  const std::uint32_t entry = asks ? sight(write, position, key.id, sums ? kNone : order) : kNone;
  if (sums) count_deltas(write, has_key ? position : kNone, twin, entry);
  const bool is_new = asks && entry == position;
  const std::uint32_t place = take_places_by_block(progress.listed_front, is_new ? 1 : 0);
  if (is_new) write.scratch.listed[place] = position;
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

/// Gives each entry its slot and the position of its last appearance, which sums have no use for.
__device__ void locate_entries(const WriteOperation& write, Turn& turn) {
  const steps::DirectoryRef& directory = write.cache.directory;
  std::uint32_t present = 0;
  std::uint32_t absent = 0;
  Crew::whole_grid().for_each(turn.progress->listed_front, [&](std::uint32_t item) {
    const std::uint32_t index = write.scratch.listed[item];
    Entry& entry = write.scratch.entries[index];
    const Place place = directory.geometry.place_of(entry.id);
    const std::uint32_t slot = directory.probe(entry.id, place);
    if (drains(write)) DrainMark(write.cache, entry.id).set();
    ++(slot == kNone ? absent : present);
    locate(entry, slot, write.key_count - 1 - entry.order, place);
    if (is_insert(write.kind) && !write.host_decides) {
      entry.next = link_into_set(write, index, place.set);
    }
  });
  add_warp(turn.pending.present, present);
  add_warp(turn.pending.absent, absent);
}

__device__ void copy_into_slots(const WriteOperation& write, const Turn& turn, Crew crew) {
  copy_each(write, crew, listed_count(turn), [&](std::uint32_t item) {
    const Entry& entry = listed_entry(write, turn, item);
    return entry.slot == kNone ? RowCopy{}
                               : RowCopy{write.rows[entry.position], write.cache.rows[entry.slot]};
  });
}

__device__ void insert(const WriteOperation& write, Turn& turn) {
  const InsertOptions& options = write.options;
  const auto report_eviction = [&](const steps::Admission& admission) {
    if (!admission.evicts || options.evicted_ids.empty()) return;
    options.evicted_ids[write.scratch.entries[admission.entry].position] = admission.evicted_id;
  };
  if (write.host_decides) {
    apply_placements(write, Crew::whole_grid(), report_eviction);
  } else {
    const ListedSets sets(write, turn);
    Crew::whole_grid().spread(sets.count(), [&](std::uint32_t item) {
      const std::uint32_t set = sets[item];
      if (set == kNone) return;
      settle(write, turn, write.scratch.entries, steps::list_of(write.cache.directory, set),
             turn.books.learner.insert_rule(options.follow_heuristic), kNone, report_eviction);
    });
  }
  turn.sync_and_read();
  if (options.evicted_rows.count != 0) {
    copy_each(write, Crew::whole_grid(), listed_count(turn), [&](std::uint32_t item) {
      const Entry& entry = listed_entry(write, turn, item);
      if (options.evicted_ids[entry.position] == write.cache.key_space.padding_id) return RowCopy{};
      return RowCopy{write.cache.rows[entry.slot], options.evicted_rows[entry.position]};
    });
    turn.sync_grid();
  }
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
  book(
      write, turn,
      [&](steps::JournalHeader& header) {
        header.follow_heuristic = write.options.follow_heuristic ? 1 : 0;
      },
      roles.movers.size != 0);
  if (roles.works) {
    if (write.kind == OperationKind::insert || write.kind == OperationKind::update)
      copy_into_slots(write, turn, roles.workers);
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

void launch_write(const WriteOperation& operation, std::uint32_t blocks, Stream stream) {
  launch_loosely(collect_kernel, operation, divide_rounding_up(operation.key_count, kBlockThreads),
                 stream);
  launch(
      operation.kind == OperationKind::update_accumulate ? write_kernel<true> : write_kernel<false>,
      operation, {blocks}, stream);
}

}  // namespace hotrow::gpu
