#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>
#include <utility>

#include "hotrow/io/trace_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/image.hpp"
#include "io/trace_blocks.hpp"
#include "io/trace_fields.hpp"

namespace hotrow::io {
namespace {

constexpr std::size_t kMaxJsonBytes = std::size_t{1} << 20;
constexpr std::uint64_t kMaxTableRows = std::uint64_t{1} << 48;

}  // namespace

TraceReader::ByteSource bytes_of_file(const std::string& path) {
  auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (!*file) refuse(path, ": ", std::strerror(errno));
  return [file, buffer = std::string()](std::size_t count) mutable {
    buffer.resize(count);
    file->read(buffer.data(), static_cast<std::streamsize>(count));
    return std::string_view(buffer.data(), file->gcount());
  };
}

struct TraceReader::State {
  explicit State(const ByteSource& source)
      : preamble(TracePreamble::decode(source)),
        blocks(source, preamble.blocks),
        header(header_from_json(take_text())) {
    require(header.tables.size() == preamble.rows_of_tables.size() &&
                (!header.tables.empty() || (header.recorded && header.config)),
            "the header's tables are damaged");
    for (std::size_t table = 0; table < header.tables.size(); ++table) {
      rows += header.tables[table].rows = preamble.rows_of_tables[table];
      require(header.tables[table].rows <= kMaxTableRows, "a table claims more than 2^48 rows");
    }
  }

  void check(bool holds, std::string_view fault) const {
    require(holds, "record ", records_read, ' ', fault);
  }

  template <class T>
  T take() {
    T value{};
    blocks.take_bytes(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// Memory grows with what arrives, so that a false count costs none.
  template <class Array, class Fill>
  void take_in_steps(Array& values, std::uint64_t most, Fill fill) {
    constexpr std::size_t kStep = std::size_t{1} << 18;
    const auto count = take<std::uint64_t>();
    check(count <= most, "claims too many values");
    values.resize(std::min(values.size(), count));
    for (std::size_t done = 0; done < count; done += kStep) {
      const std::size_t step = std::min(kStep, count - done);
      values.resize(std::max(values.size(), done + step));
      fill(std::span(values).subspan(done, step));
    }
  }

  template <class Array>
  void take_array(Array& values, std::uint64_t most) {
    take_in_steps(values, most,
                  [&](auto part) { blocks.take_bytes(std::as_writable_bytes(part)); });
  }

  void take_words(std::vector<std::uint64_t>& words, std::uint64_t most) {
    take_in_steps(words, most, [&](auto part) { blocks.take_words(part); });
  }

  std::string take_text() {
    std::string text;
    take_array(text, kMaxJsonBytes);
    return text;
  }

  CacheImage take_image() {
    const auto capacity = take<std::uint64_t>();
    const auto seed = take<std::uint64_t>();
    CacheImage image{.geometry = make_geometry(capacity, seed, 0),
                     .heuristic = heuristic_from_json(take_text())};
    constexpr std::size_t kPolicyBytesOfVersion1 = offsetof(PolicyState, calm);
    const auto bytes = take<std::uint64_t>();
    check(bytes == sizeof image.policy || bytes == kPolicyBytesOfVersion1,
          "holds the state of another policy");
    blocks.take_bytes(std::as_writable_bytes(std::span(&image.policy, 1)).first(bytes));
    const std::size_t sets = image.geometry.sets;
    take_array(image.resident, sets);
    take_words(image.ids, capacity);
    take_array(image.remembered, sets * kRememberedGroups);
    take_array(image.trials, sets * kTrials * kWaysPerTrial);
    return image;
  }

  void take_ids(TraceRecord& record) {
    take_words(record.ids, std::min(kMaxBatchKeys, preamble.totals.ids - ids_read));
    ids_read += record.ids.size();
    if (header.tables.empty()) return;
    // Adding one turns a recording's padding into 0. Any id out of range sets the top bit.
    const std::uint64_t shift = header.recorded ? 1 : 0;
    const std::uint64_t last = rows + shift - 1;
    std::uint64_t signs = 0;
    for (const RowId id : record.ids) signs |= (id + shift) | (last - (id + shift));
    check(signs >> 63 == 0, "holds an id that is no row of the tables");
  }

  void take_tables(TraceRecord& record) {
    const std::size_t tables = header.tables.size();
    const std::vector<std::size_t>& ends = record.table_ends;
    take_array(record.table_ends, tables);
    take_array(record.tables, record.ids.size());
    check(std::ranges::is_sorted(ends) && (ends.empty() || ends.back() == record.ids.size()),
          "has broken table ends");
    if (tables < 2) return record.tables.clear();
    if (!ends.empty()) record.tables.clear();
    for (std::size_t table = 0; table < ends.size(); ++table) {
      record.tables.resize(ends[table], static_cast<std::uint8_t>(table));
    }
    std::uint8_t highest = 0;
    for (const std::uint8_t table : record.tables) highest = std::max(highest, table);
    check(record.tables.size() == record.ids.size() && highest < tables,
          "does not give each id a table");
  }

  void take_record(TraceRecord& record) {
    ++records_read;
    const auto head = take<RecordHead>();
    check(head.kind <= static_cast<std::uint32_t>(OperationKind::load_image),
          "is of an unknown kind");
    record.kind = static_cast<OperationKind>(head.kind);
    record.follow_heuristic = head.follow_heuristic != 0;
    record.sequence = head.sequence;
    record.hotness = head.hotness;
    record.hits = head.hits;
    record.nanoseconds = head.nanoseconds;
    take_ids(record);
    take_tables(record);
    take_words(bag_sizes, kMaxBatchKeys + 1);
    std::partial_sum(bag_sizes.begin(), bag_sizes.end(), bag_sizes.begin());
    record.offsets.assign(bag_sizes.begin(), bag_sizes.end());
    record.heuristic = record.kind == OperationKind::set_heuristic
                           ? heuristic_from_json(take_text())
                           : Heuristic{};
    record.image = record.kind == OperationKind::load_image
                       ? std::make_shared<const CacheImage>(take_image())
                       : nullptr;
  }

  std::uint64_t records_read = 0;
  std::uint64_t ids_read = 0;
  std::uint64_t rows = 0;
  TracePreamble preamble;
  BlockReader blocks;
  TraceHeader header;
  std::vector<std::uint64_t> bag_sizes;
};

TraceReader::TraceReader(const ByteSource& source) : state_(std::make_unique<State>(source)) {}
TraceReader::TraceReader(const std::string& path) : TraceReader(bytes_of_file(path)) {}
TraceReader::~TraceReader() = default;

const TraceHeader& TraceReader::header() const { return state_->header; }
const TraceTotals& TraceReader::totals() const { return state_->preamble.totals; }

bool TraceReader::read(TraceRecord& record) {
  if (state_->records_read == totals().records) {
    if (!totals().unfinished) state_->blocks.expect_end(totals().cut_short);
    return false;
  }
  state_->take_record(record);
  return true;
}

}  // namespace hotrow::io
