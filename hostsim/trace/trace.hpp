#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hostsim/workload/workload.hpp"
#include "hotrow/io/trace_file.hpp"

namespace hotrow {

enum class TraceFormat : std::uint8_t {
  text,
  npy,
  parquet,
  oracle_general,
  arc,
  i32le,
  i32be,
  i64le,
  i64be,
  hotrow,
  workload,
  jsonl,
  libsvm,
  libffm,
  lirs,
  arrow,
  npz,
};

std::string_view name_of(TraceFormat format);
TraceFormat parse_trace_format(std::string_view name);

inline constexpr std::size_t kDefaultBatch = 4096;

/// The separator of a text that has one id a line.
inline constexpr std::string_view kNoSeparator = "\n";

/// Of day, month and year in a date such as 01/02/2024.
enum class DateOrder : std::uint8_t { mdy, dmy, ymd };

/// docs/traces.md describes these. What is left unset is taken from the file.
struct TraceOptions {
  std::optional<TraceFormat> format;
  /// Names, or numbers and ranges from 1.
  std::vector<std::string> key_columns;
  std::optional<bool> header;
  /// A space stands for any run of spaces and tabs.
  std::optional<std::string> separator;
  /// Each of these characters cuts a key cell into ids. With none, a cell is one id.
  std::optional<std::string> list_separators;
  std::optional<bool> quotes;
  bool text_ids = false;
  /// The ids are keys elsewhere too, so text must be 64-bit decimals, and each is its own id.
  bool integer_ids = false;
  /// All key columns hold ids of the same table.
  bool one_table = false;
  /// The rows of each table. If given, a log's ids are rows of these, and are not renumbered.
  std::vector<std::uint64_t> table_rows;
  std::string order_by;
  std::optional<DateOrder> date_order;
  /// Keys in a lookup. 0 keeps the batches of a workload or native trace, and cuts others at
  /// `kDefaultBatch`. A batch of bags takes as many whole bags as fit, and at least one.
  std::size_t batch = 0;
  /// Turns pooled lookups into plain ones, so that a batch may end inside a bag.
  bool flatten_bags = false;
  /// Is told of each line that is skipped as a title.
  std::function<void(const std::string& message)> on_note;
};

/// What was taken for what in a text file.
struct TextReading {
  std::string path;
  std::string separator;
  bool header = false;
  /// Titles, comments and blank lines above the data, but not the header.
  std::uint64_t skipped_lines = 0;
};

/// How a log is being read. It is complete at the trace's end.
struct Reading {
  std::vector<TextReading> texts;
  /// As the first file spells them.
  std::vector<std::string> first_keys;
};

/// `tab`, `space`, `none` and so on, or else the separator itself.
std::string name_of_separator(std::string_view separator);
/// The reverse.
std::string parse_separator(std::string_view option, const std::string& name);

/// One operation of a trace. Only recordings hold kinds other than `find` and `find_and_pool`.
/// `tables` gives each key's table if there are several; a `find_and_pool` has `hotness` or
/// `offsets`. `table_ends`, `hits` and `sequence` mean something only if `TraceInfo::live_batches`.
using Batch = io::TraceRecord;

struct TraceInfo {
  TraceFormat format = TraceFormat::text;
  /// At least one. `rows` is 0 unless `dense`.
  std::vector<io::TraceTable> tables;
  /// The ids are rows below `rows()`, counted through all tables, and must be used as they are.
  bool dense = false;
  /// A live cache's recording: each table's rows follow those of the table before.
  bool recorded = false;
  /// The batches are a recording's own, with their live hit counts.
  bool live_batches = false;
  /// A full disk ended the recording, after a whole batch.
  bool cut_short = false;
  /// False for the recording of a cache with no backing table. Its ids are keys, used as they are.
  bool backed = true;
  /// The id that stands for no key. Only recordings have one.
  std::optional<RowId> padding;
  /// The config that a native trace holds.
  std::optional<Config> config;
  /// With the row size and cache size that it suggests.
  std::optional<Workload> workload;
  /// The id that each row stands for, where a sparse trace was renumbered and they were kept.
  std::shared_ptr<const std::vector<RowId>> ids_of_rows;
  std::shared_ptr<const Reading> reading;

  /// Whether ids need a `RowMapper` before a cache sees them.
  bool sparse() const { return !dense && backed; }
  std::uint64_t rows() const {
    std::uint64_t total = 0;
    for (const io::TraceTable& table : tables) total += table.rows;
    return total;
  }
};

/// A stream of batches. A sparse trace's id is any 64-bit value, and means something within its
/// table only; text has been turned into such ids without collisions.
class Trace {
 public:
  virtual ~Trace() = default;

  virtual const TraceInfo& info() const = 0;
  /// Overwrites `batch`, reusing its memory; false at the end. Throws std::invalid_argument, with
  /// the file and the place, where the trace is damaged, ends early or holds no key.
  virtual bool read(Batch& batch) = 0;
  /// The share read so far, from 0 to 1. It stays 0 on a pipe.
  virtual double progress() const = 0;
};

/// Reads `paths` one after the other. `-` is standard input.
std::unique_ptr<Trace> open_trace(const std::vector<std::string>& paths,
                                  const TraceOptions& options = {});

}  // namespace hotrow
