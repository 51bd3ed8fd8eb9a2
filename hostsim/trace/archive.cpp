#include "hostsim/trace/archive.hpp"

#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "hostsim/trace/libarchive.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Steps from one file of an archive to the next, and gives the bytes of the current one.
class Members final : public ByteStream {
 public:
  explicit Members(std::shared_ptr<const SeekableFile> file) : file_(std::move(file)) {
    // Only a zip's directory, at its end, shows that no file is missing.
    archive_read_support_format_zip_seekable(reader_.get());
    archive_read_support_format_tar(reader_.get());
    reader_.check(archive_read_open_filename(reader_.get(), file_->path().c_str(), 1 << 16) ==
                  ARCHIVE_OK);
  }

  /// False at the end.
  bool next() {
    while (true) {
      const int result = archive_read_next_header(reader_.get(), &entry_);
      if (result == ARCHIVE_EOF) return false;
      // A name that the locale cannot show gives a warning.
      reader_.check(result == ARCHIVE_OK || result == ARCHIVE_WARN);
      const bool from_macos = std::filesystem::path(name()).filename().native().starts_with("._");
      if (archive_entry_filetype(entry_) == AE_IFREG && !from_macos) return true;
    }
  }

  std::string name() const {
    const char* name = archive_entry_pathname(entry_);
    return name != nullptr ? name : "";
  }

  bool is_tar() const {
    return (archive_format(reader_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  }

  std::size_t read(std::span<char> bytes) override {
    const std::size_t count = reader_.read(bytes);
    offset_ += count;
    return count;
  }

  double progress() const override {
    return static_cast<double>(offset_) /
           static_cast<double>(std::max<la_int64_t>(archive_entry_size(entry_), 1));
  }

 private:
  std::shared_ptr<const SeekableFile> file_;
  ArchiveReader reader_;
  archive_entry* entry_ = nullptr;
  std::uint64_t offset_ = 0;
};

/// libarchive does not miss it in a tar that was cut between two files.
bool has_tar_end(const SeekableFile& file) {
  std::array<char, 512> block{};
  file.read_at(file.size() - block.size(), block);
  return block == decltype(block){};
}

[[noreturn]] void refuse_damaged(const StreamError& error) {
  refuse("the archive is damaged or cut short (", error.what(), ")");
}

}  // namespace

bool Archive::starts(std::string_view bytes) {
  using namespace std::string_view_literals;
  const std::string_view tar_magic = bytes.substr(std::min<std::size_t>(bytes.size(), 257));
  return bytes.starts_with("PK\3\4") || tar_magic.starts_with("ustar\0"sv) ||
         tar_magic.starts_with("ustar  \0"sv);
}

Archive::Archive(Input& input) try : file_(std::make_shared<SeekableFile>(input)) {
  Members members(file_);
  while (members.next()) names_.push_back(members.name());
  if (members.is_tar() && !has_tar_end(*file_)) throw StreamError("its end is missing");
  require(!names_.empty(), "the archive holds no file");
} catch (const StreamError& error) {
  refuse_damaged(error);
}

Input Archive::open(std::size_t index) const try {
  auto members = std::make_unique<Members>(file_);
  for (std::size_t skipped = 0; skipped <= index; ++skipped) {
    if (!members->next()) throw StreamError("it changed while it was read");
  }
  return {names_[index], std::move(members)};
} catch (const StreamError& error) {
  refuse_damaged(error);
}

}  // namespace hotrow
