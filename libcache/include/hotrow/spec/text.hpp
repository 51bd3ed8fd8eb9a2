#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace hotrow {

/// Reads `4096`, `4GiB`, `1.5 MB`, `64k` or, given the `whole`, `10%`. Errors name `field`.
std::size_t parse_size(std::string_view field, std::string_view text, std::size_t whole = 0);

/// Writes bytes for people: `3.2 GiB`.
std::string format_bytes(std::size_t bytes);

/// Changes only the letters of ASCII, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

/// The index of `name` among `known`, in any letter case. Otherwise throws, suggesting the nearest;
/// `what` says what kind of name it is.
std::size_t index_of_name(std::string_view what, std::string_view name,
                          std::span<const std::string_view> known);

}  // namespace hotrow
