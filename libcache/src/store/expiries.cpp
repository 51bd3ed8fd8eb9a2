#include "store/expiries.hpp"

#include <algorithm>
#include <functional>

namespace hotrow::store {

void Expiries::add(Expiry expiry) {
  if (expiry.time >= everything_at_) return;
  entries_.push_back(expiry);
  std::ranges::push_heap(entries_, std::greater{}, &Expiry::time);
  if (entries_.size() <= most_entries_) return;
  const auto middle = entries_.begin() + std::ssize(entries_) / 2;
  std::ranges::nth_element(entries_, middle, {}, &Expiry::time);
  everything_at_ = std::min(everything_at_, middle->time);
  entries_.erase(middle, entries_.end());
  std::ranges::make_heap(entries_, std::greater{}, &Expiry::time);
}

Clock::time_point Expiries::next() const {
  return entries_.empty() ? everything_at_ : std::min(everything_at_, entries_.front().time);
}

bool Expiries::take(Clock::time_point now, std::vector<std::int64_t>& keys) {
  if (everything_at_ <= now) {
    *this = Expiries(most_entries_);
    return true;
  }
  while (next() <= now) {
    keys.push_back(entries_.front().key);
    std::ranges::pop_heap(entries_, std::greater{}, &Expiry::time);
    entries_.pop_back();
  }
  return false;
}

}  // namespace hotrow::store
