#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "hostsim/trace/input.hpp"

namespace hotrow {

inline constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;

/// Cuts text into blocks of whole lines, which end in LF, CRLF or CR.
class Lines {
 public:
  /// Skips a byte order mark.
  explicit Lines(Input& input, std::uint64_t first_line = 1);

  /// The next block, without taking it. Empty at the end.
  std::string_view peek();
  /// Takes the next block. It is valid until the next call.
  std::string_view take();
  /// Takes `bytes` of the block that `peek` gave.
  void skip(std::size_t bytes);

  /// The number, from 1, of the first line that has not been taken.
  std::uint64_t next_line() const { return next_line_; }

 private:
  Input& input_;
  std::uint64_t next_line_;
};

/// Hands out an input's lines one by one.
class LineByLine {
 public:
  explicit LineByLine(Input& input) : lines_(input) {}

  /// The next line that is neither blank nor a `#` comment, without blanks at its end. Empty at the
  /// end, and valid until the next call.
  std::string_view next();
  /// Of the last line, from 1.
  std::uint64_t number() const { return number_; }

 private:
  Lines lines_;
  std::string_view block_;
  std::uint64_t number_ = 0;
};

std::uint64_t count_line_ends(std::string_view text);

/// Removes the first line from `text`, and returns it without its line end.
inline std::string_view pop_line(std::string_view& text) {
  // Eight bytes at a time, up to the first that is at most CR.
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::size_t end = 0;
  for (std::uint64_t word = 0; end + sizeof word <= text.size(); end += sizeof word) {
    std::memcpy(&word, text.data() + end, sizeof word);
    const std::uint64_t low = (word - kEachByte * ('\r' + 1)) & ~word & (kEachByte << 7);
    if (low == 0) continue;
    end += std::countr_zero(low) / 8;
    break;
  }
  while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

}  // namespace hotrow
