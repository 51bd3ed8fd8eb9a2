// The libFuzzer target for every parser of ours. An input's first byte picks the parser, and the
// next two the options. Any outcome but keys or std::invalid_argument is a fault.
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "hostsim/trace/row_mapper.hpp"
#include "hotrow/io/config_file.hpp"
#include "hotrow/spec/error.hpp"
#include "io/trace_blocks.hpp"

namespace hotrow {
namespace {

enum Parser : std::uint8_t {
  text,
  arc,
  npy,
  workload,
  native,
  native_records,
  jsonl,
  libsvm,
  libffm,
  lirs,
  npz,
  /// Whatever the content says.
  detected,
  config,
  kParsers,
};

std::string read_sample(const std::string& name) {
  std::ostringstream bytes;
  bytes << std::ifstream("traces/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

/// The sample recording, whose second block holds its records. Inputs take that block's place
/// behind a right checksum, which mutation alone would never get past.
struct Recording {
  Recording() {
    const std::string whole = read_sample("samples/recording-v1.hotrow");
    std::size_t at = io::TracePreamble{.rows_of_tables = {0, 0}}.encode().size() + 4;
    at += ZSTD_findFrameCompressedSize(&whole[at], whole.size() - at);
    start = whole.substr(0, at);
    at += 4;
    records.resize(ZSTD_getFrameContentSize(&whole[at], whole.size() - at));
    ZSTD_decompress(records.data(), records.size(), &whole[at], whole.size() - at);
  }

  std::string with_records(std::string_view content) const {
    std::string frame(ZSTD_compressBound(content.size()), '\0');
    const auto size = static_cast<std::uint32_t>(
        ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), -5));
    return start + std::string(reinterpret_cast<const char*>(&size), 4) + frame.substr(0, size);
  }

  std::string start;
  std::string records;
};

const Recording& recording() {
  static const Recording sample;
  return sample;
}

TraceOptions options_of(Parser parser, unsigned bits) {
  constexpr std::optional<TraceFormat> kFormats[] = {
      TraceFormat::text,   TraceFormat::arc,    TraceFormat::npy,   TraceFormat::workload,
      TraceFormat::hotrow, TraceFormat::hotrow, TraceFormat::jsonl, TraceFormat::libsvm,
      TraceFormat::libffm, TraceFormat::lirs,   TraceFormat::npz,   std::nullopt};
  const std::vector<std::string> kColumns[] = {{},          {"2"},     {"1-"},     {"item"},
                                               {"1", "2-"}, {"C1-C3"}, {"e.item"}, {"item-"}};
  const std::optional<std::string> kLists[] = {std::nullopt, "", " ", "|,"};
  const std::optional<std::string> kSeparators[] = {std::nullopt, "::", " ", "\n"};
  TraceOptions options{.format = kFormats[parser],
                       .key_columns = kColumns[(bits & 3) | (bits >> 6 & 4)],
                       .separator = kSeparators[bits >> 9 & 3],
                       .list_separators = kLists[bits >> 11 & 3]};
  if ((bits >> 13 & 1) != 0) options.quotes = (bits >> 14 & 1) != 0;
  if ((bits >> 15 & 1) != 0 && (bits & 32) != 0) options.date_order = DateOrder::dmy;
  if ((bits & 4) != 0) options.header = (bits & 8) != 0;
  options.one_table = (bits & 16) != 0;
  options.order_by = (bits & 32) != 0 ? "1" : "";
  options.batch = bits >> 6 & 3;
  return options;
}

void read_trace(const std::string& path, const TraceOptions& options) {
  const auto trace = open_trace({path}, options);
  const TraceInfo& info = trace->info();
  if (info.workload && info.workload->batch > 10'000) return;
  RowMapper mapper(info);
  Batch batch;
  for (int batches = 0; batches < 50 && trace->read(batch); ++batches) {
    mapper.map(batch);
    bool sound = batch.tables.size() == (info.tables.size() > 1 ? batch.ids.size() : 0) &&
                 (batch.offsets.empty() || batch.offsets.back() == std::ssize(batch.ids));
    for (const RowId id : batch.ids)
      sound &= id < mapper.rows() || id == info.padding || !info.backed;
    if (!sound) std::abort();
  }
}

void parse(Parser parser, unsigned option_bits, std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  const std::string content =
      parser == native_records ? recording().with_records(bytes) : std::string(bytes);
  if (ftruncate(file, 0) != 0 || pwrite(file, content.data(), content.size(), 0) < 0) std::abort();
  const std::string path = concat("/proc/self/fd/", file);
  try {
    if (parser == config) {
      io::load_config(path);
    } else {
      read_trace(path, options_of(parser, option_bits));
    }
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): a refusal is right.
  }
}

void write_seeds(const std::string& folder) {
  int count = 0;
  const auto seed = [&](Parser parser, unsigned option_bits, const std::string& bytes) {
    std::ofstream(concat(folder, "/seed-", count++))
        << char(parser) << char(option_bits) << char(option_bits >> 8) << bytes;
  };
  seed(text, 0, "Title line\n\nid\n1\n\"0badf00d\"\r\n18446744073709551615\nTotal");
  seed(text, 3, "A report,,\ntime,item,note\n1,70,\"a\n\"\"b\"\n,,\n2,,x\n");
  seed(text, 34, "2024-03-01T10:00:00  5 a\n2024-03-01  6\tb\n");
  seed(text, 34, "11/15/2019 9:05:58.5 AM\t5\n1/2/2019 10:00 +0100\t6\n");
  seed(text, 3, "user,item:token\n1,\"[5, 'a', None]\"\n2,[]\n3,[6 7]\n");
  seed(text, 1 | 2 << 11, "# a\tb\nu1\ta b c\nu2\t\"open\nu3\t{5,6}\"\n");
  seed(text, 16 | 256, "user items\nU1 N5 N6 \"N7\"\nU2\nU3 N5\n");
  seed(text, 1 | 256, ",C1,C2,C3\n0,1,2,3\n");
  seed(detected, 1, "1::10::5\n2::10::3\n");
  seed(detected, 0, "5\n*\n6\n");
  seed(jsonl, 3, "{\"item\": \"a\", \"n\": NaN}\n\n{\"n\": [1], \"item\": 7}\n");
  seed(jsonl, 2 | 32 | 256,
       "{\"t\": 2, \"e\": [{\"item\": [5, null]}, {}]}\n{\"t\": 1, \"e\": null}");
  seed(libsvm, 0, "# c\n+1 qid:3 3:0.5 9:1e-3 # d\n 4:nan\n");
  seed(libffm, 0, "1 0:3:0.5 2:9:1\n0 2:9:1\n");
  seed(lirs, 0, "5\n*\n6\n");
  seed(npz, 1 | 16, read_sample("samples/sessions.npz"));
  seed(arc, 0, "10 3 0 0\n11 1 0 1\n");
  seed(npy, 0, read_sample("samples/ids.npy"));
  seed(npy, 2, read_sample("samples/columns.npy"));
  seed(npy, 16, read_sample("samples/columns-fortran.npy"));
  seed(workload, 0, "rows: 1k\nalpha: 1.2\nbatch: 8\nbag: 2\ndrift_period: 3\nreplace_at: 2");
  seed(native, 0, read_sample("samples/recording-v1.hotrow"));
  seed(native_records, 0, recording().records);
  seed(native_records, 64, recording().records);
  seed(config, 0,
       "cache_size: 4GiB\nseed: &a 1\nmax_batch: *a\nheuristic: {\"kind\": fsm, k: 2.5}");
}

}  // namespace
}  // namespace hotrow

/// Writes seeds into the corpus folder, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  hotrow::write_seeds((*argv)[*argc - 1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) return 0;
  hotrow::parse(static_cast<hotrow::Parser>(data[0] % hotrow::kParsers), data[1] | data[2] << 8,
                {reinterpret_cast<const char*>(data) + 3, size - 3});
  return 0;
}
