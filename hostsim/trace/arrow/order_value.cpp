#include "hostsim/trace/arrow/order_value.hpp"

#include <arrow/util/value_parsing.h>

#include <cmath>
#include <ctime>

#include "hostsim/trace/cells.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

namespace chrono = std::chrono;

/// Dates that have one reading. The last two come with their time.
constexpr const char* kDates[] = {"%Y-%m-%d",     "%Y/%m/%d",       "%Y.%m.%d",         "%d-%b-%Y",
                                  "%d/%b/%Y",     "%d %b %Y",       "%b %d, %Y",        "%b %d %Y",
                                  "%a, %d %b %Y", "%a %b %d %T %Y", "%a %b %d %T %z %Y"};
constexpr const char* kTimes[] = {"%I:%M:%S %p", "%I:%M %p", "%T", "%R"};

/// Takes a date, a time and a zone from the start of a text, each with `strptime`.
class TimeParser {
 public:
  explicit TimeParser(std::string_view text) : text_(text) {
    // strptime knows no fractions of a second.
    const std::size_t point = text_.find_first_of(".,", text_.find(':'));
    if (point != std::string::npos) {
      const std::size_t digits = text_.find_first_not_of("0123456789", point + 1) - point;
      fraction_ = number_of<double>("0." + text_.substr(point, digits).substr(1)).value_or(0);
      text_.erase(point, digits);
    }
    rest_ = text_.c_str();
  }

  std::optional<OrderValue> parse(ReadSetup& setup) {
    const bool is_clear =
        std::ranges::any_of(kDates, [&](const char* format) { return take_with_year(format); });
    if (!is_clear && !take_short_date(setup.options.date_order)) return std::nullopt;
    rest_ += std::strspn(rest_, " ,T:");
    for (const char* format : kTimes) {
      if (take(format)) break;
    }
    for (const char* zone : {" UTC", " GMT", " %z"}) take(zone);
    const chrono::year_month_day date{chrono::year(time_.tm_year + 1900),
                                      chrono::month(time_.tm_mon + 1), chrono::day(time_.tm_mday)};
    if (*rest_ != '\0' || !date.ok()) return std::nullopt;

    const chrono::seconds time(time_.tm_hour * 3600 + time_.tm_min * 60 + time_.tm_sec);
    if (is_clear || setup.options.date_order) {
      const OrderValue seconds =
          (chrono::sys_days(date) + time).time_since_epoch().count() - time_.tm_gmtoff;
      return setup.order.time(seconds * 1e9 + std::round(fraction_ * 1e9));
    }
    if (time_.tm_gmtoff != 0) ask_for_order();
    const unsigned month(date.month());
    const unsigned day(date.day());
    return setup.order.unsettled_date(day_first_ ? day : month, day_first_ ? month : day,
                                      int(date.year()),
                                      time + chrono::microseconds(std::llround(fraction_ * 1e6)));
  }

 private:
  bool take(const char* format, int least_year = 0) {
    std::tm time = time_;
    const char* end = strptime(rest_, format, &time);
    if (end == nullptr || time.tm_year + 1900 < least_year) return false;
    time_ = time;
    rest_ = end;
    return true;
  }

  /// `%Y` would also take the 12 of 12/1/10.
  bool take_with_year(const char* format) { return take(format, 1000); }

  bool take_short_date(std::optional<DateOrder> order) {
    const char mark = rest_[std::strspn(rest_, "0123456789")];
    if (mark != '/' && mark != '.' && mark != '-') return false;
    const auto take_in = [&](std::string_view parts) {
      const char format[] = {'%', parts[0], mark, '%', parts[1], mark, '%', parts[2], '\0'};
      return take_with_year(format);
    };
    if (order == DateOrder::ymd) return take_in("ymd");
    if (order == DateOrder::dmy) return take_in("dmY") || take_in("dmy");
    if (order == DateOrder::mdy) return take_in("mdY") || take_in("mdy");
    if (take_in("mdY")) return true;
    day_first_ = take_in("dmY");
    if (!day_first_ && (take_in("mdy") || take_in("dmy") || take_in("ymd"))) ask_for_order();
    return day_first_;
  }

  [[noreturn]] void ask_for_order() const {
    refuse(excerpt(text_), " in the --order-by column needs --date-order mdy, dmy or ymd");
  }

  std::string text_;
  const char* rest_;
  std::tm time_{};
  double fraction_ = 0;
  bool day_first_ = false;
};

}  // namespace

std::optional<OrderValue> parse_order_value(std::string_view text, ReadSetup& setup) {
  if (const auto whole = number_of<std::int64_t>(text)) return setup.order.number(*whole);
  if (std::int64_t nanoseconds = 0; arrow::internal::ParseTimestampISO8601(
          text.data(), text.size(), arrow::TimeUnit::NANO, &nanoseconds)) {
    return setup.order.time(nanoseconds);
  }
  const auto real = number_of<OrderValue>(text);
  if (real && std::isfinite(*real)) return setup.order.number(*real);
  return TimeParser(text).parse(setup);
}

}  // namespace hotrow
