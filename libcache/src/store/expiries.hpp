#pragma once

#include <cstdint>
#include <vector>

#include "store/session.hpp"

namespace hotrow::store {

struct Expiry {
  Clock::time_point time;
  std::int64_t key = 0;
};

/// When cached rows must be dropped. Its memory is bounded: when it is full it forgets the later
/// half of its entries, and everything expires when the first of those would have.
class Expiries {
 public:
  explicit Expiries(std::size_t most_entries = std::size_t{1} << 22)
      : most_entries_(most_entries) {}

  void add(Expiry expiry);
  void expire_everything() { everything_at_ = Clock::time_point::min(); }
  /// `max()` if nothing will expire.
  Clock::time_point next() const;

  /// Moves the keys that have expired to `keys`, or returns true if everything has.
  bool take(Clock::time_point now, std::vector<std::int64_t>& keys);

 private:
  std::size_t most_entries_;
  /// A heap with the earliest in front.
  std::vector<Expiry> entries_;
  Clock::time_point everything_at_ = Clock::time_point::max();
};

}  // namespace hotrow::store
