#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hotrow/io/atomic_file.hpp"

// A cache's resident keys and their scores, without rows; docs/admin.md gives the layout.
namespace hotrow::io {

struct SnapshotTable {
  std::string name;
  std::vector<std::int64_t> keys;
  /// One for each key.
  std::vector<std::int16_t> scores;

  bool operator==(const SnapshotTable&) const = default;
};

using Snapshot = std::vector<SnapshotTable>;

/// The file appears whole or not at all. Returns its size.
std::uint64_t write_snapshot(const std::string& path, const Snapshot& snapshot,
                             IfExists if_exists = IfExists::refuse);

/// Whether the file starts as a snapshot does.
bool is_snapshot(const std::string& path);

/// Throws std::invalid_argument if any part of the file is damaged or missing.
Snapshot read_snapshot(const std::string& path);

}  // namespace hotrow::io
