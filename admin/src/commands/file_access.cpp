#include "commands/file_access.hpp"

#include <array>

#include "hotrow/io/config_file.hpp"
#include "hotrow/io/paths.hpp"
#include "hotrow/io/snapshot_file.hpp"
#include "hotrow/io/trace_file.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::admin {
namespace {

namespace fs = std::filesystem;

constexpr std::array kKindNames{"config", "snapshot", "recording"};

bool is_of_kind(const std::string& path, FileKind kind) {
  try {
    switch (kind) {
      case FileKind::config:
        // Other programs' files, such as `seed: 1` or `{}`, can pass for a part of a config.
        return io::load_config(path).row_size_in_bytes != 0;
      case FileKind::snapshot:
        return io::is_snapshot(path);
      case FileKind::recording:
        return io::TraceReader(path).header().recorded;
    }
  } catch (const std::invalid_argument&) {
    return false;  // The cause would quote the file to the client.
  }
  return false;
}

}  // namespace

FileAccess::FileAccess(const std::vector<std::string>& inputs,
                       const std::optional<std::string>& folder) {
  for (const std::string& input : inputs) inputs_.push_back(fs::absolute(input));
  if (!folder) return;
  std::error_code missing;
  folder_ = fs::canonical(*folder, missing);
  require(fs::is_directory(folder_, missing), "'", *folder,
          "' is no folder for TCP clients' files");
}

std::string FileAccess::path_to_read(const std::string& name) const {
  require(!name.empty(), "the file's name is empty");
  if (folder_.empty()) return fs::absolute(name);
  const fs::path given = folder_ / name;
  // Hidden files are those that a shell or another program runs unasked.
  require(io::is_same_file(given.parent_path(), folder_) && given.has_filename() &&
              !given.filename().string().starts_with('.'),
          "over TCP, a file must lie directly in ", folder_.string(), " and not be hidden");
  const fs::path path = folder_ / given.filename();
  const fs::file_status status = fs::symlink_status(path);
  require(!fs::exists(status) || fs::is_regular_file(status), path.string(),
          " is not a regular file");
  return path;
}

std::string FileAccess::path_to_write(const std::string& name, FileKind kind) const {
  std::string path = path_to_read(name);
  for (const std::string& input : inputs_) {
    require(!io::is_same_file(path, input), path, " is a file that the server reads");
  }
  require(folder_.empty() || !fs::exists(path) || is_of_kind(path, kind), path,
          " exists and is no hotrow ", kKindNames.at(static_cast<std::size_t>(kind)),
          ", so it is not replaced over TCP");
  return path;
}

}  // namespace hotrow::admin
