#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

// All in the header, because the dashboard does not link the cache.
namespace hotrow {
namespace detail {

struct CodePoint {
  char32_t value = 0;
  /// 0 for bytes that are not UTF-8.
  std::size_t bytes = 0;
};

inline CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t value = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    value = value << 6 | (next & 0x3F);
  }
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const bool is_surrogate = value >= 0xD800 && value <= 0xDFFF;
  if (value < kLeast[bytes - 2] || value > 0x10FFFF || is_surrogate) return {};
  return {value, bytes};
}

inline bool needs_escape(char32_t value) {
  constexpr char32_t kRanges[][2] = {
      {0x0000, 0x001F},  // C0 controls
      {0x007F, 0x009F},  // DEL and C1 controls
      {0x2028, 0x202E},  // Line separators and overrides of direction
      {0x2066, 0x2069},  // Isolates of direction
      {0xFFFE, 0xFFFF},  // Not allowed in XML
  };
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return value >= range[0] && value <= range[1]; });
}

inline void append_escape(std::string& text, std::string_view prefix, char32_t value, int digits) {
  text += prefix;
  while (digits-- > 0) text += "0123456789abcdef"[(value >> (4 * digits)) & 15];
}

}  // namespace detail

enum class Newlines : bool { escape, keep };

/// Makes text safe for a terminal, a log or XML: a control character becomes `\u001b`, and a byte
/// that is not UTF-8 `\xff`. A second pass changes nothing, and JSON keeps its value.
inline std::string printable(std::string_view text, Newlines newlines = Newlines::escape) {
  std::string result;
  while (!text.empty()) {
    const auto [value, bytes] = detail::first_code_point(text);
    if (bytes == 0) {
      detail::append_escape(result, "\\x", static_cast<unsigned char>(text[0]), 2);
    } else if (detail::needs_escape(value) && (value != '\n' || newlines == Newlines::escape)) {
      detail::append_escape(result, "\\u", value, 4);
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return result;
}

}  // namespace hotrow
