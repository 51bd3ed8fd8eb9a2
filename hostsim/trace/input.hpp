#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace hotrow {

/// What a `ByteStream` throws, with the cause alone. `Input` adds the place.
struct StreamError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Fills the start of `bytes` and returns its length, which is 0 only at the end.
  virtual std::size_t read(std::span<char> bytes) = 0;
  virtual double progress() const = 0;
};

/// The bytes of a file or of standard input (`-`), with gzip, zstd, xz or bzip2 undone.
class Input {
 public:
  explicit Input(const std::string& path);
  /// `path` only names the stream.
  Input(std::string path, std::unique_ptr<ByteStream> stream);

  /// At least `count` bytes, or all that are left. Valid until the next `peek`.
  std::string_view peek(std::size_t count);
  /// Any convenient number of bytes, and none only at the end.
  std::string_view peek_some();
  void skip(std::size_t count) {
    first_ += count;
    offset_ += count;
  }
  /// Exactly `count` bytes, or all that are left.
  std::string_view take(std::size_t count);

  /// Bytes skipped or taken.
  std::uint64_t offset() const { return offset_; }
  double progress() const { return stream_->progress(); }
  /// Whether `path` can be opened again for the same bytes, and read out of order.
  bool is_plain_file() const { return is_plain_file_; }
  bool was_compressed() const { return was_compressed_; }
  const std::string& path() const { return path_; }

 private:
  void undo_compression();

  std::string path_;
  std::unique_ptr<ByteStream> stream_;
  std::vector<char> buffer_;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  std::uint64_t offset_ = 0;
  bool exhausted_ = false;
  bool is_plain_file_ = false;
  bool was_compressed_ = false;
};

bool has_compression_suffix(std::string_view path);

}  // namespace hotrow
