#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cpu/partitioner.hpp"
#include "cpu/worklist.hpp"
#include "hotrow/memory/buffer.hpp"
#include "steps/learner.hpp"
#include "steps/settle.hpp"

namespace hotrow::cpu {

/// The policy on the host: ids go in, and slots and admissions come out. It holds no rows.
class Directory {
 public:
  Directory(const Geometry& geometry, const Heuristic& heuristic, RowId padding_id,
            std::shared_ptr<Allocator> allocator = nullptr);

  /// Also writes each id's slot from before the batch, or kNone, unless `slots` is empty.
  steps::Tally lookup(std::span<const RowId> ids, bool backed, std::span<std::uint32_t> slots);
  /// A large write is shared with at most `other_threads`, which changes no result.
  steps::Tally insert(std::span<const RowId> ids, bool follow_heuristic,
                      std::uint32_t other_threads);
  steps::Tally erase(std::span<const RowId> ids, std::uint32_t other_threads);

  /// Writes each id's slot, or kNone.
  void peek(std::span<const RowId> ids, std::span<std::uint32_t> slots) const;
  /// The slot that holds `id`, or kNone.
  std::uint32_t find(RowId id) const;

  /// Calls `visit(slot, id)`.
  template <class Visit>
  void for_each_resident(Visit visit) const {
    for (std::uint32_t slot = 0; slot < geometry().capacity(); ++slot) {
      if (const std::uint16_t tag = ref_.tag(slot)) visit(slot, ref_.id_in(slot, tag));
    }
  }

  /// Of the last insert, or the last lookup, whose resident keys are left out unless sampled.
  template <class Visit>
  void for_each_entry(Visit visit) const {
    for (const Worklist& worklist : worklists()) {
      for (const steps::Entry& entry : worklist.entries()) visit(entry);
    }
  }
  /// Calls `visit(entry, admission)`.
  template <class Visit>
  void for_each_admission(Visit visit) const {
    for (const Worklist& worklist : worklists()) {
      for (const Admitted& admission : worklist.admissions()) {
        visit(worklist.entries()[admission.entry], admission);
      }
    }
  }

  void clear();
  void set_heuristic(const Heuristic& heuristic) { learner_.set_heuristic(heuristic); }
  CacheImage image(ImageScope scope) const;
  void load_image(const CacheImage& image);

  const Geometry& geometry() const { return ref_.geometry; }
  double half_life() const { return half_life_in_force(learner_.heuristic, learner_.policy); }
  std::size_t resident_rows() const { return resident_rows_; }

 private:
  std::span<const Worklist> worklists() const { return std::span(worklists_).first(parts_); }
  std::span<const Part> partition(std::span<const RowId> ids, std::uint32_t other_threads);
  /// Runs a write's parts, and records the sum of the tallies that `run(part)` returns.
  template <class Run>
  steps::Tally play(std::span<const Part> split, Run run);

  Buffer<std::byte> block_;
  steps::DirectoryRef ref_;
  steps::Learner learner_;
  RowId padding_id_;
  std::size_t resident_rows_ = 0;

  Partitioner partitioner_;
  std::vector<Worklist> worklists_ = std::vector<Worklist>(kMostParts);
  std::size_t parts_ = 0;
};

}  // namespace hotrow::cpu
