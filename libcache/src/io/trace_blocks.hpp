#pragma once

#include <zstd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotrow/io/atomic_file.hpp"
#include "hotrow/io/trace_file.hpp"

// A trace's body is one sequence of bytes and 64-bit words, cut into compressed blocks. A block
// keeps its words apart, as planes of first bytes, second bytes and so on up to the widest word:
// the random low planes are then copied rather than decoded, and the high ones shrink.
namespace hotrow::io {

TraceReader::ByteSource bytes_of_file(const std::string& path);

/// What stands in front of the blocks. It is written again at each checkpoint and at the end.
struct TracePreamble {
  TraceTotals totals;
  std::uint64_t blocks = 0;
  std::vector<std::uint64_t> rows_of_tables;

  std::string encode() const;
  static TracePreamble decode(const TraceReader::ByteSource& source);
};

class BlockWriter {
 public:
  explicit BlockWriter(AtomicFile& file);

  void put_bytes(std::span<const std::byte> bytes);
  /// Stores each word plus one, so that the usual padding id takes no more bytes than a row.
  void put_words(std::span<const std::uint64_t> words);
  void flush();

  std::uint64_t blocks() const { return blocks_; }

 private:
  AtomicFile& file_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_;
  std::vector<std::byte> bytes_;
  std::vector<std::uint64_t> words_;
  std::vector<std::byte> content_;
  std::string frame_;
  std::uint64_t blocks_ = 0;
};

/// Bytes and words must be taken in the order in which they were put.
class BlockReader {
 public:
  BlockReader(TraceReader::ByteSource source, std::uint64_t blocks);

  void take_bytes(std::span<std::byte> bytes);
  void take_words(std::span<std::uint64_t> words);
  /// Checks that the file ends here or, with `skip_rest`, after the blocks that are left.
  void expect_end(bool skip_rest);

 private:
  void next_block();

  TraceReader::ByteSource source_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_;
  std::uint64_t blocks_;
  std::uint64_t blocks_read_ = 0;
  std::vector<std::uint8_t> content_;
  std::span<const std::uint8_t> bytes_;
  /// What is left of the first plane.
  std::span<const std::uint8_t> words_;
  std::size_t plane_bytes_ = 0;
  std::size_t planes_ = 0;
};

}  // namespace hotrow::io
