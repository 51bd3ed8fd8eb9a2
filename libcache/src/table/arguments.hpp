#pragma once

#include <cstddef>
#include <string_view>

#include "table/core.hpp"

// Each check throws std::invalid_argument naming the field. Those that return an operation bring it
// to the form that engines expect.
namespace hotrow {

void require_on_host(std::string_view field, MemorySpace space, EngineKind engine);

/// At least `count` rows of `row_bytes` that do not overlap.
void check_rows(std::string_view field, ConstRows rows, std::size_t count, std::size_t row_bytes);

Lookup checked(Lookup lookup, const TableCore& core);
Keys checked_lookup_keys(const Keys& keys, const TableCore& core);
Write checked(Write write, const TableCore& core);

}  // namespace hotrow
