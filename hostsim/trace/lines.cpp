#include "hostsim/trace/lines.hpp"

#include <algorithm>

#include "hostsim/trace/cells.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{1} << 18;

}  // namespace

Lines::Lines(Input& input, std::uint64_t first_line) : input_(input), next_line_(first_line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (input.offset() == 0 && input.peek(3).starts_with(kByteOrderMark)) input.skip(3);
}

std::string_view Lines::peek() {
  for (const std::size_t size : {kBlockBytes, kMaxLineBytes + 2}) {
    const std::string_view text = input_.peek(size).substr(0, size);
    if (text.size() < size) return text;
    // The last byte is left out of the search, so that a CR is never parted from its LF.
    const std::size_t end = text.find_last_of("\r\n", size - 2);
    if (end != std::string_view::npos) {
      return text.substr(0, end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
    }
  }
  refuse("line ", next_line_, " is longer than 1 MiB");
}

std::string_view Lines::take() {
  const std::string_view block = peek();
  unsigned char found = 0;  // With no early exit, the loop vectorises.
  for (const char byte : block) found |= static_cast<unsigned char>(is_control_byte(byte));
  if (found != 0) {
    const std::size_t at = std::ranges::find_if(block, is_control_byte) - block.begin();
    refuse("line ", next_line_ + count_line_ends(block.substr(0, at)),
           " holds a control byte, and is not UTF-8 text");
  }
  skip(block.size());
  return block;
}

void Lines::skip(std::size_t bytes) { next_line_ += count_line_ends(input_.take(bytes)); }

std::string_view LineByLine::next() {
  while (!block_.empty() || !(block_ = lines_.take()).empty()) {
    ++number_;
    const std::string_view line = pop_line(block_);
    const std::string_view words = trim(line);
    if (!words.empty() && words[0] != '#') return {line.begin(), words.end()};
  }
  return {};
}

std::uint64_t count_line_ends(std::string_view text) {
  if (text.empty()) return 0;
  std::uint64_t ends = text[0] == '\r' || text[0] == '\n' ? 1 : 0;
  // Sums of one byte let the loop take 32 bytes a step.
  constexpr std::size_t kRun = 224;
  for (std::size_t first = 1; first < text.size(); first += kRun) {
    std::uint8_t in_run = 0;
    for (std::size_t i = first; i < std::min(first + kRun, text.size()); ++i) {
      in_run += int{text[i] == '\r'} | (int{text[i] == '\n'} & int{text[i - 1] != '\r'});
    }
    ends += in_run;
  }
  return ends;
}

}  // namespace hotrow
