#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace hotrow {

/// A byte's place in the file, or shared memory object, that is mapped at its address.
struct FilePosition {
  /// Device and inode.
  std::pair<std::uint64_t, std::uint64_t> file;
  std::uint64_t offset = 0;
  /// False if writing to the mapping makes private copies of its pages.
  bool shared = false;
  /// Where the file is now. Another file, or none, is there if it has been deleted.
  std::string path;
};

/// Empty for memory that no file backs, and for that of a device's driver.
std::optional<FilePosition> file_position_of(const void* address);

}  // namespace hotrow
