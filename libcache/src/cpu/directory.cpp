#include "cpu/directory.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backing/thread_pool.hpp"
#include "cpu/places.hpp"
#include "steps/image.hpp"

namespace hotrow::cpu {

using steps::Entry;
using steps::kNone;
using steps::Tally;

namespace {

/// With fewer keys, waking a thread takes about as long as it saves.
constexpr std::size_t kLeastKeysInPart = 32'768;

std::uint32_t erase_part(const Part& part, const steps::DirectoryRef directory) {
  std::uint32_t erased = 0;
  for (const std::span<const PartKey> run : part.runs) {
    if (run.empty()) continue;
    for_each_hit(
        directory, run.size(), [run](std::size_t i) { return run[i].id; },
        [&](std::uint32_t, RowId id, Place place) { return directory.probe(id, place); },
        [&](std::uint32_t slot) {
          erased += directory.tag(slot) != 0 ? 1 : 0;  // A repeat may have been probed meanwhile.
          directory.tag(slot) = 0;
        });
  }
  return erased;
}

}  // namespace

Directory::Directory(const Geometry& geometry, const Heuristic& heuristic, RowId padding_id,
                     std::shared_ptr<Allocator> allocator)
    : block_(metadata_bytes(geometry), MemorySpace::host, std::move(allocator)),
      ref_(steps::DirectoryRef::over(block_.data(), geometry, steps::Packing::by_set)),
      learner_{heuristic},
      padding_id_(padding_id) {
  clear();
}

Tally Directory::lookup(std::span<const RowId> ids, bool backed, std::span<std::uint32_t> slots) {
  parts_ = 1;
  Worklist& worklist = worklists_[0];
  worklist.begin(ids.size());
  const steps::DirectoryRef directory = ref_;
  const RowId padding_id = padding_id_;
  const bool counts_hits = learner_.counts_hits();
  const bool runs_trials = learner_.runs_trials();
  const int now = learner_.now();
  Entry* const entries = worklist.room();
  std::uint32_t counted = 0;
  std::uint32_t misses = 0;
  std::uint32_t listed = 0;
  // Whether a key hits cannot be predicted, so each is written to the list, which may not grow.
  const auto probe = [&](std::uint32_t position, RowId id, Place place) {
    const std::uint32_t slot = id == padding_id ? kNone : directory.probe(id, place);
    if (!slots.empty()) slots[position] = slot;
    if (id == padding_id) return slot;
    const std::uint32_t missed = slot >> 31;
    const std::uint32_t sampled = runs_trials && directory.geometry.is_sampled(place.set) ? 1 : 0;
    entries[listed] = {id, position, kNone, slot, position, place};
    ++counted;
    misses += missed;
    listed += missed | sampled;
    return slot;
  };
  for_each_hit(
      directory, ids.size(), [ids](std::size_t i) { return ids[i]; }, probe,
      [&](std::uint32_t slot) {
        if (counts_hits) steps::touch(directory.stamp(slot), now);
      });
  Tally tally{.hits = counted - misses, .misses = misses};
  worklist.keep_distinct(listed, tally);
  learner_.observe_lookup(tally, ref_.geometry);
  if (learner_.learns()) worklist.settle_lookup(ref_, learner_, backed, tally);
  learner_.conclude_lookup(tally, ref_.geometry);
  resident_rows_ += tally.admitted - tally.evicted;
  return tally;
}

std::span<const Part> Directory::partition(std::span<const RowId> ids,
                                           std::uint32_t other_threads) {
  const std::size_t parts = std::clamp<std::size_t>(ids.size() / kLeastKeysInPart, 1,
                                                    std::min(other_threads, kMostParts - 1) + 1);
  return partitioner_.partition(ids, padding_id_, ref_.geometry, static_cast<std::uint32_t>(parts));
}

template <class Run>
Tally Directory::play(std::span<const Part> split, Run run) {
  std::array<Tally, kMostParts> tallies;
  backing::run_parts(static_cast<std::uint32_t>(split.size()),
                     [&](std::uint32_t part) { tallies[part] = run(part); });
  Tally sum{};
  for (const Tally& tally : std::span(tallies).first(split.size())) {
    sum.absent += tally.absent;
    sum.present += tally.present;
    sum.admitted += tally.admitted;
    sum.evicted += tally.evicted;
    sum.erased += tally.erased;
  }
  resident_rows_ = resident_rows_ + sum.admitted - sum.evicted - sum.erased;
  return sum;
}

Tally Directory::insert(std::span<const RowId> ids, bool follow_heuristic,
                        std::uint32_t other_threads) {
  const std::span<const Part> split = partition(ids, other_threads);
  parts_ = split.size();
  for (std::size_t part = 0; part < parts_; ++part) worklists_[part].begin(split[part].size());
  return play(split, [&](std::uint32_t part) {
    return worklists_[part].insert(split[part], ref_, learner_, follow_heuristic);
  });
}

Tally Directory::erase(std::span<const RowId> ids, std::uint32_t other_threads) {
  const std::span<const Part> split = partition(ids, other_threads);
  return play(split,
              [&](std::uint32_t part) { return Tally{.erased = erase_part(split[part], ref_)}; });
}

void Directory::peek(std::span<const RowId> ids, std::span<std::uint32_t> slots) const {
  for_each_place(
      ref_, ids.size(), [ids](std::size_t i) { return ids[i]; },
      [&](std::uint32_t position, RowId id, Place place) {
        slots[position] = id == padding_id_ ? kNone : ref_.probe(id, place);
      });
}

std::uint32_t Directory::find(RowId id) const {
  return id == padding_id_ ? kNone : ref_.probe(id, ref_.geometry.place_of(id));
}

void Directory::clear() {
  std::ranges::fill(block_.span(), std::byte{0});
  learner_.policy = {};
  resident_rows_ = 0;
}

CacheImage Directory::image(ImageScope scope) const {
  return steps::read_image(ref_, learner_, scope);
}

void Directory::load_image(const CacheImage& image) {
  resident_rows_ = steps::write_image(image, ref_);
  learner_ = {image.heuristic, image.policy};
}

}  // namespace hotrow::cpu
