#include "hostsim/trace/text_ids.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <functional>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/slots.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

// An id's two top bits say what it is: 0x a number, 10 packed characters, 11 a stored text.
constexpr std::uint64_t kPacked = std::uint64_t{2} << 62;
constexpr std::uint64_t kStored = std::uint64_t{3} << 62;
constexpr std::uint64_t kOffsetMask = (std::uint64_t{1} << 40) - 1;

using Length = std::uint32_t;

// Slots, and then texts, are requested for a whole group before the first is needed.
constexpr std::size_t kGroup = 32;
struct Wanted {
  std::size_t index;
  std::uint64_t hash;
};

/// The id of a text that needs no storing, and otherwise `kStored`.
std::uint64_t direct_id(std::string_view text) {
  if (text.size() > 19) return kStored;
  std::uint64_t number = 0;
  std::uint64_t packed = 1;  // The leading 1 tells the length.
  bool decimal = text.size() == 1 || (!text.empty() && text[0] != '0');
  unsigned all_bits = 0;
  for (const char byte : text) {
    decimal &= is_digit(byte);
    number = number * 10 + static_cast<unsigned char>(byte - '0');
    packed = packed << 7 | static_cast<unsigned char>(byte);
    all_bits |= static_cast<unsigned char>(byte);
  }
  if (decimal && number < kPacked) return number;
  return text.size() <= 8 && all_bits < 0x80 ? kPacked | packed : kStored;
}

std::uint64_t integer_id(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc{} || end != digits.end() || (digits.size() > 1 && digits[0] == '0') ||
      (negative && number > kPacked)) {
    refuse("the id ", excerpt(text),
           " is not a plain 64-bit decimal, as a store's keys and a table's rows are");
  }
  return negative ? 0 - number : number;
}

std::uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

}  // namespace

void TextIds::append(std::span<const std::string_view> texts, std::vector<std::uint64_t>& ids) {
  const std::size_t start = ids.size();
  ids.resize(start + texts.size());
  if (integers_) {
    std::ranges::transform(texts, ids.data() + start, integer_id);
    return;
  }

  has_texts_ = true;
  std::array<Wanted, kGroup> group;
  for (std::size_t next = 0; next < texts.size();) {
    if ((stored_ + kGroup) * 2 > slots_.size()) grow();
    const std::size_t last_slot = slots_.size() - 1;
    std::size_t count = 0;
    for (; next < texts.size() && count < kGroup; ++next) {
      ids[start + next] = direct_id(texts[next]);
      if (ids[start + next] != kStored) continue;
      group[count] = {next, hash_of(texts[next])};
      __builtin_prefetch(&slots_[group[count++].hash & last_slot]);
    }
    const auto wanted = std::span(group).first(count);
    for (const auto& [index, hash] : wanted) {
      __builtin_prefetch(store_.data() + (slots_[hash & last_slot] & kOffsetMask));
    }
    for (const auto& [index, hash] : wanted) ids[start + index] |= intern(texts[index], hash);
  }
}

std::string TextIds::text_of(std::uint64_t id) const {
  const std::uint64_t low_bits = id & ~kStored;
  if (has_texts_ && id > kStored && low_bits + sizeof(Length) <= store_.size()) {
    return std::string(text_at(low_bits));
  }
  const bool is_packed = (id & kStored) == kPacked && std::bit_width(low_bits) % 7 == 1;
  if (!has_texts_ || !is_packed) return std::to_string(static_cast<std::int64_t>(id));
  std::string text;
  for (std::uint64_t rest = low_bits; rest > 1; rest >>= 7) text.insert(0, 1, char(rest & 0x7F));
  return text;
}

std::uint64_t TextIds::intern(std::string_view text, std::uint64_t hash) {
  for (std::size_t at = hash;; ++at) {
    std::uint64_t& slot = slots_[at & (slots_.size() - 1)];
    if (slot == 0) {
      slot = (hash & ~kOffsetMask) | store_.size();
      const auto length = static_cast<Length>(text.size());
      store_.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
      ++stored_;
      return slot & kOffsetMask;
    }
    if ((slot ^ hash) <= kOffsetMask && text_at(slot & kOffsetMask) == text) {
      return slot & kOffsetMask;
    }
  }
}

std::string_view TextIds::text_at(std::size_t offset) const {
  Length length = 0;
  std::memcpy(&length, store_.data() + offset, sizeof length);
  return std::string_view(store_).substr(offset + sizeof length, length);
}

void TextIds::grow() {
  slots_ = make_slots<std::uint64_t>(slots_.size() * 2);
  const std::size_t last_slot = slots_.size() - 1;
  std::array<Wanted, kGroup> group;
  for (std::size_t offset = 1; offset < store_.size();) {
    std::size_t count = 0;
    for (; offset < store_.size() && count < kGroup; ++count) {
      const std::string_view text = text_at(offset);
      group[count] = {offset, hash_of(text)};
      __builtin_prefetch(&slots_[group[count].hash & last_slot]);
      offset += sizeof(Length) + text.size();
    }
    for (const auto& [text_offset, hash] : std::span(group).first(count)) {
      std::size_t at = hash & last_slot;
      while (slots_[at] != 0) at = (at + 1) & last_slot;
      slots_[at] = (hash & ~kOffsetMask) | text_offset;
    }
  }
}

}  // namespace hotrow
