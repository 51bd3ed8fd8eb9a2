#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/trace/text_evidence.hpp"

namespace hotrow {

/// The rows of a sample above its data. All but the header are titles or comments.
struct Heading {
  std::size_t rows = 0;
  std::optional<std::size_t> header;
  std::vector<std::string> names;
};

/// Skips no row that could be data. Throws where a row could be the header or data.
Heading find_heading(const TextSample& sample, const RowEvidence& evidence,
                     const TraceOptions& options);

}  // namespace hotrow
