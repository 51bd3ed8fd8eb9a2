#pragma once

#include <optional>
#include <string_view>

#include "hostsim/trace/trace.hpp"

namespace hotrow {

/// libsvm or libffm, if most of `lines` are a label and such features.
std::optional<TraceFormat> format_of_features(std::string_view lines);

}  // namespace hotrow
