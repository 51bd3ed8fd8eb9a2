#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hotrow {

/// One level of a JSON value: the member of an object with this name, or the items of an array.
using JsonStep = std::optional<std::string>;

/// The innermost fields that some lines of JSON have, in order of first appearance.
struct JsonFields {
  /// As `events.item`, whatever arrays lie between.
  std::vector<std::string> names;
  std::vector<std::vector<JsonStep>> paths;
  /// A few values of each that are not null.
  std::vector<std::vector<std::string>> samples;
};

/// Takes what it can from lines that are not valid.
JsonFields find_json_fields(std::string_view lines);

}  // namespace hotrow
