#pragma once

#include <cstdint>

#include "gpu/kernels/entries.cuh"
#include "gpu/kernels/mailbox.cuh"
#include "gpu/kernels/roles.cuh"
#include "gpu/kernels/source.cuh"

// Moves the rows of the listed entries between the backing tables and device memory.
//
// A GPU reads a large host table slowly at random, since it runs out of address translations, and a
// small pinned buffer at the link's full rate. So host threads work through a round's chunks from
// the front while some blocks work in place from the back. They meet wherever their speeds put it.
namespace hotrow::gpu {

/// What gives the number of an entry's row on the device: its slot, its position, or its own index.
enum class RowAt : std::uint8_t { slot, position, entry };

class Transfer {
 public:
  /// For Job::add, `rows` are fp32 sums.
  __device__ Transfer(const Operation& operation, Turn& turn, Job job, Rows rows, RowAt row_at)
      : operation_(operation),
        turn_(turn),
        list_(operation.scratch.listed),
        rows_(rows),
        job_(job),
        row_at_(row_at) {}

  /// Has each row that is read marked as landed in `Scratch::sources`.
  __device__ Transfer& marking(bool marks) {
    marks_ = marks;
    return *this;
  }

  /// For the movers, after `sort_by_address` if the roles call for it.
  __device__ void run(const Roles& roles) {
    const std::uint32_t count = turn_.known.listed_front;
    if (roles.sorts) list_ = operation_.scratch.by_address;
    if (roles.uses_threads) {
      share_with_threads(roles.movers, count, roles.posted);
    } else if (roles.reads_in_place(route())) {
      if (roles.sorts) {
        follow_address_order(count);
      } else {
        in_place(roles.movers, 0, count);
      }
    }
    // Host threads may read these rows in the very next operation.
    if (job_ != Job::read) __threadfence_system();
  }

 private:
  struct Round {
    std::uint64_t number;
    std::uint64_t* claims;
    std::uint32_t first;
    std::uint32_t rows;
    std::uint32_t chunks;
  };

  __device__ const Route& route() const { return operation_.route; }
  __device__ const MailboxRef& mailbox() const { return route().mailbox; }
  __device__ const Entry& entry(std::uint32_t item) const {
    return operation_.scratch.entries[list_[item]];
  }

  /// Null for an entry that was refused a slot.
  __device__ std::byte* device_row(std::uint32_t item) const {
    const std::uint32_t index = row_at_ == RowAt::entry  ? list_[item]
                                : row_at_ == RowAt::slot ? entry(item).slot
                                                         : entry(item).position;
    return index == kNone ? nullptr : rows_[index];
  }

  __device__ std::byte* table_row(std::uint32_t item) const {
    return operation_.cache.key_space.table_row(entry(item).id);
  }

  /// Each of a warp's first `lanes` lanes copies its item's row from or to `host_row`.
  __device__ void copy(std::uint32_t item, std::uint32_t lanes, std::byte* host_row) const {
    std::byte* row = item != kNone ? device_row(item) : nullptr;
    copy_rows(job_ == Job::read ? RowCopy{host_row, row} : RowCopy{row, host_row}, lanes,
              static_cast<std::uint32_t>(rows_.row_bytes), operation_.access_bytes);
    if (!marks_) return;
    __syncwarp();
    if (item == kNone) return;
    DeviceAtomic<std::uint32_t>(operation_.scratch.sources[list_[item]])
        .store(Source::of(Source::landed, list_[item]).word, kRelease);
  }

  __device__ void copy_in_place(std::uint32_t item, std::uint32_t lanes) const {
    copy(item, lanes, item != kNone ? table_row(item) : nullptr);
  }

  __device__ void add_in_place(std::uint32_t item, std::uint32_t quad) const {
    steps::add_sums_to_quad(operation_.cache.format, table_row(item), quad, device_row(item));
  }

  __device__ std::uint32_t first_row(const Round& round, std::uint32_t chunk) const {
    return round.first + chunk * mailbox().chunk_rows;
  }

  __device__ void copy_chunk(const Round& round, std::uint32_t chunk, std::byte* box) const {
    const std::uint32_t first = first_row(round, chunk);
    const std::uint32_t rows = mailbox().rows_in_chunk(chunk, round.rows);
    const Crew block = Crew::this_block();
    block.for_each_group(rows, block.group_for(rows), [&](std::uint32_t row, std::uint32_t lanes) {
      copy(row != kNone ? first + row : kNone, lanes,
           row != kNone ? box + row * rows_.row_bytes : nullptr);
    });
  }

  __device__ void in_place(Crew crew, std::uint32_t first, std::uint32_t count) const {
    if (job_ == Job::add) {
      return crew.for_each_cell(
          count, operation_.cache.format.quads(),
          [&](std::uint32_t item, std::uint32_t quad) { add_in_place(first + item, quad); });
    }
    crew.for_each_group(count, crew.group_for(count), [&](std::uint32_t item, std::uint32_t lanes) {
      copy_in_place(item == kNone ? kNone : first + item, lanes);
    });
  }

  /// Sorted rows share translations only while few are in flight, all from one stretch. So each
  /// warp takes the next row.
  __device__ void follow_address_order(std::uint32_t count) const {
    for (std::uint32_t item = 0; (item = claim_by_warp(turn_.progress->claimed_rows, 1)) < count;) {
      if (job_ != Job::add) {
        copy_in_place(lane() == 0 ? item : kNone, 1);
        continue;
      }
      for (std::uint32_t quad = lane(); quad < operation_.cache.format.quads(); quad += kWarp)
        add_in_place(item, quad);
    }
  }

  __device__ void share_with_threads(Crew crew, std::uint32_t count, bool posted) {
    Progress& progress = *turn_.progress;
    const Crew mailbox_crew{crew.rank, route().mailbox_blocks};
    const bool serves_mailbox = crew.rank < mailbox_crew.size;
    for (std::uint32_t index = 0, first = 0; first < count;
         ++index, first += mailbox().round_rows()) {
      const std::uint32_t rows = min(count - first, mailbox().round_rows());
      const Round round{turn_.mail.rounds + index + 1, &progress.claims[index % 2], first, rows,
                        divide_rounding_up(rows, mailbox().chunk_rows)};
      if (index > 0) crew.sync(progress.mover_arrivals);
      if (crew.thread() == 0) {
        progress.claims[(index + 1) % 2] = 0;
        progress.mailbox_rounds = index + 1;
        announce(mailbox(), {round.number, job_, rows});
      }
      if (serves_mailbox && (index > 0 || !posted)) {
        mailbox_crew.for_each(rows, [&](std::uint32_t row) {
          post_id(mailbox(), round.number, row, entry(first + row).id);
        });
      }
      // In a short round the first claims decide the split, so each side gets its likely share.
      if (serves_mailbox ? crew.rank > round.chunks / 4 * 3
                         : crew.rank - mailbox_crew.size > round.chunks / 7)
        continue;
      for_each_claim(round, !serves_mailbox, [&](std::uint32_t chunk) {
        if (serves_mailbox && job_ != Job::read) return send(round, chunk, crew.rank);
        if (serves_mailbox && receive(round, chunk)) return;
        const std::uint32_t chunk_rows = mailbox().rows_in_chunk(chunk, rows);
        in_place(Crew::this_block(), first_row(round, chunk), chunk_rows);
      });
    }
    // The host judges its threads by when the round ends, and a lookup may go on long after.
    if (threadIdx.x == 0 && job_ == Job::read &&
        atomicAdd(&progress.finished_movers, 1) + 1 == crew.size)
      announce(mailbox(), {turn_.mail.rounds + divide_rounding_up(count, mailbox().round_rows())});
  }

  __device__ static std::uint32_t front_claims(std::uint64_t claims) { return claims & 0xFFFFFFFF; }
  __device__ static std::uint32_t back_claims(std::uint64_t claims) { return claims >> 32; }

  template <class Visit>
  __device__ static void for_each_claim(const Round& round, bool from_back, Visit visit) {
    const auto claim = [&] {
      const std::uint64_t before =
          DeviceAtomic<std::uint64_t>(*round.claims)
              .fetch_add(std::uint64_t{1} << (from_back ? 32 : 0), kRelaxed);
      if (front_claims(before) + back_claims(before) >= round.chunks) return kNone;
      return from_back ? round.chunks - 1 - back_claims(before) : front_claims(before);
    };
    for (std::uint32_t chunk = 0; (chunk = block_decides(claim)) != kNone;) visit(chunk);
  }

  /// The chunk's box, or kNone if it is not done.
  __device__ std::uint32_t done_box(const Round& round, std::uint32_t chunk) const {
    const Parcel parcel =
        Parcel::from(SystemAtomic<std::uint64_t>(mailbox().done[chunk].word).load(kAcquire));
    return parcel.round == round.number ? parcel.box : kNone;
  }

  /// Waits for a thread only as long as the blocks that read in place would take to reach the
  /// chunk, so a lookup never depends on one. Threads take chunks in order, so one that is
  /// overtaken and stays behind has lost its core, and is given up sooner. Returns as `done_box`
  /// does.
  __device__ std::uint32_t await_box(const Round& round, std::uint32_t chunk) const {
    constexpr std::uint64_t kFillNanoseconds = 12'000;
    const std::uint64_t in_place_nanoseconds = route().chunk_nanoseconds;
    std::uint32_t box = kNone;
    for (std::uint64_t deadline = ~std::uint64_t{0}; (box = done_box(round, chunk)) == kNone;) {
      const std::uint64_t claims = DeviceAtomic<std::uint64_t>(*round.claims).load(kRelaxed);
      const std::uint32_t furthest = load_relaxed(turn_.progress->furthest_delivery);
      const std::uint64_t now = nanoseconds();
      if (front_claims(claims) + back_claims(claims) >= round.chunks) {
        const std::uint32_t behind = min(front_claims(claims) - chunk, route().mailbox_blocks);
        deadline = min(deadline, now + behind * in_place_nanoseconds);
      }
      if (furthest > first_row(round, chunk))
        deadline = min(deadline, now + kFillNanoseconds + in_place_nanoseconds);
      if (now > deadline) return kNone;
    }
    atomicMax(&turn_.progress->furthest_delivery, first_row(round, chunk));
    return box;
  }

  /// Returns false if the chunk is late.
  __device__ bool receive(const Round& round, std::uint32_t chunk) const {
    const std::uint32_t box = block_decides([&] { return await_box(round, chunk); });
    if (box == kNone) return false;
    copy_chunk(round, chunk, mailbox().inbox + box * mailbox().chunk_rows * rows_.row_bytes);
    if (threadIdx.x == 0) count_threaded_rows(round, chunk);
    return true;
  }

  /// Unlike a read, a posted write cannot be taken back, so this waits for its thread.
  __device__ void send(const Round& round, std::uint32_t chunk, std::uint32_t outbox) const {
    std::byte* box = mailbox().outboxes + outbox * mailbox().outbox_bytes;
    copy_chunk(round, chunk, box);
    __syncthreads();
    if (threadIdx.x != 0) return;
    SystemAtomic<std::uint64_t>(mailbox().sent[chunk].word)
        .store(Parcel{round.number, outbox}.word(), kRelease);
    while (done_box(round, chunk) == kNone) {
    }
    count_threaded_rows(round, chunk);
  }

  __device__ void count_threaded_rows(const Round& round, std::uint32_t chunk) const {
    atomicAdd(&turn_.progress->rows_moved_by_threads, mailbox().rows_in_chunk(chunk, round.rows));
  }

  const Operation& operation_;
  Turn& turn_;
  const std::uint32_t* list_;
  Rows rows_;
  Job job_;
  RowAt row_at_;
  bool marks_ = false;
};

}  // namespace hotrow::gpu
