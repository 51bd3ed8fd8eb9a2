#pragma once

#include <algorithm>
#include <string>
#include <string_view>

// Small questions about the text of a cell.
namespace hotrow {

constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
constexpr bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }

/// A byte that no text trace holds.
constexpr bool is_control_byte(char byte) {
  // Ranges, unlike a list of exceptions, let a loop over this vectorise.
  const auto within = [&](char first, char last) {
    return static_cast<unsigned char>(byte - first) <= last - first;
  };
  return (int{within(0, '\b')} | int{within('\v', '\f')} | int{within('\r' + 1, ' ' - 1)}) != 0;
}

inline bool has_digit(std::string_view cell) { return std::ranges::any_of(cell, is_digit); }

inline std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Without surrounding blanks and quotes.
inline std::string_view bare(std::string_view cell) {
  cell = trim(cell);
  const bool in_quotes = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return in_quotes ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

/// For a message: short, in quotes, and harmless to a terminal.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace hotrow
