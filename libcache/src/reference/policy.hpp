#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "hotrow/spec/image.hpp"

namespace hotrow::reference {

enum class Manner : std::uint8_t { judged, forced, declined };

struct Way {
  std::uint16_t tag = 0;
  std::int16_t level = 0;
  std::int16_t tick = 0;
};
using Group = std::array<Way, kWays>;

/// A set of the cache, or a trial's copy of one.
struct Set {
  Group resident;
  std::array<Group, kRememberedGroups> remembered;

  /// What the operation numbered `operation` has done here.
  struct Visit {
    std::uint64_t operation = 0;
    std::uint32_t offers = 0;
    std::bitset<kWays> is_protected;
  } visit;
};

struct Admission {
  std::size_t slot;
  std::optional<RowId> evicted;
};

/// Which id is in which slot, and all that decides it. It holds no rows.
class Policy {
 public:
  Policy(const Geometry& geometry, const Heuristic& heuristic);

  std::optional<std::size_t> slot_of(RowId id) const;
  std::size_t size() const { return size_; }
  double half_life() const { return half_life_in_force(heuristic_, state_); }

  struct Batch {
    /// The counted keys in order, and the slots of those that hit.
    std::vector<RowId> ids;
    std::vector<std::size_t> hit_slots;
    std::vector<RowId> distinct_misses;
  };
  /// Returns what became of each distinct miss.
  std::vector<std::optional<Admission>> learn(const Batch& batch, bool backed);

  /// An insert is one `begin_insert`, then its protections, then its offers.
  Manner begin_insert(bool follow_heuristic);
  void protect(std::size_t slot);
  std::optional<Admission> offer_inserted(RowId id, Manner manner);

  void erase(std::size_t slot);
  void set_heuristic(const Heuristic& heuristic);
  CacheImage image(ImageScope scope) const;
  void load_image(const CacheImage& image);

 private:
  struct Offer {
    Manner manner = Manner::judged;
    int now = 0;
    int margin = 0;
    bool in_lookup = true;
    bool lru = false;
    int lenience = 0;
    bool behind = false;
  };
  struct Taken {
    std::size_t way;
    bool evicted;
  };

  Place place_of(RowId id) const;
  Set::Visit& visit(Set& set) const;
  std::optional<Taken> offer(Set& set, std::uint16_t tag, const Offer& terms) const;
  std::optional<Admission> offer_to_cache(RowId id, Manner manner, bool in_lookup);
  std::int64_t run_trial(std::uint32_t trial, std::span<const Place> places);
  void run_trials(const Batch& batch, double progress);
  void plan_rest(const Batch& batch);

  Geometry geometry_;
  Heuristic heuristic_;
  PolicyState state_;
  std::vector<Set> sets_;
  std::vector<RowId> ids_;
  std::uint32_t stride_ = 32;
  std::vector<std::array<Set, kTrials>> trials_;
  std::size_t size_ = 0;
  std::uint64_t operation_ = 0;
};

}  // namespace hotrow::reference
