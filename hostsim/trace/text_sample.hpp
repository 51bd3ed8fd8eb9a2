#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/rows.hpp"

namespace hotrow {

struct SampleRow {
  /// Without quotes and surrounding blanks. At least one is not empty.
  std::vector<std::string> cells;
  /// Lines before the row's start and up to its end.
  std::size_t first_line = 0;
  std::size_t end_line = 0;
};

/// The first rows of a text, from which its layout is worked out.
struct TextSample {
  Dialect dialect;
  /// The number of cells that most rows have.
  std::size_t columns = 1;
  std::vector<SampleRow> rows;
};

/// Finds the separator, unless the options give it. Throws if two fit alike.
TextSample sample_text(std::string_view text, const TraceOptions& options);

/// Whether the options let rows differ in length.
bool has_open_range(const TraceOptions& options);

}  // namespace hotrow
