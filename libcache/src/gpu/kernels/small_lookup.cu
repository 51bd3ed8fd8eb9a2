#include "gpu/kernels.hpp"
#include "gpu/kernels/booking.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/learn.cuh"
#include "gpu/kernels/probe.cuh"
#include "gpu/kernels/shared_entries.cuh"

// A small find is all latency, and each word between blocks adds a microsecond. So block 0, the
// steward, learns alone in its shared memory, and starts on the trials before any key is probed.
// The other blocks copy the rows, and read a missed one as often as its key repeats.
//
// The kernel may start while the stream's previous one ends. It then places the keys that it finds
// in their buffer, and afterwards does that again only if they have changed.
namespace hotrow::gpu {
namespace {

/// A copier adds 1 to `Progress::probed_blocks`, and this unless all its keys hit.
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

/// The steward's word to the lane that has fetched the row at `position`: its slot, if it has one.
/// It borrows a cell, since those are kNone between operations.
__device__ DeviceAtomic<std::uint32_t> verdict(const LookupOperation& lookup,
                                               std::uint32_t position) {
  return DeviceAtomic<std::uint32_t>(lookup.scratch.cells[position]);
}

__device__ Source take_verdict(const LookupOperation& lookup, std::uint32_t position) {
  std::uint32_t word = kNone;
  while (word == kNone) word = verdict(lookup, position).load(kRelaxed);
  verdict(lookup, position).store(kNone, kRelaxed);
  return {word};
}

/// For a whole warp.
__device__ void fetch_misses(const LookupOperation& lookup, const Turn& turn, KeyGroup group,
                             const ProbedKey& key) {
  if (!lookup.cache.key_space.backed() || !__any_sync(kAllLanes, key.missed())) return;
  std::byte* output = key.missed() ? lookup.output[group.position()] : nullptr;
  if (key.missed() && turn.beside_drain && DrainMark(lookup.cache, key.id).is_set())
    await_drain(lookup.cache);
  copy_rows(lookup, {key.missed() ? lookup.cache.key_space.table_row(key.id) : nullptr, output},
            group.lanes(lookup));
  if (!turn.books.learner.learns()) return;

  const Source admitted = key.missed() ? take_verdict(lookup, group.position()) : key.source;
  const bool fills = key.missed() && admitted.kind() == Source::cache;
  __syncwarp();
  copy_rows(lookup, {output, fills ? lookup.cache.rows[admitted.index()] : nullptr},
            group.lanes(lookup));
}

__device__ void copier(const LookupOperation& lookup) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  const std::uint32_t first = Crew{blockIdx.x - 1, gridDim.x - 1}.warp() * lookup.keys_per_warp;
  const KeyGroup early = glimpse(lookup, first, lookup.keys_per_warp);
  ProbedKey key = lookup.hits == nullptr ? place_key(lookup, early) : ProbedKey{};
  if (key.missed()) prefetch(&directory.resident(key.place.set).tags);
  await_stream();
  const KeyGroup group = KeyGroup::read(lookup, first, lookup.keys_per_warp);
  Turn& turn = Turn::take(lookup, 0, Drain::may_continue);
  if (lookup.hits != nullptr || group.key != early.key) key = place_key(lookup, group);
  probe(lookup, key);
  const bool learns = turn.books.learner.learns();
  const bool touches = turn.books.learner.counts_hits() && key.hit();
  const Stamp stamp = touches ? directory.stamp(key.slot()) : 0;
  const bool all_hit = __syncthreads_and(key.hit() || !group.has_key(lookup)) != 0;
  if (threadIdx.x == 0) add_to(turn.progress->probed_blocks, all_hit ? 1 : 1 + kNotAllHit);
  if (learns && key.missed()) prefetch_for_settling(directory, key.place.set);
  const std::uint32_t entry = key.missed() ? atomicAdd(&turn.progress->missed_keys, 1) : 0;
  copy_rows(lookup, local_copy(lookup, group.position(), key.source), group.lanes(lookup));

  if (touches) steps::touch_known(directory.stamp(key.slot()), stamp, turn.books.learner.now());
  if (lookup.hits != nullptr && group.has_key(lookup))
    lookup.scratch.sources[group.position()] = key.source.word;
  if (key.missed()) {
    lookup.scratch.entries[entry].id = key.id;
    locate(lookup.scratch.entries[entry], kNone, group.position(), key.place);
  }
  count_keys(lookup, turn, group, key);
  if (all_hit) return turn.arrive_and_release(lookup);
  turn.arrive();
  __syncthreads();  // The arrival's fence would wait for reads of the host.
  fetch_misses(lookup, turn, group, key);
  Turn::release(lookup);
}

/// All of the batch, as the steward's threads hold it.
struct StewardKeys {
  std::int64_t of[kMostSmallKeys / kBlockThreads];

  __device__ static std::uint32_t first(std::uint32_t round) {
    return round * kBlockThreads + threadIdx.x - lane();
  }
  __device__ explicit StewardKeys(const LookupOperation& lookup) {
#pragma unroll
    for (std::uint32_t round = 0; round < kMostSmallKeys / kBlockThreads; ++round)
      of[round] = glimpse(lookup, first(round), kWarp).key;
  }
  bool operator==(const StewardKeys&) const = default;
};

__device__ void list_sampled_keys(const LookupOperation& lookup, const SharedEntries& listed,
                                  StewardKeys keys) {
  const steps::DirectoryRef& directory = lookup.cache.directory;
  listed.clear();
  __syncthreads();
#pragma unroll 1
  for (std::uint32_t round = 0; StewardKeys::first(round) < lookup.key_count; ++round) {
    const KeyGroup group{StewardKeys::first(round), kWarp, keys.of[round]};
    const ProbedKey key = place_key(lookup, group);
    if (!key.missed() || !directory.geometry.is_sampled(key.place.set)) continue;
    prefetch_for_trials(directory, key.place.set);
    listed.add(key.id, key.place, group.position());
  }
  __syncthreads();
  Crew::this_block().for_each(listed.size(), [&](std::uint32_t item) { listed.link(item); });
  __syncthreads();
}

/// Takes the turn, and runs the trials.
__device__ Turn& start_stewarding(const LookupOperation& lookup, const SharedEntries& listed) {
  const StewardKeys early(lookup);
  // On a guess: only the turn tells whether trials run.
  if (lookup.hits == nullptr) list_sampled_keys(lookup, listed, early);
  await_stream();
  const StewardKeys keys(lookup);
  Turn& turn = Turn::take(lookup, 0, Drain::may_continue);
  if (!turn.books.learner.runs_trials()) return turn;
  if (__syncthreads_or(lookup.hits != nullptr || keys != early) != 0)
    list_sampled_keys(lookup, listed, keys);
  Crew::this_block().for_each(listed.sets() * kTrials, [&](std::uint32_t item) {
    run_trial(lookup, turn, listed.entries(), listed.set(item / kTrials), item % kTrials);
  });
  return turn;
}

/// For a whole warp: fills in `turn.known`, and tells lane 0 whether any key missed. If all hit,
/// the steward changes nothing but the books, and need not wait for the rows to be copied.
__device__ bool hear_copiers(const LookupOperation& lookup, Turn& turn) {
  const std::uint32_t copiers = gridDim.x - 1;
  std::uint32_t probed = 0;
  while (probed % kNotAllHit != copiers) probed = load_relaxed(turn.progress->probed_blocks);
  const bool is_all_known = probed == copiers && lookup.hits == nullptr;
  if (!is_all_known) turn.read_arrivals(copiers);
  if (lane() != 0) return false;
  if (is_all_known) turn.known.tally.hits = lookup.key_count;
  turn.books.learner.observe_lookup(turn.known.tally, lookup.cache.directory.geometry);
  return turn.known.tally.misses != 0;
}

__device__ void mark_all_hits(const LookupOperation& lookup) {
  for (std::uint32_t first = threadIdx.x - lane(); first < lookup.key_count;
       first += kBlockThreads) {
    const KeyGroup group{first, kWarp};
    mark_hits(lookup, group,
              {group.has_key(lookup) ? lookup.scratch.sources[group.position()] : 0});
  }
}

/// Takes over the copiers' entries, one for each missed position, and links the distinct ones.
__device__ void list_misses(const LookupOperation& lookup, Turn& turn,
                            const SharedEntries& listed) {
  const Crew block = Crew::this_block();
  listed.clear();
  __syncthreads();
  block.for_each(turn.known.tally.misses, [&](std::uint32_t item) {
    const Entry& entry = lookup.scratch.entries[item];
    listed.add(entry.id, entry.place, entry.position);
  });
  __syncthreads();
  block.for_each_group(listed.size(), kWarp, [&](std::uint32_t item, std::uint32_t) {
    const bool is_new = item != kNone && listed.link(item);
    add_warp(turn.known.listed_front, is_new ? 1 : 0);
    add_warp(turn.pending.absent, is_new ? 1 : 0);
    count_by_table(lookup, is_new ? listed.entries()[item].position : 0,
                   &TableCounters::fetched_rows, is_new);
  });
  __syncthreads();
}

__device__ void decide_admissions(const LookupOperation& lookup, Turn& turn,
                                  const SharedEntries& listed) {
  const Crew block = Crew::this_block();
  Entry* entries = listed.entries();
  const std::uint32_t last_order =
      last_admissible_order(lookup, turn, [&](std::uint32_t order, int) {
        std::uint32_t earlier = 0;
        for (std::uint32_t first = 0; first < listed.size(); first += kBlockThreads) {
          const std::uint32_t item = first + threadIdx.x;
          earlier += __syncthreads_count(item < listed.size() && entries[item].order <= order);
        }
        return earlier;
      });
  block.spread(listed.sets(), [&](std::uint32_t item) {
    settle(lookup.cache.directory, turn, entries, listed.set(item), lookup_rule(lookup, turn),
           last_order, [](const steps::Admission&) {});
  });
  __syncthreads();
  block.for_each(lookup.cache.key_space.backed() ? listed.size() : 0, [&](std::uint32_t item) {
    verdict(lookup, entries[item].position)
        .store(Source::of_slot(entries[item].slot).word, kRelaxed);
  });
}

__device__ void steward(const LookupOperation& lookup) {
  const SharedEntries listed(lookup.key_count);
  Turn& turn = start_stewarding(lookup, listed);
  const bool hears = threadIdx.x >= kBlockThreads - kWarp;
  const bool has_misses = __syncthreads_or(hears && hear_copiers(lookup, turn)) != 0;
  const bool learns = turn.books.learner.learns();
  if (has_misses && (learns || lookup.cache.key_space.backed())) {
    list_misses(lookup, turn, listed);
    if (learns) decide_admissions(lookup, turn, listed);
  }
  if (lookup.hits != nullptr) mark_all_hits(lookup);
  turn.count_alone();
  book(lookup, turn, [&](steps::JournalHeader& header) { conclude(lookup, turn, header); });
  Turn::release(lookup);
}

__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    small_lookup_kernel(const __grid_constant__ LookupOperation lookup) {
  __builtin_assume(lookup.kind == OperationKind::find);
  if (blockIdx.x == 0) {
    steward(lookup);
  } else {
    copier(lookup);
  }
}

}  // namespace

void prepare_small_lookups() {
  check_cuda(cudaFuncSetAttribute(small_lookup_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  SharedEntries::bytes(kMostSmallKeys)),
             "loading the kernels");
}

void launch_small_lookup(const LookupOperation& operation, std::uint32_t blocks, Stream stream) {
  launch(small_lookup_kernel, operation, {blocks, SharedEntries::bytes(operation.key_count)},
         stream);
}

}  // namespace hotrow::gpu
