#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "store/client.hpp"

namespace hotrow::store {

inline constexpr std::string_view kLayoutVersion = "2";

/// A load waits this long between marking the header and changing a row. So a header that was
/// complete when it was asked for vouches for every row that arrives within this time, on any node.
inline constexpr std::chrono::milliseconds kHeaderLease{100};

/// A table's header as the store has it. Absent fields are empty.
struct StoredHeader {
  std::string version;
  std::string row_bytes;
  std::string value_dtype;
  /// Since layout 2: the ids of the last load that began, and of the last that ended.
  std::string load_started;
  std::string load_finished;

  bool operator==(const StoredHeader&) const = default;

  /// Fills this object. If `optional`, a user who may not read the header finds none.
  Query query(const Layout& layout, bool optional = false);
  /// Empty if there is no header. Throws SourceError unless the table is whole and readable.
  std::optional<TableHeader> parse(const Layout& layout) const;
};

/// Takes names and values in turn.
void set_header_fields(Client& client, Words fields);
/// Gives the header a new `load_started`, which it returns, and if `finished` the same as
/// `load_finished`.
std::string write_header(Client& client, const TableHeader& header, bool finished);

}  // namespace hotrow::store
