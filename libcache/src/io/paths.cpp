#include "hotrow/io/paths.hpp"

#include <filesystem>
#include <fstream>

namespace hotrow::io {
namespace {

namespace fs = std::filesystem;

/// Empty if the path cannot be followed.
fs::path resolved(const std::string& path) {
  std::error_code unreachable;
  return fs::weakly_canonical(fs::absolute(path, unreachable), unreachable);
}

}  // namespace

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code missing;
  const fs::path name = resolved(first);
  return fs::equivalent(first, second, missing) || (!name.empty() && name == resolved(second));
}

bool is_mapped(const std::string& path) {
  const std::string name = resolved(path);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t start = line.find('/');
    if (start != std::string::npos && line.substr(start) == name) return true;
  }
  return false;
}

}  // namespace hotrow::io
