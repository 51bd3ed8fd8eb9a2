#pragma once

#include <cstdint>

#include "hotrow/spec/operations.hpp"

namespace hotrow {

/// The first bad key or offset that a context met since its last report.
struct Fault {
  enum class Kind : std::uint32_t { none, key_out_of_range, broken_offsets, key_not_in_source };
  Kind kind = Kind::none;
  /// Among the keys or offsets of the call.
  std::uint64_t position = 0;
  /// The key or offset itself.
  std::int64_t value = 0;
  OperationKind operation = OperationKind::find;
  /// The number of the backing table that lacks the key.
  std::uint32_t table = 0;

  bool operator==(const Fault&) const = default;
};

}  // namespace hotrow
