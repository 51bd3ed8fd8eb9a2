#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "hostsim/trace/input.hpp"

namespace hotrow {

inline constexpr std::size_t kCompressionMagicBytes = 14;

/// Its stream fails unless all of `compressed`, but for zeros at the end, is whole members.
using Decompressor = std::unique_ptr<ByteStream> (*)(Input compressed);

/// Null if a file that has this `start` is not compressed.
Decompressor decompressor_for(std::string_view start);

}  // namespace hotrow
