#include "gpu/kernels.hpp"
#include "gpu/kernels/address_order.cuh"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/learn.cuh"
#include "gpu/kernels/listing.cuh"
#include "gpu/kernels/pool.cuh"
#include "gpu/kernels/transfer.cuh"

namespace hotrow::gpu {
namespace {

/// So many rows take long enough to fetch for all other work to be done meanwhile.
constexpr std::uint32_t kLongFetch = 512;
/// Fewer misses would be posted a few at a time, and such writes to a polled line are slow.
constexpr std::uint32_t kLeastPostedEarly = 1024;

/// Threads that look at ids as they land slow their landing thirtyfold, and then never fall behind.
constexpr std::uint32_t kMostHeadStart = 2560;

/// The distinct misses to expect, going by the last lookup.
__device__ std::uint32_t expected_misses(const LookupOperation& lookup, const Turn& turn) {
  return static_cast<std::uint32_t>(turn.books.miss_share * lookup.key_count >> kShareBits);
}

/// Copying hits while probing saves a pass, but holds up the misses. It pays while those are few.
__device__ bool copies_hits_first(const LookupOperation& lookup, std::uint32_t misses) {
  constexpr std::uint32_t kKeysPerFetch = 2048;
  constexpr std::uint32_t kKeysPerUnfetchedMiss = 64;
  return lookup.kind == OperationKind::peek ||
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
  if (posts && Crew::whole_grid().thread() == 0) turn.progress->mailbox_rounds = 1;
  return {.hurries = misses >= kLongFetch,
          .head_start = posts ? min(misses / 2, kMostHeadStart) : 0};
}

__device__ bool is_stalled(const Turn& turn) {
  const std::uint32_t pair = multiprocessor_pair();
  return (turn.known.stalled_pairs[pair / 32] >> pair % 32 & 1) != 0;
}

/// Warps come to this at different times, so each claims a few keys at a time.
__device__ void copy_hits(const LookupOperation& lookup, Turn& turn) {
  std::uint32_t& claimed = turn.progress->claimed_keys;
  // Most warps come when all is claimed, and one thread can see that for a whole block.
  if (__syncthreads_or(threadIdx.x == 0 && load_relaxed(claimed) >= lookup.key_count) != 0) return;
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

__device__ void learn(const LookupOperation& lookup, Turn& turn, Crew crew) {
  const auto fill_later = [&](const steps::Admission& admission) {
    copy_later(lookup, turn, {admission.entry, admission.slot, 1});
  };
  if (lookup.host_decides) return apply_placements(lookup, crew, fill_later);
  const steps::Learner& learner = turn.books.learner;
  if (!learner.learns()) return;
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t absent = turn.known.listed_front;
  const std::uint32_t last_order =
      last_admissible_order(lookup, turn, [&](std::uint32_t order, int bit) {
        std::uint32_t earlier = 0;
        crew.for_each(absent, [&](std::uint32_t item) {
          earlier += listed_entry(lookup, turn, item).order <= order ? 1 : 0;
        });
        add_warp(turn.progress->earlier_misses[bit], earlier);
        crew.sync(turn.progress->learner_arrivals);
        return turn.progress->earlier_misses[bit];
      });
  const ListedSets sets(lookup, turn);
  const ListedSets sampled_sets(lookup, turn, directory.geometry.trial_shift);
  const std::uint32_t settled = absent != 0 ? sets.count() : 0;
  const std::uint32_t trials = learner.runs_trials() ? sampled_sets.count() * kTrials : 0;
  // One list of work, so that no warp has to do both kinds.
  crew.spread(trials + settled, [&](std::uint32_t item) {
    const bool is_trial = item < trials;
    const std::uint32_t set = is_trial ? sampled_sets[item / kTrials] : sets[item - trials];
    if (set == kNone) return;
    const steps::SetList list = steps::list_of(directory.heads, set);
    if (is_trial) {
      run_trial(lookup, turn, lookup.scratch.entries, list, item % kTrials);
    } else {
      settle(directory, turn, lookup.scratch.entries, list, lookup_rule(lookup, turn), last_order,
             fill_later);
    }
  });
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
  const std::uint32_t fetches = fills ? absent : 0;
  const bool stewards_learn = approach.hits_first && lookup.stewards != 0 && fetches == 0 &&
                              absent <= lookup.stewards * kBlockThreads;
  // The blocks that see the lookup through.
  const Crew crew{blockIdx.x, stewards_learn && !fills ? lookup.stewards : gridDim.x};
  if (crew.rank >= crew.size) return Turn::release(lookup);

  const bool linked = turn.books.learner.learns();
  const bool has_time_to_spare = fetches >= kLongFetch;
  const bool pools_early = kPools && has_time_to_spare && can_pool_while_fetching(lookup, turn);
  const bool has_second_stage = listed_count(turn) != 0 || hits_remain || approach.hurries;
  const Roles roles(lookup.route, fetches, approach.posts());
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
  book(lookup, turn, [&](steps::JournalHeader& header) {
    conclude(lookup, turn, header);
    if constexpr (kPools) conclude_pooling(lookup, turn, header);
  });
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
  launch(pools ? lookup_kernel<true> : lookup_kernel<false>, operation, {blocks}, stream);
}

}  // namespace hotrow::gpu
