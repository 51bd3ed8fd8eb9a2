#pragma once

#include <algorithm>

namespace hotrow::gpu {

/// Finds how few host threads keep ahead of the link. It gives one up only after a long run of
/// rounds that would not have missed it, and calls two back at the first round that falls behind.
class Headcount {
 public:
  static constexpr int kRoundsBeforeDismissal = 16;

  /// `load` is the share of a round's time for which `working` threads had chunks left, of `most`
  /// that may. Returns how many should work from now on.
  int after_round(double load, int working, int most) {
    constexpr double kSafeLoad = 0.97;
    const bool has_spare = load * working < kSafeLoad * (working - 1);
    easy_rounds_ = has_spare ? easy_rounds_ + 1 : 0;
    if (load >= 1) return std::min(working + 2, most);
    if (easy_rounds_ < kRoundsBeforeDismissal) return working;
    easy_rounds_ = 0;
    return working - 1;
  }

 private:
  int easy_rounds_ = 0;
};

}  // namespace hotrow::gpu
