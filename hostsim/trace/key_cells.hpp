#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/trace.hpp"

namespace hotrow {

/// Names a cell for a message, as `line 7` does.
using PlaceOf = std::function<std::string(std::size_t cell)>;

/// Whether `cell` is like `[5, 6]`.
bool is_bracketed(std::string_view cell);

/// Whether several of the words have digits, as in `N5 N6` and not in `Route 66`.
bool has_several_ids(std::string_view text);

/// Finds the ids in the text cells of one key column. A cell is one id, a bracketed list, or ids
/// between list separators. One that could be either an id or a list is refused.
class KeyCells {
 public:
  explicit KeyCells(const TraceOptions& options);

  /// Takes each cell for one id and asks nothing, unless the options give list separators.
  void expect_single_ids();

  /// Returns the ids, which are valid until the next call. `ends` gets, for each cell, the number
  /// of ids up to its end.
  std::span<const std::string_view> cut(std::span<const std::string_view> cells,
                                        std::vector<std::size_t>& ends, const PlaceOf& place_of);

  /// Known from the first call of `cut` with a cell that is not empty.
  bool holds_lists() const { return form_ == Form::bracketed || form_ == Form::separated; }

 private:
  enum class Form : std::uint8_t { unknown, single, unchecked, bracketed, separated };

  void choose_form(std::span<const std::string_view> cells);
  void check_phrases(const PlaceOf& place_of_id);
  void check_first_ids(const PlaceOf& place_of_id);
  /// These three return what is wrong with the cell, or nothing.
  std::string cut_cell(std::string_view cell);
  std::string cut_list(std::string_view list, bool in_brackets);
  std::string doubt_about(std::string_view id, bool in_list) const;

  std::uint8_t classes_of(std::string_view text) const;

  Form form_ = Form::unknown;
  bool text_ids_;
  bool has_checked_ids_ = false;
  /// Cells of several words, each of which is taken for one id.
  std::size_t phrases_ = 0;
  std::size_t checked_phrases_ = 0;
  /// Whether a cell of the column has had a separator other than a blank in it.
  bool blanks_are_text_ = false;
  std::array<std::uint8_t, 256> classes_{};
  std::vector<std::string_view> ids_;
};

}  // namespace hotrow
