#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotrow/io/atomic_file.hpp"
#include "hotrow/spec/config.hpp"
#include "hotrow/spec/journal.hpp"

namespace hotrow {
struct CacheImage;
}

// hotrow's own trace format; docs/formats.md gives the layout.
namespace hotrow::io {

inline constexpr std::string_view kTraceMagic = "\x89HOTROW\n";

struct TraceTable {
  std::string name;
  std::uint64_t rows = 0;

  bool operator==(const TraceTable&) const = default;
};

struct TraceHeader {
  /// Empty for the recording of a cache with no backing table, whose ids are its keys.
  std::vector<TraceTable> tables;
  std::optional<Config> config;
  /// Taken from a live cache: `hits` and `nanoseconds` are real, and each table's rows follow those
  /// of the table before. Otherwise the tables' rows are mixed, and `TraceRecord::tables` tells.
  bool recorded = false;
};

/// One operation. A recording's start state is a first record of kind `load_image`.
struct TraceRecord : JournalEntry {
  /// Each key's table. Empty with fewer than two tables.
  std::vector<std::uint8_t> tables;
  /// load_image: the new state.
  std::shared_ptr<const CacheImage> image;
};

struct TraceTotals {
  std::uint64_t records = 0;
  /// Ids in all records, padding included.
  std::uint64_t ids = 0;
  /// A write failed, and the trace ends with the last whole record before it.
  bool cut_short = false;
  /// Its writer was killed or is still at work, and the trace ends at the last checkpoint.
  bool unfinished = false;
};

/// The file appears at the first `checkpoint`, or at `finish`. A writer destroyed before that
/// leaves nothing behind.
class TraceWriter {
 public:
  TraceWriter(const std::string& path, const TraceHeader& header,
              IfExists if_exists = IfExists::refuse);
  ~TraceWriter();

  /// Throws std::system_error if the disk is full. `finish` then still keeps what was written.
  void write(const JournalEntry& entry);
  void write(const TraceRecord& record);
  /// Writes a `load_image` record.
  void write(const CacheImage& image, std::uint64_t sequence = 0);

  /// Writes out the records that wait in memory, and throws as `write` does.
  void flush();
  /// Flushes, and makes the records so far readable even if this process is killed.
  void checkpoint();

  /// For row counts that are known only at the end.
  void set_rows(std::span<const std::uint64_t> rows_of_tables);
  /// Needs no further disk space: records that do not fit are dropped, and the totals say so.
  TraceTotals finish();

  /// Bytes in the file so far. Up to a few MiB of records wait in memory.
  std::uint64_t bytes() const;
  int descriptor() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Streams a trace. Throws std::invalid_argument where it is damaged or ends early.
class TraceReader {
 public:
  /// Returns the next `count` bytes, or fewer at the end. They stay valid until the next call.
  using ByteSource = std::function<std::string_view(std::size_t count)>;

  explicit TraceReader(const ByteSource& source);
  explicit TraceReader(const std::string& path);
  ~TraceReader();

  const TraceHeader& header() const;
  const TraceTotals& totals() const;
  /// Overwrites `record`, reusing its memory. False after the last one.
  bool read(TraceRecord& record);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hotrow::io
