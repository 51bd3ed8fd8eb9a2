#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "hotrow/spec/text.hpp"

// Small questions about the text of a cell.
namespace hotrow {

constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
constexpr bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }
constexpr bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }

/// A byte that no text trace holds. Hive writes the bytes 1 to 3 as separators.
constexpr bool is_control_byte(char byte) {
  // The compiler would make branches of `&&`. A loop over these sums vectorises.
  const auto within = [&](char first, unsigned char count) {
    return int{static_cast<unsigned char>(byte - first) < count};
  };
  return within(0, ' ') - within(1, 3) - within('\t', 2) - within('\r', 1) != 0;
}

inline bool has_digit(std::string_view cell) { return std::ranges::any_of(cell, is_digit); }

inline bool has_any(std::string_view cell, std::string_view bytes) {
  return cell.find_first_of(bytes) != std::string_view::npos;
}

/// Nothing unless all of `text` is such a number.
template <class Number>
std::optional<Number> number_of(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// `C12` has the stem `C`.
inline std::string_view stem_of(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

/// `NULL`, `nan`, `\N` and the like.
inline bool is_missing_value(std::string_view cell) {
  constexpr std::array kWords{"null", "nan", "na", "n/a", "#n/a", "none", "<na>", "\\n", "-"};
  return cell.size() <= 4 && std::ranges::count(kWords, lower_case(cell)) != 0;
}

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
