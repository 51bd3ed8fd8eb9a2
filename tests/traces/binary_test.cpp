#include <archive.h>
#include <archive_entry.h>
#include <doctest/doctest.h>

#include "hostsim/trace/native.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"
#include "traces/reading.hpp"

namespace hotrow::test {
namespace {

using namespace std::string_view_literals;

std::string sample(const std::string& name) { return "traces/samples/" + name; }

using Members = std::vector<std::pair<const char*, std::string_view>>;

std::string packed(const Members& members, const char* format, const char* filter = nullptr) {
  std::string out(1 << 16, '\0');
  std::size_t size = 0;
  archive* writer = archive_write_new();
  if (filter != nullptr) archive_write_add_filter_by_name(writer, filter);
  archive_write_set_format_by_name(writer, format);
  archive_write_open_memory(writer, out.data(), out.size(), &size);
  for (const auto& [name, bytes] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(bytes));
    archive_write_header(writer, entry);
    archive_write_data(writer, bytes.data(), bytes.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return out.substr(0, size);
}

std::string compressed(std::string_view bytes, const char* filter) {
  return packed({{"data", bytes}}, "raw", filter);
}

std::vector<RowId> first_ids(std::string_view bytes, TraceFormat format) {
  const TemporaryFolder folder;
  Batch batch;
  open_trace({folder.write("trace", bytes)}, {.format = format})->read(batch);
  return batch.ids;
}

std::string npy(std::string_view fields, std::string_view values) {
  return concat("\x93NUMPY\x01\0"sv, static_cast<char>(fields.size()), '\0', fields, values);
}

TEST_CASE("raw integers and oracle-general records") {
  using Ids = std::vector<RowId>;
  constexpr auto kBytes = "\x01\x00\x00\x00\xFF\xFF\xFF\xFE"sv;
  CHECK((first_ids(kBytes, TraceFormat::i32le) == Ids{1, 0xFFFFFFFFFEFFFFFF}));
  CHECK((first_ids(kBytes, TraceFormat::i32be) == Ids{0x01000000, ~RowId{1}}));
  CHECK((first_ids(kBytes, TraceFormat::i64le) == Ids{0xFEFFFFFF00000001}));
  CHECK((first_ids(kBytes, TraceFormat::i64be) == Ids{0x01000000FFFFFFFE}));
  const std::string record = concat("time", kBytes, "size", "next use");
  CHECK((first_ids(record, TraceFormat::oracle_general) == Ids{0xFEFFFFFF00000001}));

  const std::string extremes =
      std::string(8, '\xFF') + std::string(8, '\0') + '\xFE' + std::string(15, '\xFF');
  CHECK(rows_of_bytes(extremes, {}, "keys.i64le") == "0 1 2 0");
  CHECK(rows_of_bytes("\x1F\x8B\0\0"sv, {}, "starts-like-gzip.i32le") == "0");
  CHECK_REFUSED(rows_of_bytes(extremes), "--format");
  CHECK_REFUSED(rows_of_bytes(record + 'x', {}, "w1.oracleGeneral.bin"),
                "byte 25, inside record 2");
  CHECK_REFUSED(rows_of_bytes("", {.format = TraceFormat::i32le}), "empty");
  CHECK_REFUSED(rows_of_bytes(kBytes, {.format = TraceFormat::i32le, .order_by = "1"}),
                "not apply");
}

TEST_CASE("a compressed file is read whole or not at all") {
  std::string text;
  for (int i = 0; i < 200; ++i) text += concat(random_bits(1, i) % 50, '\n');
  const std::string expected = rows_of_bytes(text);
  const std::pair<const char*, std::string> kinds[] = {
      {"gzip", "t.gz"}, {"zstd", "t.zst"}, {"xz", "t.xz"}, {"bzip2", "t.bz2"}};
  for (const auto& kind : kinds) {
    const std::string& name = kind.second;
    CAPTURE(name);
    const std::string whole = compressed(text, kind.first);
    CHECK(rows_of_bytes(whole) == expected);
    CHECK(rows_of_bytes(whole + whole) == rows_of_bytes(text + text));
    for (std::size_t size = 0; size < whole.size(); ++size) {
      CAPTURE(size);
      CHECK_THROWS_AS(rows_of_bytes(whole.substr(0, size), {}, name), std::invalid_argument);
    }
    CHECK_REFUSED(rows_of_bytes(whole.substr(0, whole.size() / 2)), "cut short after");
    for (std::size_t at = 0; at < 3; ++at) {
      std::string second = whole;
      second[at] = '\0';
      CHECK_REFUSED(rows_of_bytes(whole + second), "damaged");
      CHECK_REFUSED(rows_of_bytes(whole + whole.substr(0, at + 1)), "damaged");
      CHECK_REFUSED(rows_of_bytes(second, {.format = TraceFormat::i32le}, name), "damaged");
    }
    if (name != "t.zst") CHECK(rows_of_bytes(whole + std::string(512, '\0')) == expected);
  }
  std::string wrong_sum = compressed(text, "gzip");
  wrong_sum[wrong_sum.size() - 8] ^= 1;
  CHECK_REFUSED(rows_of_bytes(wrong_sum), "incorrect data check");
}

TEST_CASE("a zstd frame may have a long window") {
  // What `zstd --long=28` writes from a pipe: a window of 2^28 bytes, and here one raw block.
  CHECK(rows_of_bytes("\x28\xB5\x2F\xFD\0\x90\x31\0\0005\n6\n5\n"sv) == "0 1 0");
}

TEST_CASE("an archive of one file is that file, whole or not at all") {
  for (const char* format : {"zip", "ustar"}) {
    CAPTURE(format);
    const std::string one = packed({{"a/._log.lis", "x"}, {"a/log.lis", "5 2 0 0\n"}}, format);
    CHECK(rows_of_bytes(one) == "0 1");
    CHECK(rows_of_bytes(compressed(one, "gzip")) == "0 1");
    const std::string two = packed({{"a", "5\n"}, {"b", "6\n"}}, format);
    CHECK_REFUSED(rows_of_bytes(two), "holds 2 files, such as 'a' and 'b'");
    CHECK_REFUSED(rows_of_bytes(two.substr(0, two.size() / 3)), "cut short");
  }
  const std::string ids = read_file(sample("ids.npy"));
  const std::string npz = packed({{"arr_0.npy", ids}}, "zip");
  CHECK(rows_of_bytes(npz) == "0 1 0 2 3");
  for (std::size_t at = 0; at < npz.size(); ++at) {
    std::string damaged = npz;
    damaged[at] ^= 4;
    std::string rows = "0 1 0 2 3";
    try {
      rows = rows_of_bytes(damaged, {}, "a.npz");
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): a refusal is right.
    }
    CHECK_MESSAGE(rows == "0 1 0 2 3", at);
  }
}

TEST_CASE("a known format that is not read is named") {
  const std::string tfrecord("\x33\1\0\0\0\0\0\0\x0A\x57\x90\x8C\0\0\0\0"sv);
  CHECK_REFUSED(rows_of_bytes(tfrecord), "TFRecord");
  CHECK_REFUSED(rows_of_bytes(tfrecord, {.format = TraceFormat::i64le}), "TFRecord");
  CHECK_REFUSED(rows_of_bytes("\x89HDF\r\n\x1A\n"), "HDF5");
  CHECK_REFUSED(rows_of_bytes("\x80\4\x95\7\0\0\0\0"sv), "pickle");
  CHECK_REFUSED(rows_of_bytes(packed({{"xl/workbook.xml", "<a/>"}}, "zip")), "Excel");
  CHECK_REFUSED(rows_of_bytes("[\n {\"item\": 5}\n]"), "one JSON array");
  CHECK_REFUSED(rows_of_bytes("{'item': 5}\n"), "Python dicts");
}

TEST_CASE("npy arrays of one and two dimensions") {
  CHECK(rows_of_files({sample("ids.npy")}) == "0 1 0 2 3");
  for (const char* name : {"columns.npy", "columns-fortran.npy"}) {
    const std::string plain = read_file(sample(name));
    for (const std::string& bytes : {plain, compressed(plain, "zstd")}) {
      CHECK(rows_of_bytes(bytes, {.key_columns = {"1", "2"}}) == "0 1 2 1 0 3 4 3");
      CHECK(rows_of_bytes(bytes, {.one_table = true}) == "0 0 1 2 0 1 0 3 1 4 3 5");
      CHECK_REFUSED(rows_of_bytes(bytes), "2: '1' '1' '3'");
    }
    for (const std::string& bytes : {plain.substr(0, plain.size() - 1), plain + 'x'}) {
      CHECK_REFUSED(rows_of_bytes(bytes, {.one_table = true}), "the array");
      CHECK_REFUSED(rows_of_bytes(compressed(bytes, "gzip"), {.one_table = true}), "the array");
    }
  }
  const auto read = [](const char* type, const char* shape) {
    rows_of_bytes(
        npy(concat("{'descr': '", type, "', 'fortran_order': False, 'shape': ", shape, "}"),
            "12345678"));
  };
  CHECK_NOTHROW(read("|u1", "(8,)"));
  CHECK_REFUSED(read("<f8", "(1,)"), "no exact id");
  CHECK_REFUSED(read("<U2", "(1,)"), "must hold integers");
  CHECK_REFUSED(read("<i8", "(1, 1, 1)"), "3 dimensions");
  CHECK_REFUSED(read("<i8", "(0,)"), "no key");
  CHECK_REFUSED(read("<i8", "(1000000000000,)"), "cut short");
  CHECK_REFUSED(read("<i8", "(1, 1000000000000)"), "columns");
  CHECK_REFUSED(read("<i8", "(4294967296, 4294967296)"), "claims");
  CHECK_REFUSED(rows_of_bytes("\x93NUMPY\x02\0\xFF\xFF\xFF\xFF"sv), "claims");
  CHECK_REFUSED(rows_of_files({sample("ids.npy")}, {.format = TraceFormat::i64le}), "npy format");
}

TEST_CASE("a recording keeps its operations in place when its lookups are cut anew") {
  const std::string path = sample("recording-v1.hotrow");
  const TraceInfo info = open_trace({path})->info();
  CHECK((info.dense && info.live_batches && info.padding == ~RowId{0} && info.rows() == 300));
  CHECK(info.config->capacity == 32);

  const auto trace = open_trace({path}, {.batch = 5, .flatten_bags = true});
  CHECK_FALSE(trace->info().live_batches);
  std::string shape;
  for (Batch batch; trace->read(batch);) {
    shape += concat(is_lookup(batch.kind) ? "L" : "o", batch.ids.size());
    CHECK(batch.tables.size() == batch.ids.size());
  }
  CHECK(shape == "o0L5L3o0o1o2o2o2o2o2o0");
  CHECK_REFUSED(open_trace({path, path}), "cannot be joined");
}

#if HOTROW_ARROW

TEST_CASE("Parquet columns of every kind of id") {
  const std::string path = sample("clicks.parquet");
  CHECK(rows_of_files({path}, {.key_columns = {"user"}}) == "0 1 0 2");
  CHECK(rows_of_files({path}, {.key_columns = {"city"}}) == "0 1 0 2");
  CHECK(rows_of_files({path}, {.key_columns = {"shop"}}) == "0 0 1 2");
  CHECK(rows_of_files({path}, {.key_columns = {"user"}, .order_by = "time"}) == "0 1 2 0");
  CHECK_REFUSED(rows_of_files({path}, {.key_columns = {"price"}}), "1.5, which is no exact id");
  CHECK_REFUSED(rows_of_files({path}), "4 'items': '1' '2' '3'");
  CHECK_REFUSED(rows_of_files({path}, {.key_columns = {"2"}, .order_by = "shop"}), "row 2 has no");

  const std::string bytes = read_file(path);
  CHECK(rows_of_bytes(compressed(bytes, "gzip"), {.key_columns = {"2"}}) == "0 1 0 2");
  CHECK_REFUSED(rows_of_bytes(bytes.substr(0, bytes.size() - 9)), "cut short");
}

TEST_CASE("a Parquet list is a bag, which a batch keeps whole") {
  const std::vector path{sample("clicks.parquet")};
  CHECK(rows_of_files(path, {.key_columns = {"items"}}) == "(0 1 2)()()(2 0)(3)");
  CHECK(rows_of_files(path, {.key_columns = {"items"}, .batch = 2}) == "(0 1 2)|()()(2 0)|(3)");
  CHECK(rows_of_files(path, {.key_columns = {"items"}, .batch = 4, .flatten_bags = true}) ==
        "0 1 2 2|0 3");
  CHECK(rows_of_files(path, {.key_columns = {"user", "items"}, .order_by = "time"}) ==
        "(0)(1 2)(3)()()()(4)(5)(0)(2 6 1)");
}

TEST_CASE("a converted trace gives the batches of the original") {
  const TemporaryFolder folder;
  const std::vector path{sample("clicks.parquet")};
  const TraceOptions options{.key_columns = {"user", "items"}, .batch = 4};
  const Converted converted = convert_trace(*open_trace(path, options), folder.path("out"));
  CHECK(converted.keys == 10);
  CHECK(rows_of_files({folder.path("out")}) == rows_of_files(path, options));
  CHECK(rows_of_files({folder.path("out")}, {.batch = 7}) ==
        rows_of_files(path, {.key_columns = options.key_columns, .batch = 7}));
  const std::vector<io::TraceTable> tables{{"User", 3}, {"items", 4}};
  CHECK((open_trace({folder.path("out")})->info().tables == tables));
}

#endif

}  // namespace
}  // namespace hotrow::test
