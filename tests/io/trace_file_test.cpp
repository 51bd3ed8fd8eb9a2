#include "hotrow/io/trace_file.hpp"

#include <doctest/doctest.h>
#include <sys/resource.h>

#include <csignal>
#include <system_error>

#include "hotrow/spec/hash.hpp"
#include "hotrow/spec/image.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::io {
namespace {

using test::read_file;
using test::TemporaryFolder;
using Records = std::vector<TraceRecord>;

constexpr RowId kPadding = ~RowId{0};
constexpr const char* kSample = "traces/samples/recording-v3.hotrow";

TraceHeader sample_header() {
  return {.tables = {{"users", 100}, {"items", 200}},
          .config = Config{.capacity = 32, .row_size_in_bytes = 16, .value_dtype = Dtype::float32},
          .recorded = true};
}

/// One record of every kind.
Records sample_records() {
  using enum OperationKind;
  const std::vector<ScoredRow> warm{{3, 9}, {250, 4}};
  const auto image = std::make_shared<CacheImage>(image_holding(warm, make_geometry(32, 0, 0), {}));
  image->policy = {.leader = 1, .lag = 2, .calm = 3, .rest = 4};
  Records records{
      {{.kind = load_image}, {}, image},
      {{.kind = find, .ids = {3, kPadding, 250, 299}, .table_ends = {2, 4}, .hits = 2}},
      {{.kind = find_and_pool, .ids = {3, 250}, .table_ends = {1, 2}, .hotness = 1, .hits = 2}},
      {{.kind = find_and_pool,
        .ids = {3, 3},
        .table_ends = {2, 2},
        .offsets = {0, 0, 2},
        .hits = 2}},
      {{.kind = set_heuristic, .heuristic = {.kind = HeuristicKind::fsm, .threshold = 0.1}}},
      {{.kind = insert, .ids = {7}, .table_ends = {1, 1}, .follow_heuristic = true}}};
  for (const OperationKind kind : {peek, insert_from_uvm, update, update_accumulate, erase}) {
    records.push_back({{.kind = kind, .ids = {0, 100}, .table_ends = {1, 2}, .nanoseconds = 900}});
  }
  records.push_back({{.kind = clear}});
  for (std::size_t i = 1; i < records.size(); ++i) records[i].sequence = i - 1;
  return records;
}

std::string write_trace(const std::string& path, const TraceHeader& header,
                        const Records& records) {
  TraceWriter writer(path, header);
  for (const TraceRecord& record : records) writer.write(record);
  writer.finish();
  return path;
}

Records read_all(TraceReader&& reader) {
  Records records;
  for (TraceRecord record; reader.read(record);) records.push_back(record);
  return records;
}

Records read_bytes(std::string_view bytes) {
  return read_all(TraceReader([&](std::size_t count) {
    const std::string_view part = bytes.substr(0, count);
    bytes.remove_prefix(part.size());
    return part;
  }));
}

void check_equal(const Records& read, const Records& written) {
  const auto fields = [](const JournalEntry& entry) {
    return std::tie(entry.sequence, entry.kind, entry.ids, entry.table_ends, entry.hotness,
                    entry.offsets, entry.follow_heuristic, entry.heuristic, entry.hits,
                    entry.nanoseconds);
  };
  REQUIRE(read.size() == written.size());
  for (std::size_t i = 0; i < read.size(); ++i) {
    CAPTURE(i);
    CHECK((fields(read[i]) == fields(written[i])));
    REQUIRE((read[i].image != nullptr) == (written[i].image != nullptr));
    if (read[i].image) CHECK(*read[i].image == *written[i].image);
  }
}

Records random_lookups(std::size_t count, std::size_t keys, unsigned bits) {
  Records records(count);
  std::uint64_t position = 0;
  for (TraceRecord& record : records) {
    record.ids.resize(keys);
    for (RowId& id : record.ids) id = random_bits(bits, position++) >> (64 - bits);
  }
  return records;
}

TraceHeader unbacked_header() { return {.config = Config{}, .recorded = true}; }

TEST_CASE("a recording reads back as it was written") {
  const TemporaryFolder folder;
  const std::string path = write_trace(folder.path("t"), sample_header(), sample_records());
  const TraceReader reader(path);
  CHECK((reader.header().tables == sample_header().tables));
  CHECK((reader.header().config == sample_header().config));
  CHECK(reader.totals().ids == 19);
  const Records records = read_all(TraceReader(path));
  check_equal(records, sample_records());
  CHECK((records[1].tables == std::vector<std::uint8_t>{0, 0, 1, 1}));
}

TEST_CASE("the checked-in recording still opens") {
  // A change that breaks this needs a new format version, and a sample of it beside this one.
  INFO("where the sample is missing, this case writes it and fails once");
  const bool exists = std::filesystem::exists(kSample);
  if (!exists) write_trace(kSample, sample_header(), sample_records());
  CHECK(exists);
  check_equal(read_all(TraceReader(kSample)), sample_records());
}

TEST_CASE("a recording of version 2 opens whole") {
  check_equal(read_all(TraceReader("traces/samples/recording-v2.hotrow")), sample_records());
}

TEST_CASE("a recording of version 1 opens whole, as that of a cache which never rests") {
  TraceReader reader("traces/samples/recording-v1.hotrow");
  TraceHeader header = sample_header();
  header.config->heuristic.max_rest = 0;
  CHECK((reader.header().config == header.config));
  Records expected = sample_records();
  CacheImage image = *expected[0].image;
  image.heuristic.max_rest = 0;
  image.policy = {};
  expected[0].image = std::make_shared<const CacheImage>(image);
  for (TraceRecord& record : expected) {
    if (record.kind == OperationKind::set_heuristic) record.heuristic.max_rest = 0;
  }
  check_equal(read_all(std::move(reader)), expected);
}

TEST_CASE("ids of every width survive, also in records larger than a block") {
  const TemporaryFolder folder;
  for (const unsigned bits : {1, 8, 15, 24, 31, 39, 47, 55, 64}) {
    const Records records = random_lookups(2, bits == 24 ? 400'000 : 100, bits);
    const std::string path = folder.path(std::to_string(bits));
    check_equal(read_all(TraceReader(write_trace(path, unbacked_header(), records))), records);
  }
}

TEST_CASE("no truncation and no flipped bit gives other records") {
  const TemporaryFolder folder;
  const std::string whole =
      read_file(write_trace(folder.path("t"), sample_header(), sample_records()));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    CHECK_THROWS_AS(read_bytes(whole.substr(0, at)), std::invalid_argument);
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << (at % 8)));
    Records records = sample_records();
    try {
      records = read_bytes(damaged);
    } catch (const std::invalid_argument&) {
      continue;
    }
    check_equal(records, sample_records());  // zstd frames have a few bits that mean nothing.
  }
  CHECK_REFUSED(read_bytes(whole + '\0'), "more bytes follow");
  CHECK_REFUSED(read_bytes(whole.substr(0, whole.size() - 1)), "block 2 of 2 is cut short");
  CHECK_REFUSED(read_bytes(std::string(whole).replace(8, 1, "\x09")), "format version 9");
}

TEST_CASE("an id outside the tables is refused") {
  const TemporaryFolder folder;
  int files = 0;
  const auto read_id = [&](RowId id, bool recorded) {
    const TraceHeader header{.tables = {{"only", 10}}, .recorded = recorded};
    read_all(
        TraceReader(write_trace(folder.path(std::to_string(files++)), header, {{{.ids = {id}}}})));
  };
  for (const bool recorded : {false, true}) {
    CHECK_NOTHROW(read_id(9, recorded));
    CHECK_REFUSED(read_id(10, recorded), "record 1 holds an id that is no row");
    CHECK_REFUSED(read_id(kPadding - 1, recorded), "no row");
  }
  CHECK_REFUSED(read_id(kPadding, false), "no row");
}

TEST_CASE("a trace that was never finished ends at its last checkpoint") {
  const TemporaryFolder folder;
  const std::string path = folder.path("t");
  Records records = random_lookups(4, 200'000, 24);
  std::size_t checkpoint_bytes = 0;
  {
    TraceWriter writer(path, unbacked_header());
    for (std::size_t i = 0; i < records.size(); ++i) {
      writer.write(records[i]);
      if (i < 2) writer.checkpoint();
      if (i < 2) checkpoint_bytes = writer.bytes();
    }
  }
  CHECK(TraceReader(path).totals().unfinished);
  const std::string bytes = read_file(path);
  REQUIRE(bytes.size() > checkpoint_bytes + 100);
  records.resize(2);
  for (const std::size_t size : {checkpoint_bytes, checkpoint_bytes + 100, bytes.size()}) {
    check_equal(read_bytes(bytes.substr(0, size)), records);
  }
  CHECK_REFUSED(read_bytes(bytes.substr(0, checkpoint_bytes - 1)), "cut short");
}

TEST_CASE("a full disk ends a recording at a whole record") {
  const TemporaryFolder folder;
  Records records = random_lookups(10, 100'000, 24);
  TraceWriter writer(folder.path("t"), unbacked_header());
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{2'000'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  std::size_t failures = 0;
  for (const TraceRecord& record : records) {
    try {
      writer.write(record);
    } catch (const std::system_error&) {
      ++failures;
    }
  }
  const TraceTotals totals = writer.finish();
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  CHECK(failures > 0);
  CHECK(totals.cut_short);
  CHECK(totals.records > 0);
  CHECK(TraceReader(folder.path("t")).totals().cut_short);
  records.resize(totals.records);
  check_equal(read_all(TraceReader(folder.path("t"))), records);
  const std::string bytes = read_file(folder.path("t"));
  CHECK_REFUSED(read_bytes(bytes.substr(0, bytes.size() - 1)), "cut short");
}

}  // namespace
}  // namespace hotrow::io
