#include "hotrow/io/open_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "hotrow/spec/error.hpp"

namespace hotrow::io {

OpenFile::OpenFile(std::string path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC)) {
  if (descriptor_ < 0) fail((flags & O_ACCMODE) == O_RDONLY ? "read" : "write");
}

OpenFile::~OpenFile() { close(descriptor_); }

void OpenFile::fail(const char* action) const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), concat("cannot ", action, ' ', path_));
}

struct stat OpenFile::status() const {
  struct stat found{};
  if (fstat(descriptor_, &found) != 0) fail("read");
  return found;
}

bool OpenFile::is_at_path() const {
  const struct stat opened = status();
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

void OpenFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (written < 0 && errno != EINTR) fail("write");
    if (written > 0) done += written;
  }
}

void OpenFile::sync() const {
  if (fdatasync(descriptor_) != 0) fail("write");
}

FileMapping::FileMapping(const OpenFile& file, std::uint64_t offset, std::size_t size,
                         int protection, int flags)
    : lead_(offset % sysconf(_SC_PAGESIZE)) {
  void* data = mmap(nullptr, lead_ + size, protection, flags, file.descriptor(), offset - lead_);
  if (data == MAP_FAILED) file.fail("map");
  pages_ = {static_cast<std::byte*>(data), lead_ + size};
}

FileMapping::~FileMapping() { munmap(pages_.data(), pages_.size()); }

}  // namespace hotrow::io
