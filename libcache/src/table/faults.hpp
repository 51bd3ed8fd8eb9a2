#pragma once

#include "table/core.hpp"

namespace hotrow {

/// Throws DataError. `in_later_call` is false where the call at fault has been waited for.
void throw_if_any(const Fault& fault, const TableCore& core, bool in_later_call);

}  // namespace hotrow
