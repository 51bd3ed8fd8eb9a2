#include "hostsim/trace/decompress.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <cerrno>
#include <new>

#include "hostsim/trace/libarchive.hpp"

// gzip and zstd do not go through libarchive, which checks no gzip CRC and refuses zstd's long
// windows.
namespace hotrow {
namespace {

using namespace std::string_view_literals;

class Decoder : public ByteStream {
 public:
  explicit Decoder(Input input) : input_(std::move(input)) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  double progress() const final { return input_.progress(); }

 protected:
  static constexpr const char* kEndsEarly = "unexpected end of file";
  static constexpr const char* kStrayBytes = "what follows a whole member does not start another";

  /// Only padding may follow the last member.
  void take_padding() {
    for (std::string_view bytes; !(bytes = input_.peek_some()).empty(); input_.skip(bytes.size())) {
      if (bytes.find_first_not_of('\0') != std::string_view::npos) throw StreamError(kStrayBytes);
    }
  }

  Input input_;
};

class Gzip final : public Decoder {
 public:
  explicit Gzip(Input input) : Decoder(std::move(input)) {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&state_, kGzipWrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&state_); }

  std::size_t read(std::span<char> bytes) override {
    state_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    state_.avail_out = bytes.size();
    while (state_.avail_out == bytes.size()) {
      const std::string_view from = input_.peek_some();
      if (state_.total_in == 0 && (from.empty() || from[0] == '\0')) {
        take_padding();
        break;
      }
      state_.next_in = reinterpret_cast<const Bytef*>(from.data());
      state_.avail_in = from.size();
      const int result = inflate(&state_, Z_NO_FLUSH);
      input_.skip(from.size() - state_.avail_in);
      if (result == Z_STREAM_END) {
        inflateReset(&state_);
      } else if (result != Z_OK) {
        throw StreamError(state_.msg != nullptr ? state_.msg : kEndsEarly);
      }
    }
    return bytes.size() - state_.avail_out;
  }

 private:
  z_stream state_{};
};

class Zstd final : public Decoder {
 public:
  explicit Zstd(Input input) : Decoder(std::move(input)) {
    ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  std::size_t read(std::span<char> bytes) override {
    ZSTD_outBuffer to{bytes.data(), bytes.size(), 0};
    while (to.pos == 0) {
      const std::string_view next = input_.peek_some();
      if (next.empty() && !in_frame_) break;
      ZSTD_inBuffer from{next.data(), next.size(), 0};
      const std::size_t result = ZSTD_decompressStream(state_.get(), &to, &from);
      if (ZSTD_isError(result) != 0) throw StreamError(ZSTD_getErrorName(result));
      input_.skip(from.pos);
      in_frame_ = result != 0;
      if (in_frame_ && next.empty() && to.pos == 0) throw StreamError(kEndsEarly);
    }
    return to.pos;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool in_frame_ = false;
};

template <int (*kSupportFilter)(archive*)>
class Filtered final : public Decoder {
 public:
  using Decoder::Decoder;

  std::size_t read(std::span<char> bytes) override {
    if (input_.offset() == 0) open();
    const std::size_t count = is_empty_ ? 0 : reader_.read(bytes);
    if (count > 0) return count;
    // libarchive ends in silence where it does not recognise another member.
    if (content_end_ > archive_filter_bytes(reader_.get(), -1)) throw StreamError(kStrayBytes);
    take_padding();
    return 0;
  }

 private:
  void open() {
    archive* reader = reader_.get();
    kSupportFilter(reader);
    archive_read_support_format_raw(reader);
    archive_read_support_format_empty(reader);
    reader_.check(archive_read_open(reader, this, nullptr, supply, nullptr) == ARCHIVE_OK);
    if (archive_filter_count(reader) < 2) throw StreamError("the header is not whole");
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(reader, &entry);
    is_empty_ = result == ARCHIVE_EOF;
    reader_.check(is_empty_ || result == ARCHIVE_OK);
  }

  static la_ssize_t supply(archive* reader, void* address, const void** bytes) {
    Filtered& self = *static_cast<Filtered*>(address);
    try {
      const std::string_view next = self.input_.peek_some();
      const std::size_t last = next.find_last_not_of('\0');
      if (last != std::string_view::npos) self.content_end_ = self.input_.offset() + last + 1;
      self.input_.skip(next.size());
      *bytes = next.data();
      return std::ssize(next);
    } catch (const std::exception& error) {
      archive_set_error(reader, EIO, "%s", error.what());
      return ARCHIVE_FATAL;
    }
  }

  ArchiveReader reader_;
  /// Of the bytes supplied so far, without zeros at their end.
  std::int64_t content_end_ = 0;
  bool is_empty_ = false;
};

template <class Stream>
std::unique_ptr<ByteStream> make(Input input) {
  return std::make_unique<Stream>(std::move(input));
}

}  // namespace

Decompressor decompressor_for(std::string_view start) {
  if (start.size() < 4) return nullptr;
  if (start.starts_with("\x1F\x8B\x08") && (start[3] & 0xE0) == 0) return make<Gzip>;
  const bool skippable_frame = (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18";
  if (start.starts_with("\x28\xB5\x2F\xFD") || skippable_frame) return make<Zstd>;
  if (start.starts_with("\3757zXZ\0"sv)) return make<Filtered<archive_read_support_filter_xz>>;
  const std::string_view block = start.substr(4, 6);
  if (start.starts_with("BZh") && (block == "1AY&SY" || block == "\x17rE8P\x90")) {
    return make<Filtered<archive_read_support_filter_bzip2>>;
  }
  return nullptr;
}

}  // namespace hotrow
