#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the words of `--key-columns` and `--order-by` stand for.
namespace hotrow {

/// `3`, `15-40`, `15-` or `-3`.
bool is_position(std::string_view word);

/// `15-` or `items-`.
inline bool is_open_range(std::string_view word) { return word.size() > 1 && word.ends_with('-'); }

/// The columns that have this name, or else the range that it gives by names. Empty if there are
/// none. Throws if several columns share a name.
std::vector<std::size_t> columns_named(std::span<const std::string> names, std::string_view word);

}  // namespace hotrow
