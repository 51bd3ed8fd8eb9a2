#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hotrow::io {

enum class IfExists : std::uint8_t { refuse, replace };

/// A file that appears whole or not at all. It is written under a temporary name beside `path`,
/// and removed again unless committed or published.
class AtomicFile {
 public:
  /// Throws std::invalid_argument if `path` is taken or its folder cannot be written. A file that
  /// is published and not yet committed, or that this process has mapped, is never replaced.
  explicit AtomicFile(std::string path, IfExists if_exists = IfExists::refuse);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Appends all of `bytes`, or none and throws std::system_error; the file stays usable.
  void write(std::string_view bytes);
  /// Changes bytes that have been written.
  void overwrite(std::uint64_t offset, std::string_view bytes);
  /// Gives the file its name early, for a format that is readable while it grows. Writes throw
  /// std::runtime_error from then on if another program removes or shortens it.
  void publish();
  /// Flushes to disk and gives the file its name.
  void commit();

  std::uint64_t size() const { return size_; }
  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }

 private:
  void take_name();

  std::string path_;
  std::string temporary_;
  IfExists if_exists_;
  bool has_temporary_name_ = false;
  bool is_published_ = false;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view bytes,
                IfExists if_exists = IfExists::refuse);

}  // namespace hotrow::io
