#include "hostsim/trace/order.hpp"

#include <algorithm>

#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr int kTimeBits = 37;
constexpr int kPartBits = 5;
constexpr std::uint64_t kPartMask = (1 << kPartBits) - 1;

std::uint64_t first_of(std::uint64_t date) { return date >> kPartBits & kPartMask; }
std::uint64_t second_of(std::uint64_t date) { return date & kPartMask; }

std::uint64_t swapped(std::uint64_t date) {
  const std::uint64_t difference = first_of(date) ^ second_of(date);
  return date ^ difference << kPartBits ^ difference;
}

}  // namespace

void OrderScale::change_kind(Kind kind) {
  require(!kind_ || (kind_ != Kind::number && kind != Kind::number),
          "the --order-by column holds both numbers and times, which cannot be compared");
  require(!kind_,
          "the --order-by column holds dates of several forms; give --date-order mdy or dmy");
  kind_ = kind;
}

OrderValue OrderScale::unsettled_date(unsigned first, unsigned second, int year,
                                      std::chrono::microseconds time_of_day) {
  const std::uint64_t date = (std::uint64_t(year) << kPartBits | first) << kPartBits | second;
  dates_.insert(date);
  return on_scale(Kind::unsettled_date, (date << kTimeBits) + time_of_day.count());
}

void OrderScale::settle(std::span<OrderValue> values) const {
  const auto has_day_in = [&](auto part) {
    return std::ranges::any_of(dates_, [&](std::uint64_t date) { return part(date) > 12; });
  };
  const bool day_first = has_day_in(first_of);
  const bool month_first = has_day_in(second_of);
  require(!day_first || !month_first,
          "some dates of the --order-by column start with the day, and some with the month");
  require(day_first || month_first || std::ranges::is_sorted(dates_, {}, swapped),
          "the dates of the --order-by column could start with the month or the day; give "
          "--date-order mdy or dmy");
  if (!day_first) return;
  for (OrderValue& value : values) {
    const auto bits = static_cast<std::uint64_t>(value);
    const std::uint64_t date = bits >> kTimeBits;
    value = bits ^ (date ^ swapped(date)) << kTimeBits;
  }
}

}  // namespace hotrow
