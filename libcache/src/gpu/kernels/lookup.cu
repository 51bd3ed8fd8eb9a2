#include "gpu/kernels.hpp"
#include "gpu/kernels/address_order.cuh"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/learn.cuh"
#include "gpu/kernels/pool.cuh"
#include "gpu/kernels/transfer.cuh"

namespace hotrow::gpu {
namespace {

constexpr int kShareBits = 16;
/// So many rows take long enough to fetch for all other work to be done meanwhile.
constexpr std::uint32_t kLongFetch = 512;
/// Fewer misses would be posted a few at a time, and such writes to a polled line are slow.
constexpr std::uint32_t kLeastPostedEarly = 2048;

/// The distinct misses to expect, going by the last lookup.
__device__ std::uint32_t expected_misses(const LookupOperation& lookup, const Turn& turn) {
  return static_cast<std::uint32_t>(turn.books.miss_share * lookup.key_count >> kShareBits);
}

/// Copying hits while probing saves a pass, but holds up the misses. It pays while those are few.
__device__ bool copies_hits_first(const LookupOperation& lookup, std::uint32_t misses) {
  constexpr std::uint32_t kKeysPerFetch = 2048;
  constexpr std::uint32_t kKeysPerUnfetchedMiss = 64;
  return lookup.fetches_at_once || lookup.kind == OperationKind::peek ||
         misses <= lookup.key_count /
                       (lookup.cache.key_space.backed() ? kKeysPerFetch : kKeysPerUnfetchedMiss);
}

/// Chooses an approach for the misses that are expected, and gets their fetch ready.
template <bool kPools>
__device__ Approach prepare(const LookupOperation& lookup, Turn& turn) {
  const std::uint32_t misses = expected_misses(lookup, turn);
  if (!kPools && copies_hits_first(lookup, misses)) return {.hits_first = true};
  if (!lookup.cache.key_space.backed()) return {};
  const Roles likely(lookup.route, misses);
  // Reads in place hold up all memory traffic of their multiprocessors, which had better leave the
  // hits to others.
  if (threadIdx.x == 0 && lookup.route.reads_host && likely.reads_in_place(lookup.route)) {
    atomicOr(&turn.progress->stalled_pairs[multiprocessor_pair() / 32],
             1U << multiprocessor_pair() % 32);
  }
  const bool posts = likely.uses_threads && !likely.sorts && misses >= kLeastPostedEarly;
  if (posts && Crew::whole_grid().thread() == 0) {
    turn.progress->mailbox_rounds = 1;
    announce(lookup.route.mailbox, {turn.mail.rounds + 1, Job::read, Announcement::kUncounted});
  }
  return {.hurries = misses >= kLongFetch, .posts = posts};
}

__device__ bool is_stalled(const Turn& turn) {
  const std::uint32_t pair = multiprocessor_pair();
  return (turn.known.stalled_pairs[pair / 32] >> pair % 32 & 1) != 0;
}

/// Warps come to this at different times, so each claims a few keys at a time.
__device__ void copy_hits(const LookupOperation& lookup, Turn& turn) {
  std::uint32_t& claimed = turn.progress->claimed_keys;
  // Most warps come when all is claimed, and one thread can see that for a whole block.
  if (__syncthreads_or(threadIdx.x == 0 && DeviceAtomic<std::uint32_t>(claimed).load(kRelaxed) >=
                                               lookup.key_count) != 0)
    return;
  for (std::uint32_t first = 0;
       (first = claim_by_warp(claimed, lookup.keys_per_warp)) < lookup.key_count;) {
    const std::uint32_t lanes = min(lookup.keys_per_warp, lookup.key_count - first);
    const std::uint32_t position = first + lane();
    copy_rows(lookup,
              lane() < lanes ? local_copy(lookup, position, {lookup.scratch.sources[position]})
                             : RowCopy{},
              lanes);
  }
}

__device__ void make_late_copies(const LookupOperation& lookup, const Turn& turn, Crew crew) {
  const Rows landed = landing_rows(lookup);
  copy_each(lookup, crew, turn.known.late_copies, [&](std::uint32_t item) {
    const LateCopy copy = lookup.scratch.late_copies[item];
    return RowCopy{landed[copy.from_position],
                   copy.to_slot != 0 ? lookup.cache.rows[copy.to] : landed[copy.to]};
  });
}

__device__ void conclude(const LookupOperation& lookup, Turn& turn, steps::JournalHeader& header) {
  if (lookup.kind == OperationKind::peek) return;
  const steps::Tally& tally = turn.known.tally;
  turn.books.miss_share = (std::uint64_t{tally.absent} << kShareBits) / max(lookup.key_count, 1U);
  turn.books.learner.conclude_lookup(tally, lookup.cache.directory.geometry);
  const Indices& offsets = lookup.pooling.offsets;
  header.hits = tally.hits;
  header.hotness = static_cast<std::uint32_t>(lookup.pooling.hotness);
  header.offsets = static_cast<std::uint32_t>(offsets.size);
  if (turn.known.first_broken_offset == 0) return;
  const std::uint32_t index = ~turn.known.first_broken_offset;
  report(lookup, {Fault::Kind::broken_offsets, index, offsets[index]});
}

template <bool kPools>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    lookup_kernel(const __grid_constant__ LookupOperation lookup) {
  await_stream();
  const KeyGroup keys = first_group(lookup);
  Turn& turn = Turn::take(lookup, lookup.pooling.offsets.size);
  const Approach approach = prepare<kPools>(lookup, turn);
  const bool hits_remain = !kPools && !approach.hits_first;
  if constexpr (kPools) check_offsets(lookup, turn);
  if (approach.hits_first) {
    probe_and_copy(lookup, turn, keys);
  } else {
    probe_and_list<kPools>(lookup, turn, keys, approach);
  }
  turn.await_arrivals([&] {
    turn.books.learner.observe_lookup(turn.known.tally, lookup.cache.directory.geometry);
  });

  const std::uint32_t absent = turn.known.listed_front;
  const bool fills = lookup.cache.key_space.backed() && absent != 0;
  const std::uint32_t fetches = fills && !lookup.fetches_at_once ? absent : 0;
  const bool stewards_learn = approach.hits_first && lookup.stewards != 0 && fetches == 0 &&
                              absent <= lookup.stewards * kBlockThreads;
  // The blocks that see the lookup through.
  const Crew crew{blockIdx.x, stewards_learn && !fills ? lookup.stewards : gridDim.x};
  if (crew.rank >= crew.size) return Turn::release(lookup);

  const bool linked = turn.books.learner.learns();
  const bool has_time_to_spare = fetches >= kLongFetch;
  const bool pools_early = kPools && has_time_to_spare && can_pool_while_fetching(lookup, turn);
  const bool has_second_stage = listed_count(turn) != 0 || hits_remain || approach.hurries;
  const Roles roles(lookup.route, fetches, approach.posts);
  if (has_second_stage) {
    if (roles.sorts) sort_by_address(lookup, turn);
    if (roles.moves)
      Transfer(lookup, turn, Job::read, landing_rows(lookup), RowAt::entry)
          .marking(pools_early)
          .run(roles);
    // Learning waits on memory more than it uses it, so most blocks start on the hits at once.
    const Crew learners{roles.workers.rank, stewards_learn ? lookup.stewards
                                            : hits_remain
                                                ? divide_rounding_up(roles.workers.size, 2U)
                                                : roles.workers.size};
    if (roles.works && learners.rank < learners.size) {
      if (approach.hurries) catch_up<kPools>(lookup, turn, learners);
      learn(lookup, turn, learners);
      if (has_time_to_spare) {
        learners.sync(turn.progress->learner_arrivals);
        drop_entries(lookup, turn, learners, linked);
      }
    }
    if (hits_remain && (roles.moves || fetches == 0 || __syncthreads_or(!is_stalled(turn)) != 0))
      copy_hits(lookup, turn);
    if (!pools_early) turn.sync_and_read(crew);
  }
  if constexpr (kPools) {
    if (!pools_early || roles.works)
      pool_bags(lookup, turn, pools_early ? roles.workers : crew, pools_early);
    // An admitted row may replace one that a bag has just read.
    if (pools_early || turn.known.late_copies != 0) turn.sync_and_read();
  }
  if (threadIdx.x == 0) turn.known.tally.absent = absent;
  book(lookup, turn, [&](steps::JournalHeader& header) { conclude(lookup, turn, header); });
  if (crew.size == 1 || crew.rank != 0) {
    const Crew others = crew.size == 1 ? crew : Crew{crew.rank - 1, crew.size - 1};
    if (!has_time_to_spare) drop_entries(lookup, turn, others, linked);
    make_late_copies(lookup, turn, others);
  }
  Turn::release(lookup);
}

}  // namespace

void launch_lookup(const LookupOperation& operation, std::uint32_t blocks, Stream stream) {
  const bool pools = operation.kind == OperationKind::find_and_pool;
  launch(pools ? lookup_kernel<true> : lookup_kernel<false>, operation, blocks, stream);
}

}  // namespace hotrow::gpu
