#pragma once

#include <archive.h>

#include <memory>
#include <span>

#include "hostsim/trace/input.hpp"

namespace hotrow {

/// Owns a libarchive reader, and turns its failures into `StreamError`.
class ArchiveReader {
 public:
  archive* get() const { return reader_.get(); }

  void check(bool worked) const {
    if (worked) return;
    const char* cause = archive_error_string(get());
    throw StreamError(cause != nullptr ? cause : "no cause given");
  }

  std::size_t read(std::span<char> bytes) const {
    const la_ssize_t count = archive_read_data(get(), bytes.data(), bytes.size());
    check(count >= 0);
    return count;
  }

 private:
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
};

}  // namespace hotrow
