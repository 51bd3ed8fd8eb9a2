#pragma once

#include <optional>
#include <string_view>

#include "hostsim/trace/source.hpp"

namespace hotrow {

/// Reads a number, a date or a time, and puts it on the scale of `setup`.
std::optional<OrderValue> parse_order_value(std::string_view text, ReadSetup& setup);

inline constexpr std::string_view kNotAnOrderValue =
    " in the --order-by column is neither a number nor a time such as 2024-03-01 12:30:00";

}  // namespace hotrow
