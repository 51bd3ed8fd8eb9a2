#include "hostsim/trace/input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "hostsim/trace/decompress.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kReadBytes = std::size_t{1} << 18;

class FileStream final : public ByteStream {
 public:
  explicit FileStream(const std::string& path)
      : descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) refuse(std::strerror(errno));
  }
  FileStream(const FileStream&) = delete;
  FileStream& operator=(const FileStream&) = delete;
  ~FileStream() override { close(descriptor_); }

  bool is_folder() const { return S_ISDIR(status_.st_mode); }
  /// 0 for a pipe.
  std::uint64_t size() const { return S_ISREG(status_.st_mode) ? status_.st_size : 0; }

  std::size_t read(std::span<char> bytes) override {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) throw StreamError(std::strerror(errno));
    offset_ += count;
    return count;
  }

  double progress() const override {
    return size() == 0 ? 0 : static_cast<double>(offset_) / static_cast<double>(size());
  }

 private:
  int descriptor_;
  struct stat status_{};
  std::uint64_t offset_ = 0;
};

}  // namespace

Input::Input(const std::string& path) : path_(path) {
  auto file = std::make_unique<FileStream>(path);
  require(!file->is_folder(), "this is a folder; name the files in it");
  is_plain_file_ = path != "-" && file->size() != 0;
  stream_ = std::move(file);
  undo_compression();
  require(!peek(1).empty(), "the file is empty");
  // With so few bytes, a compressed file is not known for one, and could pass for an id.
  require(was_compressed_ || !has_compression_suffix(path) || end_ >= kCompressionMagicBytes,
          "cut short after ", end_, " bytes");
}

Input::Input(std::string path, std::unique_ptr<ByteStream> stream)
    : path_(std::move(path)), stream_(std::move(stream)) {
  undo_compression();
}

void Input::undo_compression() {
  constexpr int kMostLayers = 4;
  for (int layer = 0; layer < kMostLayers; ++layer) {
    const Decompressor decompress = decompressor_for(peek(kCompressionMagicBytes));
    if (decompress == nullptr) return;
    std::string path = path_;
    stream_ = decompress(std::move(*this));
    path_ = std::move(path);
    buffer_ = {};
    first_ = end_ = 0;
    exhausted_ = is_plain_file_ = false;
    was_compressed_ = true;
  }
}

bool has_compression_suffix(std::string_view path) {
  return path.ends_with(".gz") || path.ends_with(".zst") || path.ends_with(".xz") ||
         path.ends_with(".bz2");
}

std::string_view Input::peek(std::size_t count) {
  if (end_ - first_ < count && !exhausted_) {
    std::copy(buffer_.begin() + first_, buffer_.begin() + end_, buffer_.begin());
    end_ -= first_;
    first_ = 0;
  }
  // The buffer grows with the bytes that arrive, never with the number that a file claims.
  while (end_ - first_ < count && !exhausted_) {
    const std::size_t wanted = std::min(kReadBytes, count - end_);
    buffer_.resize(std::max(buffer_.size(), end_ + wanted));
    try {
      const std::size_t bytes = stream_->read({buffer_.data() + end_, wanted});
      end_ += bytes;
      exhausted_ = bytes == 0;
    } catch (const StreamError& error) {
      refuse("damaged or cut short after ", offset_ + end_, " bytes of content (", error.what(),
             ")");
    }
  }
  return {buffer_.data() + first_, end_ - first_};
}

std::string_view Input::peek_some() { return peek(first_ < end_ ? 1 : kReadBytes); }

std::string_view Input::take(std::size_t count) {
  const std::string_view bytes = peek(count).substr(0, count);
  skip(bytes.size());
  return bytes;
}

}  // namespace hotrow
