#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <span>

namespace hotrow {

/// A value of the `--order-by` column. It holds every int64, uint64 and double exactly.
using OrderValue = long double;

/// Puts the `--order-by` values of all files on one scale, and refuses those that have none in
/// common.
class OrderScale {
 public:
  OrderValue number(OrderValue value) { return on_scale(Kind::number, value); }
  OrderValue time(OrderValue nanoseconds) { return on_scale(Kind::time, nanoseconds); }
  /// A date such as 01/02/2024, in which either of `first` and `second` may be the month.
  OrderValue unsettled_date(unsigned first, unsigned second, int year,
                            std::chrono::microseconds time_of_day);

  /// Once all values are known, makes them comparable. Throws if dates still have two orders.
  void settle(std::span<OrderValue> values) const;

 private:
  enum class Kind : std::uint8_t { number, time, unsettled_date };

  OrderValue on_scale(Kind kind, OrderValue value) {
    if (kind_ != kind) change_kind(kind);
    return value;
  }
  void change_kind(Kind kind);

  std::optional<Kind> kind_;
  /// The unsettled dates, with the year, the first and the second number in falling bits.
  std::set<std::uint64_t> dates_;
};

}  // namespace hotrow
