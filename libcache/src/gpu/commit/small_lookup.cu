#include "gpu/commit/learn.cuh"
#include "gpu/commit/shared_entries.cuh"
#include "gpu/commit/stages.cuh"
#include "gpu/kernels.hpp"

// A small find is all latency, and each word between blocks adds a microsecond. So its last piece
// learns alone in shared memory, and starts on the trials before any key is probed. The earlier
// pieces probe and copy the rows, and read a missed one as often as its key repeats.
//
// The kernel may start while the stream's previous one ends. It then places the keys that it finds
// in their buffer, and afterwards does that again only if they have changed.
namespace hotrow::gpu {
namespace {

/// A piece adds 1 to `Progress::probed_pieces`, and this unless all its keys hit.
constexpr std::uint32_t kNotAllHit = 1 << 16;

/// It leaves nothing in L1, so the keys need not be final.
__device__ KeyGroup glimpse(const LookupOperation& lookup, std::uint32_t first,
                            std::uint32_t size) {
  KeyGroup group{first, size};
  if (!group.has_key(lookup)) return group;
  const std::byte* key = lookup.keys.data + group.position() * lookup.keys.width;
  group.key = lookup.keys.width == 8 ? __ldcv(reinterpret_cast<const long long*>(key))
                                     : __ldcv(reinterpret_cast<const int*>(key));
  return group;
}

/// For a whole block.
__device__ Commit& lock(const LookupOperation& lookup) {
  Commit& commit = Commit::of_this_block();
  if (threadIdx.x < kWarp) commit.lock(lookup, 0, EarlierWrite::may_continue);
  if (threadIdx.x / kWarp == 1) reinterpret_cast<std::uint32_t*>(&commit.totals)[lane()] = 0;
  __syncthreads();
  let_next_kernel_start();
  return commit;
}

/// For a whole block: reports that its keys are counted and its hits copied, and perhaps its end.
__device__ void report_counts(const LookupOperation& lookup, Commit& commit, bool has_finished) {
  Progress& progress = *lookup.progress;
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  commit.add_pending(progress.tally);
  if (lane() != 0) return;
  fence();
  add_to(progress.counted_pieces, 1U);
  if (has_finished) add_to(progress.finished_pieces, 1U);
}

/// The copy that needs nothing from the backing table, if the key has one.
__device__ RowCopy local_copy(const LookupOperation& lookup, std::uint32_t position,
                              const ProbedKey& key) {
  if (key.hit()) return {lookup.cache.rows[key.slot], lookup.output[position]};
  return {nullptr, key.gives_zeros() ? lookup.output[position] : nullptr};
}

/// For a whole block: reads the missed rows in place, and stages each at its key's position.
__device__ void read_misses(const LookupOperation& lookup, const Commit& commit, KeyGroup group,
                            const ProbedKey& key) {
  std::byte* staged = key.missed() ? staged_row(lookup, group.position()) : nullptr;
  if (key.missed() && commit.is_written_after(lookup, key.id, commit.landed_writes))
    commit.await_landing(lookup);
  __syncwarp();
  copy_rows(lookup, {key.missed() ? lookup.cache.key_space.table_row(key.id) : nullptr, staged},
            group.lanes(lookup));
  __syncthreads();
  if (threadIdx.x == 0) add_releasing(lookup.progress->finished_pieces, 1);
  copy_rows(lookup, {staged, key.missed() ? lookup.output[group.position()] : nullptr},
            group.lanes(lookup));
}

__device__ void probe_and_copy(const LookupOperation& lookup, std::uint32_t piece) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  Progress& progress = *lookup.progress;
  const std::uint32_t first = BlockGroup{piece, lookup.probe_pieces}.warp() * lookup.keys_per_warp;
  const KeyGroup early = glimpse(lookup, first, lookup.keys_per_warp);
  ProbedKey key = lookup.hits == nullptr ? place_key(lookup, early) : ProbedKey{};
  if (key.missed()) prefetch(&directory.resident(key.place.set).tags);
  await_stream();
  const KeyGroup group = KeyGroup::read(lookup, first, lookup.keys_per_warp);
  if (piece == 0) zero_spent_progress(lookup);
  Commit& commit = lock(lookup);
  const steps::Learner& learner = commit.cache.learner;
  if (lookup.hits != nullptr || group.key != early.key) key = place_key(lookup, group);
  probe(lookup, key);
  const bool touches = learner.counts_hits() && key.hit();
  const Stamp stamp = touches ? directory.stamp(key.slot) : 0;
  const bool all_hit = __syncthreads_and(key.hit() || !group.has_key(lookup)) != 0;
  if (threadIdx.x == 0) add_to(progress.probed_pieces, all_hit ? 1 : 1 + kNotAllHit);
  if (learner.learns() && key.missed()) prefetch_for_settling(directory, key.place.set);
  const std::uint32_t item = key.missed() ? atomicAdd(&progress.missed_keys, 1) : 0;
  copy_rows(lookup, local_copy(lookup, group.position(), key), group.lanes(lookup));

  if (touches) steps::touch_known(directory.stamp(key.slot), stamp, learner.now());
  if (lookup.hits != nullptr && group.has_key(lookup))
    lookup.scratch.entered[group.position()] = key.slot;
  if (key.missed()) {
    lookup.scratch.listed.ids[item] = key.id;
    lookup.scratch.listed.entries[item] = group.position();
  }
  count_keys(lookup, commit, group, key);
  const bool reads_tables = !all_hit && lookup.cache.key_space.backed();
  report_counts(lookup, commit, !reads_tables);
  if (!reads_tables) return;

  __syncthreads();  // The report's fence would wait for reads of the host.
  read_misses(lookup, commit, group, key);
}

/// All of the batch, as one block's threads hold it.
struct AllKeys {
  std::int64_t of[kMostSmallKeys / kBlockThreads];

  __device__ static std::uint32_t first(std::uint32_t round) {
    return round * kBlockThreads + threadIdx.x - lane();
  }
  __device__ explicit AllKeys(const LookupOperation& lookup) {
#pragma unroll
    for (std::uint32_t round = 0; round < kMostSmallKeys / kBlockThreads; ++round)
      of[round] = glimpse(lookup, first(round), kWarp).key;
  }
  bool operator==(const AllKeys&) const = default;
};

__device__ void list_sampled_keys(const LookupOperation& lookup, const SharedEntries& listed,
                                  AllKeys keys) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  listed.clear();
  __syncthreads();
#pragma unroll 1
  for (std::uint32_t round = 0; AllKeys::first(round) < lookup.key_count; ++round) {
    const KeyGroup group{AllKeys::first(round), kWarp, keys.of[round]};
    const ProbedKey key = place_key(lookup, group);
    if (!key.missed() || !directory.geometry.is_sampled(key.place.set)) continue;
    prefetch_for_trials(directory, key.place.set);
    listed.add(key.id, key.place, group.position());
  }
  __syncthreads();
  BlockGroup::this_block().for_each(listed.size(), [&](std::uint32_t item) { listed.link(item); });
  __syncthreads();
}

__device__ Commit& lock_and_run_trials(const LookupOperation& lookup, const SharedEntries& listed) {
  const AllKeys early(lookup);
  // On a guess: only the cache's state tells whether trials run.
  if (lookup.hits == nullptr) list_sampled_keys(lookup, listed, early);
  await_stream();
  const AllKeys keys(lookup);
  Commit& commit = lock(lookup);
  if (!commit.cache.learner.runs_trials()) return commit;
  if (__syncthreads_or(lookup.hits != nullptr || keys != early) != 0)
    list_sampled_keys(lookup, listed, keys);
  BlockGroup::this_block().for_each(listed.sets() * kTrials, [&](std::uint32_t item) {
    run_trial(lookup, commit, listed.entries(), listed.set(item / kTrials), item % kTrials);
  });
  return commit;
}

/// For a whole warp: fills in the totals, and tells lane 0 whether any key missed. If all hit, no
/// slot changes, and there is no need to wait for the rows to be copied.
__device__ bool await_probes(const LookupOperation& lookup, Commit& commit) {
  Progress& progress = *lookup.progress;
  std::uint32_t probed = 0;
  wait_until(lookup.cache.feedback, Wait::earlier_stage, [&] {
    probed = load_relaxed(progress.probed_pieces);
    return probed % kNotAllHit == lookup.probe_pieces;
  });
  const bool is_all_known = probed == lookup.probe_pieces && lookup.hits == nullptr;
  if (!is_all_known) read_totals(lookup, progress.counted_pieces, lookup.probe_pieces);
  if (lane() != 0) return false;
  if (is_all_known) commit.totals.tally.hits = lookup.key_count;
  return commit.totals.tally.misses != 0;
}

__device__ void mark_all_hits(const LookupOperation& lookup) {
  for (std::uint32_t first = threadIdx.x - lane(); first < lookup.key_count;
       first += kBlockThreads) {
    const KeyGroup group{first, kWarp};
    mark_hits(lookup, group,
              group.has_key(lookup) && lookup.scratch.entered[group.position()] != kNone);
  }
}

/// Takes over the list of missed positions, and links the distinct keys.
__device__ void list_misses(const LookupOperation& lookup, Commit& commit,
                            const SharedEntries& listed) {
  const BlockGroup block = BlockGroup::this_block();
  listed.clear();
  __syncthreads();
  block.for_each(commit.totals.tally.misses, [&](std::uint32_t item) {
    const RowId id = lookup.scratch.listed.ids[item];
    listed.add(id, lookup.cache.directory.geometry.place_of(id),
               lookup.scratch.listed.entries[item]);
  });
  __syncthreads();
  block.for_each_group(listed.size(), kWarp, [&](std::uint32_t item, std::uint32_t) {
    const bool is_new = item != kNone && listed.link(item);
    add_warp(commit.pending.absent, is_new ? 1 : 0);
    count_by_table(lookup, is_new ? listed.entries()[item].position : 0,
                   &TableCounters::fetched_rows, is_new);
  });
  if (threadIdx.x == 0) observe(lookup, commit);
  __syncthreads();
}

__device__ void admit(const LookupOperation& lookup, Commit& commit, const SharedEntries& listed) {
  const BlockGroup block = BlockGroup::this_block();
  Entry* entries = listed.entries();
  const auto misses_up_to = [&](std::uint32_t order, int) {
    std::uint32_t earlier = 0;
    for (std::uint32_t first = 0; first < listed.size(); first += kBlockThreads) {
      const std::uint32_t item = first + threadIdx.x;
      earlier += __syncthreads_count(item < listed.size() && entries[item].order <= order);
    }
    return earlier;
  };
  const std::uint32_t last_order = last_admissible_order(
      lookup, commit.pending.absent, commit.cache.learner.heuristic.max_admissions, misses_up_to);
  block.spread(listed.sets(), [&](std::uint32_t item) {
    settle_lookup(lookup, commit, entries, listed.set(item), last_order);
  });
  if (threadIdx.x == 0) {
    await(lookup.cache.feedback, Wait::earlier_stage, lookup.progress->finished_pieces,
          lookup.probe_pieces);
  }
  __syncthreads();
  copy_each(lookup, block, listed.size(), [&](std::uint32_t item) {
    const Entry& entry = entries[item];
    if (entry.slot == kNone) return RowCopy{};
    return RowCopy{staged_row(lookup, entry.position), lookup.cache.rows[entry.slot]};
  });
}

__device__ void learn_and_finish(const LookupOperation& lookup) {
  const SharedEntries listed(lookup.key_count);
  Commit& commit = lock_and_run_trials(lookup, listed);
  const bool listens = threadIdx.x >= kBlockThreads - kWarp;
  const bool has_misses = __syncthreads_or(listens && await_probes(lookup, commit)) != 0;
  const bool learns = commit.cache.learner.learns();
  if (has_misses && (learns || lookup.cache.key_space.backed())) {
    list_misses(lookup, commit, listed);
    if (learns) admit(lookup, commit, listed);
  }
  if (lookup.hits != nullptr) mark_all_hits(lookup);
  __syncthreads();
  if (threadIdx.x < kWarp) commit.add_pending(commit.totals.tally);
  __syncthreads();
  finish_commit(lookup, commit, lookup.probe_pieces,
                [&](steps::JournalHeader& header) { conclude_lookup(lookup, commit, header); });
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    small_lookup_kernel(const __grid_constant__ LookupOperation lookup) {
  __builtin_assume(lookup.kind == OperationKind::find);
  std::uint32_t piece = 0;
  while ((piece = claim_piece(lookup)) < lookup.probe_pieces) probe_and_copy(lookup, piece);
  if (piece == lookup.probe_pieces) learn_and_finish(lookup);
}

}  // namespace

void load_small_lookup_kernel() {
  allow_shared_bytes(small_lookup_kernel, SharedEntries::bytes(kMostSmallKeys));
  load_kernel(small_lookup_kernel);
}

void launch_small_lookup(const LookupOperation& lookup, Stream stream) {
  launch(small_lookup_kernel, lookup,
         {lookup.probe_pieces + 1, kBlockThreads, SharedEntries::bytes(lookup.key_count)}, stream);
}

}  // namespace hotrow::gpu
