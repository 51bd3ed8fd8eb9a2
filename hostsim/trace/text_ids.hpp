#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hotrow {

/// Turns text into 64-bit ids that are equal exactly when the texts are, so `7` is not `007`.
/// A plain decimal below 2^63 is its own id, and up to 8 ASCII characters are packed into one.
/// Only other texts are stored.
class TextIds {
 public:
  /// With `integers`, every text must be a signed or unsigned 64-bit decimal.
  explicit TextIds(bool integers = false) : integers_(integers) {}

  void append(std::span<const std::string_view> texts, std::vector<std::uint64_t>& ids);
  /// For showing. An id that no text was given is shown as a signed number.
  std::string text_of(std::uint64_t id) const;

 private:
  std::uint64_t intern(std::string_view text, std::uint64_t hash);
  std::string_view text_at(std::size_t offset) const;
  void grow();

  bool integers_;
  bool has_texts_ = false;
  /// Each stored text after its length. The first byte is unused, so that no offset is 0.
  std::string store_ = " ";
  /// A text's offset in the low bits, with some bits of its hash above. 0 is free.
  std::vector<std::uint64_t> slots_ = std::vector<std::uint64_t>(256);
  std::size_t stored_ = 0;
};

}  // namespace hotrow
