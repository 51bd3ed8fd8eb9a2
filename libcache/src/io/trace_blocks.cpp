#include "io/trace_blocks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"

namespace hotrow::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t kVersion = 3;
constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
constexpr std::size_t kBlockWords = std::size_t{1} << 18;
/// Negative levels leave out the Huffman stage, which saves little here and is most of the
/// decoding.
constexpr int kCompressionLevel = -1;

enum Ending : std::uint64_t { kWhole, kCutShort, kUnfinished };

struct BlockHead {
  std::uint32_t number = 0;
  std::uint32_t bytes = 0;
  std::uint32_t words = 0;
  std::uint32_t planes = 0;
};

using FrameSize = std::uint32_t;
constexpr std::size_t kMaxContent = sizeof(BlockHead) + kBlockBytes + kBlockWords * 8;

std::uint64_t checksum_of(std::span<const std::uint64_t> words) {
  std::uint64_t sum = 0;
  for (const std::uint64_t word : words) sum = random_bits(sum ^ word, 0);
  return sum;
}

template <std::size_t Planes>
void join_planes(const std::uint8_t* __restrict planes, std::size_t plane_bytes,
                 std::uint64_t* __restrict words, std::size_t count) {
  using Joined = std::conditional_t<Planes <= 4, std::uint32_t, std::uint64_t>;
  for (std::size_t i = 0; i < count; ++i) {
    Joined word = 0;
    for (std::size_t plane = 0; plane < Planes; ++plane) {
      word |= Joined{planes[plane * plane_bytes + i]} << (8 * plane);
    }
    words[i] = std::uint64_t{word} - 1;
  }
}

constexpr std::array kJoinPlanes{join_planes<1>, join_planes<2>, join_planes<3>, join_planes<4>,
                                 join_planes<5>, join_planes<6>, join_planes<7>, join_planes<8>};

}  // namespace

std::string TracePreamble::encode() const {
  const Ending ending = totals.unfinished ? kUnfinished : totals.cut_short ? kCutShort : kWhole;
  std::vector<std::uint64_t> words{kVersion,       ending,     blocks,
                                   totals.records, totals.ids, rows_of_tables.size()};
  for (const std::uint64_t rows : rows_of_tables) words.push_back(rows);
  words.push_back(checksum_of(words));
  return std::string(kTraceMagic)
      .append(reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]);
}

TracePreamble TracePreamble::decode(const TraceReader::ByteSource& source) {
  require(source(kTraceMagic.size()) == kTraceMagic, "this is not a hotrow trace");
  std::vector<std::uint64_t> words;
  const auto next = [&] {
    const std::string_view bytes = source(8);
    require(bytes.size() == 8, "cut short inside the header");
    std::memcpy(&words.emplace_back(), bytes.data(), 8);
    return words.back();
  };
  const std::uint64_t version = next();
  require(version >= 1 && version <= kVersion, "the trace has format version ", version,
          ", and this hotrow reads up to ", kVersion);
  TracePreamble preamble;
  const std::uint64_t ending = next();
  preamble.totals.cut_short = ending == kCutShort;
  preamble.totals.unfinished = ending == kUnfinished;
  preamble.blocks = next();
  preamble.totals.records = next();
  preamble.totals.ids = next();
  const std::uint64_t tables = next();
  require(tables <= kMaxTables, "the header claims ", tables, " tables");
  preamble.rows_of_tables.resize(tables);
  std::ranges::generate(preamble.rows_of_tables, next);
  const std::uint64_t checksum = checksum_of(words);
  require(next() == checksum, "the header is damaged");
  require(preamble.blocks > 0, "the trace was never finished");
  return preamble;
}

BlockWriter::BlockWriter(AtomicFile& file) : file_(file), zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
}

void BlockWriter::put_bytes(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (bytes_.size() == kBlockBytes) flush();
    const std::size_t count = std::min(bytes.size(), kBlockBytes - bytes_.size());
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.begin() + count);
    bytes = bytes.subspan(count);
  }
}

void BlockWriter::put_words(std::span<const std::uint64_t> words) {
  while (!words.empty()) {
    if (words_.size() == kBlockWords) flush();
    const std::size_t count = std::min(words.size(), kBlockWords - words_.size());
    words_.insert(words_.end(), words.begin(), words.begin() + count);
    words = words.subspan(count);
  }
}

void BlockWriter::flush() {
  if (bytes_.empty() && words_.empty()) return;
  std::uint64_t all_bits = 1;
  for (const std::uint64_t word : words_) all_bits |= word + 1;
  const BlockHead head{static_cast<std::uint32_t>(blocks_),
                       static_cast<std::uint32_t>(bytes_.size()),
                       static_cast<std::uint32_t>(words_.size()),
                       static_cast<std::uint32_t>(std::bit_width(all_bits) + 7) / 8};
  content_.resize(sizeof head + bytes_.size() + words_.size() * head.planes);
  std::memcpy(content_.data(), &head, sizeof head);
  std::byte* next = std::ranges::copy(bytes_, content_.data() + sizeof head).out;
  for (std::uint32_t shift = 0; shift < 8 * head.planes; shift += 8) {
    for (const std::uint64_t word : words_) *next++ = static_cast<std::byte>((word + 1) >> shift);
  }

  frame_.resize(sizeof(FrameSize) + ZSTD_compressBound(content_.size()));
  const std::size_t size =
      ZSTD_compress2(zstd_.get(), frame_.data() + sizeof(FrameSize),
                     frame_.size() - sizeof(FrameSize), content_.data(), content_.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  std::memcpy(frame_.data(), &size, sizeof(FrameSize));
  file_.write({frame_.data(), sizeof(FrameSize) + size});
  ++blocks_;
  bytes_.clear();
  words_.clear();
}

BlockReader::BlockReader(TraceReader::ByteSource source, std::uint64_t blocks)
    : source_(std::move(source)), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx), blocks_(blocks) {}

void BlockReader::next_block() {
  const std::uint64_t number = blocks_read_++;
  const auto check = [&](bool holds, std::string_view fault = "is damaged") {
    require(holds, "block ", number + 1, " of ", blocks_, ' ', fault);
  };
  const auto take = [&](std::size_t count) {
    const std::string_view bytes = source_(count);
    check(bytes.size() == count, "is cut short");
    return bytes.data();
  };
  check(number < blocks_ && bytes_.empty() && words_.empty());
  FrameSize frame_size = 0;
  std::memcpy(&frame_size, take(sizeof frame_size), sizeof frame_size);
  check(frame_size <= ZSTD_compressBound(kMaxContent));
  const char* frame = take(frame_size);
  const std::uint64_t size = ZSTD_getFrameContentSize(frame, frame_size);
  BlockHead head;
  check(size >= sizeof head && size <= kMaxContent);
  content_.resize(size);
  check(ZSTD_decompressDCtx(zstd_.get(), content_.data(), size, frame, frame_size) == size);

  std::memcpy(&head, content_.data(), sizeof head);
  check(head.number == static_cast<std::uint32_t>(number) && head.planes >= 1 && head.planes <= 8 &&
        size == sizeof head + head.bytes + std::uint64_t{head.words} * head.planes);
  bytes_ = std::span(content_).subspan(sizeof head, head.bytes);
  words_ = std::span(content_).subspan(sizeof head + head.bytes, head.words);
  plane_bytes_ = head.words;
  planes_ = head.planes;
}

void BlockReader::take_bytes(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    if (bytes_.empty()) next_block();
    const std::size_t count = std::min(bytes.size(), bytes_.size());
    std::memcpy(bytes.data(), bytes_.data(), count);
    bytes = bytes.subspan(count);
    bytes_ = bytes_.subspan(count);
  }
}

void BlockReader::take_words(std::span<std::uint64_t> words) {
  while (!words.empty()) {
    if (words_.empty()) next_block();
    const std::size_t count = std::min(words.size(), words_.size());
    kJoinPlanes[planes_ - 1](words_.data(), plane_bytes_, words.data(), count);
    words = words.subspan(count);
    words_ = words_.subspan(count);
  }
}

void BlockReader::expect_end(bool skip_rest) {
  while (skip_rest) {
    bytes_ = words_ = {};
    if (blocks_read_ == blocks_) break;
    next_block();
  }
  require(blocks_read_ == blocks_ && bytes_.empty() && words_.empty() && source_(1).empty(),
          "more bytes follow the last record");
}

}  // namespace hotrow::io
