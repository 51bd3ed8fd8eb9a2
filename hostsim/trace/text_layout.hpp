#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/source.hpp"
#include "hostsim/trace/text_evidence.hpp"

namespace hotrow {

struct TextLayout {
  Dialect dialect;
  /// Whether rows may differ in length, and whether the first ones do.
  bool any_width = false;
  bool is_ragged = false;
  /// The header of several columns as it is written, if there is one.
  std::string header_line;
  /// One for each column; empty where there is none.
  std::vector<std::string> names;
  std::vector<ColumnLook> looks;
  std::vector<std::vector<std::string>> samples;

  /// Whether a non-empty `cell` is a sum's label, a missing value or a header, among ids that are
  /// nothing of the kind.
  bool is_stray(std::size_t column, std::string_view cell) const;
};

/// Works out the layout from the first lines, takes the titles and the header from `lines`, and
/// adds them to the reading of `setup`. Throws where the text could be read in two ways.
TextLayout take_layout(Lines& lines, const std::string& path, ReadSetup& setup);

}  // namespace hotrow
