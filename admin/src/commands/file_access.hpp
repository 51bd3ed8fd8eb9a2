#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hotrow::admin {

enum class FileKind : std::uint8_t { config, snapshot, recording };

/// Which files a client's commands may read and write. Each call returns an absolute path, or
/// throws std::invalid_argument.
class FileAccess {
 public:
  /// Nothing replaces `inputs`. Given a `folder`, a client reaches only the plain files directly in
  /// it, and replaces one only with another of its kind.
  explicit FileAccess(const std::vector<std::string>& inputs = {},
                      const std::optional<std::string>& folder = {});

  std::string path_to_read(const std::string& name) const;
  std::string path_to_write(const std::string& name, FileKind kind) const;

 private:
  std::vector<std::string> inputs_;
  /// Empty for no limit.
  std::filesystem::path folder_;
};

}  // namespace hotrow::admin
