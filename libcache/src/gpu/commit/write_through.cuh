#pragma once

#include <cstdint>

#include "gpu/commit/accumulate.cuh"
#include "gpu/fetch/transfer.cuh"

// An update holds the lock only until the cache has its rows, which then go on to the tables. A
// small lookup may run meanwhile, and waits only if it misses one of them; every other commit waits
// for all.
namespace hotrow::gpu {

/// By entry.
__device__ inline ConstRows written_rows(const WriteOperation& write) {
  if (write.route.job == Job::write) return write.rows;
  const Rows sums = sum_rows(write);
  return {sums.data, sums.count, sums.row_bytes, sums.stride};
}

/// For a whole warp: copies the rows of at most a warp's worth of items to `target()`.
template <class Target>
__device__ void copy_written_rows(const WriteOperation& write, std::uint32_t first,
                                  std::uint32_t rows, Target target) {
  const ConstRows given = written_rows(write);
  copy_rows(lane() < rows ? RowCopy{given[write.scratch.listed.entries[first + lane()]], target()}
                          : RowCopy{},
            rows, static_cast<std::uint32_t>(given.row_bytes),
            narrow_access(write.access_bytes, given));
}

__device__ inline void write_in_place(const WriteOperation& write, Transfer& transfer) {
  const RowList& list = write.scratch.listed;
  const steps::KeySpace& tables = write.cache.key_space;
  const std::uint32_t quads = write.cache.format.quads();
  for (Transfer::Claim group{}; (group = transfer.claim_back()).rows != 0;) {
    if (write.route.job == Job::write) {
      copy_written_rows(write, group.first, group.rows,
                        [&] { return tables.table_row(list.ids[group.first + lane()]); });
      continue;
    }
    for (std::uint32_t cell = lane(); cell < group.rows * quads; cell += kWarp) {
      const std::uint32_t item = group.first + cell / quads;
      steps::add_sums_to_quad(write.cache.format, tables.table_row(list.ids[item]), cell % quads,
                              sum_rows(write)[list.entries[item]]);
    }
    __syncwarp();
  }
}

/// Unlike a read, a write that has been handed over cannot be taken back, so this waits for its
/// thread.
__device__ inline void send_to_threads(const WriteOperation& write, Transfer& transfer,
                                       std::uint32_t outbox) {
  const MailboxRef& mailbox = write.route.mailbox;
  std::byte* box = mailbox.outboxes + outbox * mailbox.outbox_bytes;
  const std::size_t row_bytes = written_rows(write).row_bytes;
  for (Transfer::Claim chunk{}; (chunk = transfer.claim_front()).rows != 0;) {
    for (std::uint32_t row = 0; row < chunk.rows; row += kWarp) {
      copy_written_rows(write, chunk.first + row, min(chunk.rows - row, kWarp),
                        [&] { return box + (row + lane()) * row_bytes; });
    }
    __syncwarp();
    if (lane() == 0) {
      SystemAtomic<std::uint64_t>(mailbox.sent[chunk.chunk].word)
          .store(Delivery{transfer.round(), outbox, chunk.rows}.word(), kRelease);
      wait_until(write.cache.feedback, Wait::host_thread,
                 [&] { return done_box(mailbox, transfer.round(), chunk.chunk) != kNone; });
    }
    __syncwarp();
    transfer.count_threaded(chunk.rows);
  }
}

/// A piece of the last stage. Writes in place hold up their whole multiprocessor, so they have
/// pieces of their own.
__device__ inline void write_through(const WriteOperation& write, BlockGroup blocks) {
  open_transfer(write);
  Transfer transfer(write);
  const bool sends = transfer.has_threads() && blocks.rank < write.route.sending_blocks;
  const std::uint32_t outbox = BlockGroup{blocks.rank, write.route.sending_blocks}.warp();
  if (sends && outbox >= write.route.mailbox.outbox_count) return;
  const bool was_last = transfer.for_each_round([&] {
    if (sends) return send_to_threads(write, transfer, outbox);
    write_in_place(write, transfer);
  });
  if (was_last && lane() == 0) {
    DeviceAtomic<std::uint64_t>(write.cache.state->landed_writes)
        .store(Commit::of_this_block().totals.write, kRelease);
  }
}

}  // namespace hotrow::gpu
