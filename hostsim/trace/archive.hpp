#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/trace/seekable_file.hpp"

namespace hotrow {

/// The files in a zip or tar archive. Any number of them can be read side by side.
class Archive {
 public:
  static bool starts(std::string_view bytes);

  explicit Archive(Input& input);

  const std::vector<std::string>& names() const { return names_; }
  /// The input may outlive the archive.
  Input open(std::size_t index) const;

 private:
  std::shared_ptr<const SeekableFile> file_;
  std::vector<std::string> names_;
};

}  // namespace hotrow
