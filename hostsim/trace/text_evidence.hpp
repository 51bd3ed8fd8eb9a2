#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "hostsim/trace/text_sample.hpp"

namespace hotrow {

/// What a column's cells look like near the top of the file.
enum class ColumnLook : std::uint8_t {
  words,
  with_digits,
  /// Decimal or hex, or dates.
  mostly_numbers,
  numbers,
};

enum class RowKind : std::uint8_t { data, names, unclear };

/// Compares a leading row of a sample with the rows below it.
class RowEvidence {
 public:
  /// With `any_width`, rows of every length are rows of the table.
  RowEvidence(const TextSample& sample, bool any_width);

  const std::vector<ColumnLook>& looks() const { return looks_; }

  RowKind kind_of(std::size_t row) const;
  bool is_comment(std::size_t row) const;
  /// Whether the row is one phrase, above a first column that has none.
  bool is_phrase(std::size_t row) const;
  /// Whether the row starts with a plain word, above a first column that has digits throughout.
  bool starts_unlike_data(std::size_t row) const;

 private:
  enum class Hint : std::uint8_t { none, data, odd, name };

  const std::string* cell_in(const SampleRow& row, std::size_t column) const;
  template <class Test>
  double share(std::size_t column, Test holds) const;
  template <class Test>
  std::size_t count_below(std::size_t row, std::size_t column, Test holds) const;
  ColumnLook look_of(std::size_t column) const;
  Hint hint_of(std::size_t row, std::size_t column) const;
  Hint hint_among_words(std::size_t row, std::size_t column, bool has_twin) const;
  bool numbers_the_columns(std::size_t row) const;

  const TextSample& sample_;
  std::span<const SampleRow> rows_;
  bool any_width_;
  std::vector<ColumnLook> looks_;
};

/// `id`, `key`, `item_id`, `movieId` and the like.
bool is_usual_name(std::string_view cell);
/// Whether `cell` is `Total` or the like.
bool labels_a_sum(std::string_view cell);
bool is_hex(std::string_view cell);
std::size_t filled_cells(const SampleRow& row);

}  // namespace hotrow
