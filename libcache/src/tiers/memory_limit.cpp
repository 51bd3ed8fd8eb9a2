#include "tiers/memory_limit.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace hotrow::tiers {

std::size_t memory_limit(const std::filesystem::path& root) {
  std::size_t tightest = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path group = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    const std::filesystem::path name = line.substr(line.find(':', line.find(':') + 1) + 1);
    // The first part is `/`: the mount itself, which in a container is often its own group.
    for (const std::filesystem::path& part : name) {
      group /= part.relative_path();
      for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        std::size_t bytes = 0;
        if (std::ifstream(group / file) >> bytes) tightest = std::min(tightest, bytes);
      }
    }
  }
  return tightest;
}

}  // namespace hotrow::tiers
