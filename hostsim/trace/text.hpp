#pragma once

#include <memory>
#include <string>
#include <utility>

#include "hostsim/trace/columns.hpp"
#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/text_layout.hpp"

namespace hotrow {

/// A text whose titles and header have been taken.
struct TextBody {
  Input input;
  std::uint64_t first_line = 1;
  TextLayout layout;
};

/// The checks that all readers of text make. A `PlaceOf` finds the line of a cell.
class TextSource : public TableSource {
 public:
  double progress() const override { return input_.progress(); }

 protected:
  using Cells = std::span<const std::string_view>;

  TextSource(TextBody body, ReadSetup& setup);

  /// A sum's label stands in the first column, whichever columns hold the keys.
  void check_first_column(Cells cells, const PlaceOf& place_of);
  /// Refuses the first of a column's cells that is stray, and otherwise sets the ids.
  void read_keys(ColumnKeys& keys, Cells cells, const PlaceOf& place_of);
  /// Returns false, unless the last row was a sum.
  bool finish() const;

  Input input_;
  Lines lines_;
  TextLayout layout_;

 private:
  std::string stray_message(const std::string& place, std::string_view cell) const;

  std::string footer_message_;
};

std::unique_ptr<Source> read_delimited(TextBody body, ReadSetup& setup);
std::unique_ptr<Source> read_ragged(TextBody body, ReadSetup& setup);

}  // namespace hotrow
