#include "hotrow/io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "hotrow/io/paths.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::io {
namespace {

[[noreturn]] void fail_to_write(const std::string& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + path);
}

std::filesystem::path folder_of(const std::string& path) {
  return std::filesystem::absolute(path).parent_path();
}

/// Unlike a check followed by a rename, this cannot lose a race with another writer.
bool rename_unless_taken(const char* from, const char* to) {
  if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
  // Network file systems lack the flag.
  return errno == EINVAL && link(from, to) == 0 && unlink(from) == 0;
}

/// A published file's lock tells every process, under any name, and ends with its writer.
void require_not_in_use(const std::string& path) {
  const int probe = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (probe < 0) return;
  const bool is_locked = flock(probe, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(probe);
  require(!is_locked, path, " is in use by a recording or another writer, and is not replaced");
  require(!is_mapped(path), path, " is mapped into this program's memory, and is not replaced");
}

}  // namespace

AtomicFile::AtomicFile(std::string path, IfExists if_exists)
    : path_(std::move(path)), if_exists_(if_exists) {
  require(!path_.empty(), "the name of the file to write is empty");
  struct stat old{};
  const bool exists = lstat(path_.c_str(), &old) == 0;
  if (exists) {
    if (S_ISREG(old.st_mode)) require_not_in_use(path_);
    require(if_exists == IfExists::replace, path_, " exists, and is not replaced unasked");
    require(S_ISREG(old.st_mode), path_, " is not a regular file, and is not replaced");
  }
  temporary_ = folder_of(path_) / concat(".hotrow-", getpid(), '-', std::random_device{}());
  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
  // Where the file system allows it, the temporary name is given last, so that a process that is
  // killed leaves nothing behind.
  descriptor_ = open(folder_of(path_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  has_temporary_name_ = descriptor_ < 0;
  if (has_temporary_name_) {
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) refuse("cannot write ", path_, ": ", std::strerror(errno));
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (has_temporary_name_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::overwrite(std::uint64_t offset, std::string_view bytes) {
  if (struct stat file{}; is_published_ && fstat(descriptor_, &file) == 0 &&
                          (file.st_nlink == 0 || std::cmp_less(file.st_size, size_))) {
    throw std::runtime_error(path_ + " was removed or overwritten by another program");
  }
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write(path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void AtomicFile::take_name() {
  if (if_exists_ == IfExists::replace) require_not_in_use(path_);
  if (!has_temporary_name_ && linkat(AT_FDCWD, concat("/proc/self/fd/", descriptor_).c_str(),
                                     AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write(path_);
  }
  has_temporary_name_ = true;
  const bool renamed = if_exists_ == IfExists::replace
                           ? std::rename(temporary_.c_str(), path_.c_str()) == 0
                           : rename_unless_taken(temporary_.c_str(), path_.c_str());
  if (!renamed) fail_to_write(path_);
  has_temporary_name_ = false;
}

void AtomicFile::publish() {
  flock(descriptor_, LOCK_EX | LOCK_NB);
  take_name();
  is_published_ = true;
}

void AtomicFile::commit() {
  // A failed write may have left a part of its bytes past the end.
  if (ftruncate(descriptor_, size_) != 0 || fsync(descriptor_) != 0) fail_to_write(path_);
  is_published_ ? void(flock(descriptor_, LOCK_UN)) : take_name();
  if (const int folder = open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

void write_file(const std::string& path, std::string_view bytes, IfExists if_exists) {
  AtomicFile file(path, if_exists);
  file.write(bytes);
  file.commit();
}

}  // namespace hotrow::io
