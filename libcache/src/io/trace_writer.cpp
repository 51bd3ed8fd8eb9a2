#include <exception>
#include <numeric>
#include <system_error>

#include "hotrow/io/trace_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/image.hpp"
#include "io/trace_blocks.hpp"
#include "io/trace_fields.hpp"

namespace hotrow::io {

struct TraceWriter::State {
  State(const std::string& path, IfExists if_exists) : file(path, if_exists), blocks(file) {}

  template <class T>
  void put(const T& value) {
    blocks.put_bytes(std::as_bytes(std::span(&value, 1)));
  }

  template <class Range>
  void put_array(const Range& values) {
    put<std::uint64_t>(values.size());
    blocks.put_bytes(std::as_bytes(std::span(values)));
  }

  void put_words(std::span<const std::uint64_t> words) {
    put<std::uint64_t>(words.size());
    blocks.put_words(words);
  }

  void put_image(const CacheImage& image) {
    put<std::uint64_t>(image.geometry.capacity());
    put(image.geometry.seed);
    put_array(heuristic_to_json(image.heuristic));
    put_array(std::as_bytes(std::span(&image.policy, 1)));
    put_array(image.resident);
    put_words(image.ids);
    put_array(image.remembered);
    put_array(image.trials);
  }

  void put_record(const JournalEntry& entry, std::span<const std::uint8_t> tables,
                  const CacheImage* image) {
    require((entry.kind == OperationKind::load_image) == (image != nullptr),
            "a load_image record, and no other, needs an image");
    require(entry.ids.size() <= kMaxBatchKeys, "a record may hold ", kMaxBatchKeys, " ids at most");
    guarded([&] {
      put(RecordHead{static_cast<std::uint32_t>(entry.kind), entry.follow_heuristic ? 1U : 0U,
                     entry.sequence, entry.hotness, entry.hits, entry.nanoseconds});
      put_words(entry.ids);
      put_array(entry.table_ends);
      put_array(entry.table_ends.empty() ? tables : tables.first(0));
      bag_sizes.assign(entry.offsets.begin(), entry.offsets.end());
      std::adjacent_difference(bag_sizes.begin(), bag_sizes.end(), bag_sizes.begin());
      put_words(bag_sizes);
      if (entry.kind == OperationKind::set_heuristic) put_array(heuristic_to_json(entry.heuristic));
      if (image != nullptr) put_image(*image);
    });
    ++accepted.records;
    accepted.ids += entry.ids.size();
  }

  /// Runs `work`, and notes which records have reached the file: once any block has, all that
  /// were accepted before. After a failure nothing more is written.
  template <class Work>
  void guarded(Work work) {
    if (failure) std::rethrow_exception(failure);
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    if (preamble.blocks != blocks.blocks()) preamble.totals = accepted;
    preamble.blocks = blocks.blocks();
    if (failure) std::rethrow_exception(failure);
  }

  AtomicFile file;
  BlockWriter blocks;
  TracePreamble preamble;
  TraceTotals accepted;
  std::uint64_t blocks_at_checkpoint = 0;
  std::exception_ptr failure;
  std::vector<std::uint64_t> bag_sizes;
};

TraceWriter::TraceWriter(const std::string& path, const TraceHeader& header, IfExists if_exists)
    : state_(std::make_unique<State>(path, if_exists)) {
  require(header.tables.size() <= kMaxTables, "a trace may have ", kMaxTables, " tables at most");
  require(!header.tables.empty() || (header.recorded && header.config),
          "only a recording with a config can do without tables");
  for (const TraceTable& table : header.tables) {
    state_->preamble.rows_of_tables.push_back(table.rows);
  }
  state_->file.write(state_->preamble.encode());
  state_->put_array(header_to_json(header));
  flush();
}

TraceWriter::~TraceWriter() = default;

void TraceWriter::write(const JournalEntry& entry) { state_->put_record(entry, {}, nullptr); }

void TraceWriter::write(const TraceRecord& record) {
  state_->put_record(record, record.tables, record.image.get());
}

void TraceWriter::write(const CacheImage& image, std::uint64_t sequence) {
  state_->put_record({.sequence = sequence, .kind = OperationKind::load_image}, {}, &image);
}

void TraceWriter::set_rows(std::span<const std::uint64_t> rows_of_tables) {
  std::vector<std::uint64_t>& rows = state_->preamble.rows_of_tables;
  require(rows_of_tables.size() == rows.size(), "the trace has ", rows.size(), " tables");
  rows.assign(rows_of_tables.begin(), rows_of_tables.end());
}

void TraceWriter::flush() {
  state_->guarded([&] { state_->blocks.flush(); });
}

void TraceWriter::checkpoint() {
  flush();
  TracePreamble preamble = state_->preamble;
  if (preamble.blocks == state_->blocks_at_checkpoint) return;
  preamble.totals.unfinished = true;
  // One write within a page, which a signal cannot tear.
  state_->file.overwrite(0, preamble.encode());
  if (state_->blocks_at_checkpoint == 0) state_->file.publish();
  state_->blocks_at_checkpoint = preamble.blocks;
}

TraceTotals TraceWriter::finish() {
  try {
    flush();
  } catch (const std::system_error&) {
    state_->preamble.totals.cut_short = true;
  }
  state_->file.overwrite(0, state_->preamble.encode());
  state_->file.commit();
  return state_->preamble.totals;
}

std::uint64_t TraceWriter::bytes() const { return state_->file.size(); }
int TraceWriter::descriptor() const { return state_->file.descriptor(); }

}  // namespace hotrow::io
