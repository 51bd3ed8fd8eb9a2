#include "hotrow/io/redo_log.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string_view>

#include "hotrow/io/atomic_file.hpp"
#include "hotrow/io/open_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"

namespace hotrow::io {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array kMagic{'H', 'O', 'T', 'R', 'O', 'W', 'R', 'L'};
constexpr std::uint64_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint64_t version = kVersion;
  std::uint64_t file_size = 0;
  std::uint64_t checksum = 0;
};

struct RecordHead {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

template <class Record>
std::string_view text_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

/// Adds bytes to a checksum by words, the last one filled up with zeros.
std::uint64_t checksum_with(std::uint64_t sum, Bytes bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min<std::size_t>(8, bytes.size() - at));
    sum = random_bits(sum ^ word, 0);
  }
  return sum;
}

/// Writers take turns. The kernel frees the lock of one that dies.
class LockedFile : public OpenFile {
 public:
  LockedFile(const std::string& path, int flags, int lock) : OpenFile(path, flags) {
    while (flock(descriptor(), lock) != 0) {
      if (errno != EINTR) fail("lock");
    }
  }
  // Closing would not free it while a mapping, or a forked child, has the file.
  ~LockedFile() { flock(descriptor(), LOCK_UN); }
};

class Log {
 public:
  explicit Log(const std::string& path)
      : file_(path, O_RDONLY | O_NONBLOCK),
        mapping_(file_, 0, checked_size(), PROT_READ, MAP_SHARED) {
    std::memcpy(&header_, mapping_.bytes().data(), sizeof header_);
    check(header_.magic == kMagic);
    require(header_.version == kVersion, path, " is a redo log of version ", header_.version,
            ", but this hotrow reads ", kVersion);
  }

  std::uint64_t file_size() const { return header_.file_size; }
  uid_t owner() const { return file_.status().st_uid; }

  void for_each(const LogChange& visit) const {
    for (Bytes rest = mapping_.bytes().subspan(sizeof header_); !rest.empty();) {
      RecordHead head;
      check(rest.size() >= sizeof head);
      std::memcpy(&head, rest.data(), sizeof head);
      rest = rest.subspan(sizeof head);
      check(head.size <= std::min(rest.size() / 2, file_size()) &&
            head.offset <= file_size() - head.size);
      visit(head.offset, rest.first(head.size), rest.subspan(head.size, head.size));
      rest = rest.subspan(2 * head.size);
    }
  }

  void verify() const {
    std::uint64_t sum = file_size();
    for_each([&](std::uint64_t offset, Bytes before, Bytes after) {
      sum = checksum_with(checksum_with(sum ^ offset, before), after);
    });
    check(sum == header_.checksum);
  }

 private:
  std::size_t checked_size() const {
    const auto size = static_cast<std::size_t>(file_.status().st_size);
    check(size >= sizeof header_);
    return size;
  }

  void check(bool holds) const {
    require(holds, file_.path(),
            " is a damaged redo log, so the file beside it may hold a part of a flush; "
            "delete the log to use the file as it is");
  }

  OpenFile file_;
  FileMapping mapping_;
  Header header_;
};

/// False if the file has all or none of the changes, or has been written anew since the log.
bool is_half_changed(const OpenFile& file, const Log& log) {
  if (static_cast<std::uint64_t>(file.status().st_size) != log.file_size()) return false;
  const FileMapping mapping(file, 0, log.file_size(), PROT_READ, MAP_SHARED);
  bool has_old = false, has_new = false, has_other = false;
  log.for_each([&](std::uint64_t offset, Bytes before, Bytes after) {
    const Bytes found = mapping.bytes().subspan(offset);
    for (std::size_t i = 0; i < before.size(); ++i) {
      has_old |= found[i] != after[i];
      has_new |= found[i] != before[i];
      has_other |= found[i] != before[i] && found[i] != after[i];
    }
  });
  return has_old && has_new && !has_other;
}

void apply(const Log& log, const OpenFile& file, const std::function<void()>& check) {
  log.for_each([&](std::uint64_t offset, Bytes /*before*/, Bytes after) {
    check();
    file.write(offset, after);
  });
}

void remove_log(const OpenFile& file) {
  file.sync();
  std::filesystem::remove(redo_log_path(file.path()));
}

bool has_log(const std::string& path) { return access(redo_log_path(path).c_str(), F_OK) == 0; }

void recover(const LockedFile& file, bool writable) {
  if (!has_log(file.path())) return;
  const std::string path = redo_log_path(file.path());
  const Log log(path);
  log.verify();
  if (is_half_changed(file, log)) {
    const struct stat status = file.status();
    require(writable, file.path(),
            " holds a part of a flush; open it once with the right to write it");
    require(log.owner() == geteuid() || log.owner() == status.st_uid || log.owner() == 0 ||
                (status.st_mode & (S_IWGRP | S_IWOTH)) != 0,
            path, " belongs to a user who cannot write ", file.path());
    apply(log, file, [] {});
  }
  if (writable) remove_log(file);
}

/// Returns false, and leaves no log, if there are no changes.
bool write_log(const OpenFile& file, const std::function<void(const LogChange&)>& list) {
  constexpr std::size_t kBufferBytes = std::size_t{1} << 20;
  const struct stat status = file.status();
  Header header{.file_size = static_cast<std::uint64_t>(status.st_size)};
  header.checksum = header.file_size;
  AtomicFile log(redo_log_path(file.path()));
  std::string buffer(text_of(header));
  list([&](std::uint64_t offset, Bytes before, Bytes after) {
    buffer += text_of(RecordHead{offset, after.size()});
    header.checksum ^= offset;
    for (const Bytes bytes : {before, after}) {
      buffer.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      // Of the copy, since the original may be changing.
      header.checksum =
          checksum_with(header.checksum, std::as_bytes(std::span(buffer)).last(bytes.size()));
    }
    if (buffer.size() < kBufferBytes) return;
    log.write(buffer);
    buffer.clear();
  });
  log.write(buffer);
  if (log.size() == sizeof header) return false;
  log.overwrite(0, text_of(header));
  log.commit();
  chmod(log.path().c_str(), status.st_mode & 0666);
  return true;
}

}  // namespace

std::string redo_log_path(const std::string& path) { return path + ".redo"; }

void change_file(const std::string& path, const std::function<void(const LogChange&)>& list,
                 const std::function<void()>& check) {
  const LockedFile file(path, O_RDWR, LOCK_EX);
  check();
  recover(file, true);
  if (!write_log(file, list)) return;
  apply(Log(redo_log_path(path)), file, check);
  remove_log(file);
}

bool finish_changes(const std::string& path) {
  if (!has_log(path)) return false;
  const bool writable = access(path.c_str(), W_OK) == 0;
  recover(LockedFile(path, writable ? O_RDWR : O_RDONLY, writable ? LOCK_EX : LOCK_SH), writable);
  return true;
}

}  // namespace hotrow::io
