#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hotrow/spec/span.hpp"

namespace hotrow::soak {

/// Judges rows that are read while others write them, and knows no policy.
///
/// Each float of a row is a hash of its key and place, plus the row's version modulo 2^16. All are
/// whole and small, so accumulation and sums of bags are exact. A lookup may give any version from
/// the one that was finished when it began to the one that was started when it ended.
///
/// Any thread may call any member, but a key has only one writer.
class VersionOracle {
 public:
  static constexpr std::size_t kMostKeysInBag = 32;
  /// The keys that a row sums; one for a plain lookup.
  using Bag = std::span<const std::int64_t>;

  /// Fills `table` with version 0.
  explicit VersionOracle(Rows table);

  /// Starts the key's next version and gives its row, or the deltas that lead to it. Further calls
  /// before `finish` give the old row and zeros, so the key's last place in a batch goes first.
  void start_update(std::int64_t key, std::span<float> row);
  void start_accumulate(std::int64_t key, std::span<float> deltas);
  void finish(std::int64_t key);

  /// The sum of the finished versions. Read it before the lookup, and pass it on as `oldest`.
  std::uint32_t finished(Bag bag) const;
  /// What is wrong with the row that a lookup gave, if anything.
  std::optional<std::string> fault(Bag bag, std::span<const float> row, std::uint32_t oldest) const;
  /// The first fault in the whole table, while nothing is being written.
  std::optional<std::string> fault_in_table() const;

 private:
  struct Versions {
    std::atomic<std::uint32_t> started;
    std::atomic<std::uint32_t> finished;
  };

  Rows table_;
  std::vector<Versions> versions_;
};

inline std::span<float> floats_of(Rows rows, std::size_t row) {
  return {reinterpret_cast<float*>(rows[row]), rows.row_bytes / sizeof(float)};
}

}  // namespace hotrow::soak
