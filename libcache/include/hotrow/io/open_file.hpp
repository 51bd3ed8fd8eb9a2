#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// Owners of a descriptor and of a mapping. Failures throw std::system_error naming the file.
namespace hotrow::io {

class OpenFile {
 public:
  /// `flags` are those of open().
  OpenFile(std::string path, int flags);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }
  struct stat status() const;
  /// False once the file has been moved, deleted or replaced.
  bool is_at_path() const;

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;

  /// Throws for `errno`, with the words "cannot `action` `path`".
  [[noreturn]] void fail(const char* action) const;

 private:
  std::string path_;
  int descriptor_;
};

/// A range of a file, at any offset.
class FileMapping {
 public:
  /// `protection` and `flags` are those of mmap().
  FileMapping(const OpenFile& file, std::uint64_t offset, std::size_t size, int protection,
              int flags);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  std::span<std::byte> bytes() const { return pages_.subspan(lead_); }

 private:
  std::size_t lead_;
  std::span<std::byte> pages_;
};

}  // namespace hotrow::io
