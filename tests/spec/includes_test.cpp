#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>

#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

namespace fs = std::filesystem;
using Parts = std::set<std::string>;

Parts operator+(Parts parts, const Parts& more) {
  parts.insert(more.begin(), more.end());
  return parts;
}

/// What each part may include beside itself and the standard library. `api` is the headers at the
/// top of hotrow/, `table` is their implementation, and `libraries` are all but CUDA and JSON.
const std::map<std::string, Parts>& rules() {
  static const Parts public_api{"api", "spec", "memory", "map", "cuda"};
  static const Parts tools = public_api + Parts{"io", "tiers", "store", "libraries"};
  static const std::map<std::string, Parts> rules{
      {"spec", {}},
      {"steps", {"spec"}},
      {"reference", {"spec"}},
      {"memory", {"spec", "cuda"}},
      {"map", {"spec", "memory", "cuda"}},
      {"io", {"spec", "libraries"}},
      {"api", {"spec"}},
      {"backing", {"spec", "steps"}},
      {"cpu", {"spec", "steps", "memory", "map", "backing", "api"}},
      {"gpu", {"spec", "steps", "memory", "map", "backing", "cpu", "cuda"}},
      {"tiers", public_api + Parts{"steps", "cpu", "gpu"}},
      {"store", {"spec", "memory", "tiers", "libraries"}},
      {"table", public_api + Parts{"cpu", "gpu", "reference", "tiers"}},
      {"admin", tools},
      {"python", tools + Parts{"admin"}},
      {"hostsim", tools + Parts{"admin"}},
      {"gui", {"admin", "spec", "io", "libraries"}},
  };
  return rules;
}

std::string first_folder(const std::string& path) {
  const std::size_t slash = path.find('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

std::string part_of_file(const std::string& path) {
  for (const std::string root : {"libcache/include/hotrow/", "libcache/src/", "libcache/", ""}) {
    if (!path.starts_with(root)) continue;
    const std::string folder = first_folder(path.substr(root.size()));
    return folder.empty() ? "api" : folder;
  }
  return {};
}

/// Empty for a header that anything may include.
std::string part_of_header(const std::string& header, bool quoted) {
  if (header.starts_with("hotrow/")) return part_of_file("libcache/include/" + header);
  if (quoted) return header.starts_with("../") ? "a parent folder" : first_folder(header);
  for (const char* prefix : {"cuda", "cub/", "thrust/", "cooperative_groups"}) {
    if (header.starts_with(prefix)) return "cuda";
  }
  for (const char* prefix :
       {"arrow/", "parquet/", "boost/", "yaml-cpp/", "imgui", "implot", "GLFW/", "zstd", "archive",
        "nanobind/", "hiredis/", "openssl/", "indicators/"}) {
    if (header.starts_with(prefix)) return "libraries";
  }
  return {};
}

/// Empty if the line is no include, or a permitted one.
std::string violation(const std::string& path, const std::string& line) {
  const std::string directive = "#include ";
  if (!line.starts_with(directive)) return {};
  const std::size_t first = directive.size() + 1;
  const std::string header = line.substr(first, line.find_first_of("\">", first) - first);
  const std::string from = part_of_file(path);
  const std::string to = part_of_header(header, line[first - 1] == '"');
  if (!rules().contains(from)) return concat(path, " is in a part that has no rule");
  // Only libcache's own sources see libcache/src; elsewhere such a folder is the part's own.
  const bool local = !path.starts_with("libcache/src/") && !rules().contains(to) && to != "cuda" &&
                     to != "libraries" && to != "a parent folder";
  if (to.empty() || to == from || local || rules().at(from).contains(to)) return {};
  return concat(path, " includes ", header, ", but ", from, " may not use ", to);
}

TEST_CASE("a wrong include is recognised") {
  CHECK(violation("libcache/src/reference/a.cpp", "#include \"hotrow/spec/hash.hpp\"") == "");
  CHECK(violation("libcache/src/reference/a.cpp", "#include \"steps/ways.hpp\"") != "");
  CHECK(violation("libcache/include/hotrow/spec/a.hpp", "#include <cuda_runtime.h>") != "");
  CHECK(violation("libcache/src/gpu/a.cpp", "#include <boost/asio.hpp>") != "");
  CHECK(violation("hostsim/cli/a.cpp", "#include \"cpu/engine.hpp\"") != "");
  CHECK(violation("gui/a.cpp", "#include \"hotrow/table.hpp\"") != "");
}

TEST_CASE("includes point only down the layers") {
  int files = 0;
  for (const char* root : {"libcache", "hostsim", "admin", "gui"}) {
    if (!fs::exists(root)) continue;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
      if (!Parts{".hpp", ".cpp", ".cuh", ".cu"}.contains(entry.path().extension())) continue;
      ++files;
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) {
        const std::string text = violation(entry.path(), line);
        if (!text.empty()) FAIL_CHECK(text);
      }
    }
  }
  CHECK(files > 100);
}

}  // namespace
}  // namespace hotrow
