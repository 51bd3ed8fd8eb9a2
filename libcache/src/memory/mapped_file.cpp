#include "hotrow/memory/mapped_file.hpp"

#include <fstream>
#include <sstream>
#include <string>

namespace hotrow {

std::optional<FilePosition> file_position_of(const void* address) {
  const auto sought = reinterpret_cast<std::uintptr_t>(address);
  std::ifstream maps("/proc/self/maps");
  // Each line reads `first-end rwxp offset major:minor inode path`, in order of address.
  for (std::string line; std::getline(maps, line);) {
    if (std::stoull(line.substr(line.find('-') + 1, 16), nullptr, 16) <= sought) continue;
    std::uint64_t first = 0, end = 0, offset = 0, major = 0, minor = 0, inode = 0;
    std::string permissions, path;
    char mark = 0;
    std::istringstream fields(line);
    fields >> std::hex >> first >> mark >> end >> permissions >> offset >> major >> mark >> minor;
    std::getline(fields >> std::dec >> inode >> std::ws, path);
    const bool is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
    if (first > sought || inode == 0 || is_device) break;
    return FilePosition{
        {major << 32 | minor, inode}, offset + (sought - first), permissions.ends_with('s'), path};
  }
  return std::nullopt;
}

}  // namespace hotrow
