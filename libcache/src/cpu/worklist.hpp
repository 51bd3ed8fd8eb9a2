#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/partitioner.hpp"
#include "hotrow/memory/buffer.hpp"
#include "steps/learner.hpp"
#include "steps/settle.hpp"

namespace hotrow::cpu {

/// An admission that is kept for later.
struct Admitted : steps::Admission {
  /// Only in an insert.
  RowId evicted = 0;
};

/// The distinct keys of one operation, or of one part of it, and what became of them. Worklists
/// with no set in common may run at once; each has cache lines of its own.
class alignas(64) Worklist {
 public:
  /// Takes all memory now, so that running out of it leaves no list half linked.
  void begin(std::size_t keys);

  /// Where a lookup writes its entries, repeats and all, before it calls `keep_distinct`.
  steps::Entry* room() { return entries_.data(); }
  void keep_distinct(std::size_t count, steps::Tally& tally);
  void settle_lookup(const steps::DirectoryRef& directory, const steps::Learner& learner,
                     bool backed, steps::Tally& tally);

  steps::Tally insert(const Part& part, const steps::DirectoryRef& directory,
                      const steps::Learner& learner, bool follow_heuristic);

  std::span<const steps::Entry> entries() const { return {entries_.data(), entry_count_}; }
  std::span<const Admitted> admissions() const { return admissions_; }

 private:
  /// Empties as much of the index as `keys` need.
  std::span<std::uint32_t> empty_index(std::size_t keys);
  /// Makes the entries, the absent ones first, and returns how many those are.
  std::uint32_t probe(std::span<const PartKey> keys, steps::DirectoryRef directory);
  /// Links the first `offered` entries into a list for each set, and adds the others to the lists
  /// that there are. Returns the sets that have one.
  std::span<const std::uint32_t> link(std::uint32_t offered, std::uint32_t* heads);
  void settle(std::span<const std::uint32_t> sets, steps::DirectoryRef directory,
              const steps::Learner& learner, const steps::OfferRule& rule, std::uint32_t last_order,
              steps::Tally& tally);

  Buffer<PartKey> distinct_keys_;
  Buffer<steps::Entry> entries_;
  std::uint32_t entry_count_ = 0;
  /// Open addressing over the distinct keys, to find repeats.
  Buffer<std::uint32_t> index_;
  Buffer<std::uint32_t> listed_sets_;
  std::vector<Admitted> admissions_;
};

}  // namespace hotrow::cpu
