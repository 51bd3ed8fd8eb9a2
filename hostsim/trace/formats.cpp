#include "hostsim/trace/formats.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/crc.hpp>
#include <cstring>
#include <filesystem>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/lines.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

using namespace std::string_view_literals;
using enum TraceFormat;

constexpr std::array<std::string_view, 17> kFormatNames{
    "text",   "npy",      "parquet", "oracle-general", "arc",    "i32le", "i32be", "i64le", "i64be",
    "hotrow", "workload", "jsonl",   "libsvm",         "libffm", "lirs",  "arrow", "npz"};

struct Sign {
  std::string_view text;
  TraceFormat format;
};

constexpr Sign kMagics[] = {{io::kTraceMagic, TraceFormat::hotrow},
                            {"\x93NUMPY", npy},
                            {"PAR1\x15", parquet},
                            {"ARROW1\0\0"sv, arrow}};

constexpr Sign kSuffixes[] = {
    {".yaml", workload}, {".yml", workload},    {".lis", arc},
    {".arc", arc},       {".i32le", i32le},     {".i32be", i32be},
    {".i64le", i64le},   {".i64be", i64be},     {".hotrow", TraceFormat::hotrow},
    {".npy", npy},       {".parquet", parquet}, {".oraclegeneral", oracle_general},
    {".arrow", arrow},   {".arrows", arrow},    {".feather", arrow},
    {".npz", npz},       {".libsvm", libsvm},   {".svmlight", libsvm},
    {".libffm", libffm}, {".ffm", libffm},      {".lirs", lirs}};

struct Unread {
  std::string_view magic;
  std::string_view what;
};

constexpr std::string_view kExport =
    ", which hotrow does not read; export its ids as Parquet, CSV or JSON lines";

constexpr Unread kOtherData[] = {{"\x89HDF\r\n", "an HDF5 file"},
                                 {"Obj\1", "an Avro file"},
                                 {"SQLite format 3\0"sv, "an SQLite database"},
                                 {"MATLAB 5.0 MAT", "a MATLAB file"},
                                 {"\xD0\xCF\x11\xE0", "an Excel workbook"},
                                 {"RDX2\n", "an R data file"},
                                 {"RDX3\n", "an R data file"},
                                 {"X\n\0\0\0"sv, "an R data file"},
                                 {"SEQ\6", "a Hadoop sequence file"}};

/// Raw integers can start so too, and so these count only where nothing else names a format.
constexpr Unread kShortMagics[] = {{"ORC", "an ORC file"},
                                   {"\x80\2", "a Python pickle"},
                                   {"\x80\3", "a Python pickle"},
                                   {"\x80\4\x95", "a Python pickle"},
                                   {"\x80\5\x95", "a Python pickle"}};

constexpr Unread kOtherPacking[] = {{"7z\xBC\xAF\x27\x1C", "7-Zip"},
                                    {"Rar!\x1A\7", "RAR"},
                                    {"\4\x22\x4D\x18", "lz4"},
                                    {"\x89LZO\0"sv, "lzop"},
                                    {"\xFF\6\0\0sNaPpY"sv, "Snappy"}};

void refuse_any_of(std::span<const Unread> formats, std::string_view start, std::string_view before,
                   std::string_view after) {
  for (const auto& [magic, what] : formats) require(!start.starts_with(magic), before, what, after);
}

/// A record starts with its length, and a masked CRC-32C of that.
bool is_tfrecord(std::string_view start) {
  if (start.size() < 12) return false;
  const std::uint32_t crc =
      boost::crc<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true>(start.data(), 8);
  const std::uint32_t masked = std::rotr(crc, 15) + 0xA282EAD8;
  return std::memcmp(&masked, start.data() + 8, sizeof masked) == 0;
}

/// A marker, the length of the schema, which is padded to 8 bytes, and a small offset into it.
bool is_arrow_stream(std::string_view start) {
  return start.size() >= 12 && start.starts_with("\xFF\xFF\xFF\xFF") && start[4] % 8 == 0 &&
         start[7] == 0 && start[8] != 0 && start[8] % 4 == 0 && start.substr(9, 3) == "\0\0\0"sv;
}

bool is_raw(TraceFormat format) {
  return format == oracle_general || (format >= i32le && format <= i64be);
}

std::optional<TraceFormat> format_by_name(std::string_view path) {
  std::filesystem::path name = lower_case(path);
  if (has_compression_suffix(name.native())) name = name.stem();
  if (name.extension() == ".bin") name = name.stem();
  for (const auto& [suffix, format] : kSuffixes) {
    if (name.extension() == suffix) return format;
  }
  return std::nullopt;
}

std::string_view without_space(std::string_view rest) {
  return rest.substr(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
}

/// Numbers, one a line, and among them lines of `*`.
bool is_lirs(std::string_view lines) {
  bool has_star = false;
  bool has_number = false;
  while (!lines.empty()) {
    const std::string_view line = trim(pop_line(lines));
    if (line != "*" && !std::ranges::all_of(line, is_digit)) return false;
    has_star = has_star || line == "*";
    has_number = has_number || has_digit(line);
  }
  return has_star && has_number;
}

TraceFormat format_of_text(Input& input, const TraceOptions& options) {
  if (options.separator) return text;
  const std::string_view lines = Lines(input).peek();
  const std::string_view start = without_space(lines);
  const std::string_view next = without_space(start.substr(start.empty() ? 0 : 1));
  require(!start.starts_with('[') || !next.starts_with('{'),
          "this is one JSON array, not JSON lines; `jq -c '.[]'` makes a line of each object");
  require(!start.starts_with('{') || !(next.starts_with('\'') || next.starts_with("u'")),
          "its lines are Python dicts, not JSON; write them again with json.dumps");
  require(!start.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; `git lfs pull` gets the file itself");
  if (start.starts_with('{') && (next.starts_with('"') || next.starts_with('}'))) return jsonl;
  // Below a comment or a title, which the reader then refuses.
  std::string_view rest = start;
  pop_line(rest);
  const std::string_view second = trim(pop_line(rest = without_space(rest)));
  if (second.starts_with("{\"") && second.ends_with('}')) return jsonl;
  const bool is_plain = options.key_columns.empty() && !options.text_ids && options.header != true;
  return is_plain && is_lirs(lines) ? lirs : text;
}

}  // namespace

std::string_view name_of(TraceFormat format) {
  return kFormatNames.at(static_cast<std::size_t>(format));
}

TraceFormat parse_trace_format(std::string_view name) {
  if (lower_case(name) == "feather") return arrow;
  return static_cast<TraceFormat>(index_of_name("format", name, kFormatNames));
}

TraceFormat format_of(Input& input, const TraceOptions& options) {
  const std::string_view start = input.peek(kFormatBytes).substr(0, kFormatBytes);
  for (const auto& [magic, format] : kMagics) {
    if (!start.starts_with(magic)) continue;
    require(options.format.value_or(format) == format, "the content is in ", name_of(format),
            " format, which is not what --format says");
    return format;
  }
  const std::optional<TraceFormat> named =
      options.format ? options.format : format_by_name(input.path());
  require(named != npz, "this is no npz file, or its start is damaged");
  if (std::ranges::none_of(start, is_control_byte)) {
    return named ? *named : format_of_text(input, options);
  }

  refuse_any_of(kOtherData, start, "this is ", kExport);
  refuse_any_of(kOtherPacking, start, "this is packed with ", "; unpack it first");
  // Arrow's reader of it is deprecated, and crashes on a damaged file.
  require(!start.starts_with("FEA1"),
          "this is Feather's first version; in Python, "
          "pyarrow.feather.write_feather(pyarrow.feather.read_table(old), new) writes the second");
  require(!is_tfrecord(start), "this is a TFRecord file", kExport);
  require(
      input.was_compressed() || !has_compression_suffix(input.path()) || (named && !is_raw(*named)),
      "its name says that it is compressed, but its start is damaged or it is not; in that "
      "case rename it");
  if (named) return *named;
  if (is_arrow_stream(start)) return arrow;
  refuse_any_of(kShortMagics, start, "this is ", kExport);
  require(!start.starts_with("\xFF\xFE") && !start.starts_with("\xFE\xFF"),
          "this is UTF-16, not UTF-8 text; `iconv -f UTF-16 -t UTF-8` converts it");
  const std::size_t control = std::ranges::find_if(start, is_control_byte) - start.begin();
  constexpr std::size_t kLikelyText = 64;
  require(control < kLikelyText, "line ", count_line_ends(start.substr(0, control)) + 1,
          " holds a control byte, and is not UTF-8 text");
  refuse(
      "this holds control bytes, and is not UTF-8 text; if it is raw integers or libCacheSim's "
      "records, give --format i32le, i32be, i64le, i64be or oracle-general");
}

bool is_npz(const Archive& archive, const TraceOptions& options) {
  const std::vector<std::string>& names = archive.names();
  const auto count = [&](std::string_view end) {
    return std::ranges::count_if(names,
                                 [&](const std::string& name) { return name.ends_with(end); });
  };
  if (count(".npy") == std::ssize(names) && options.format != npy) {
    require(options.format.value_or(npz) == npz,
            "the content is in npz format, which is not what --format says");
    return true;
  }
  require(count("xl/workbook.xml") == 0, "this is an Excel workbook", kExport);
  require(count("/data.pkl") == 0, "this is a file of torch.save", kExport);
  if (names.size() > 1) {
    refuse("the archive holds ", names.size(), " files, such as ", excerpt(names[0]), " and ",
           excerpt(names[1]), "; unpack it, and name those to read");
  }
  return false;
}

void check_options(TraceFormat format, const TraceOptions& options) {
  const bool has_texts = format == text || format == parquet || format == arrow || format == jsonl;
  const bool has_names = has_texts || format == npz;
  const auto require_use = [&](bool given, bool used, std::string_view option) {
    require(!given || used, option, " does not apply to the ", name_of(format), " format");
  };
  // What follows the label is what these formats read anyway.
  const bool all_features = (format == libsvm || format == libffm) &&
                            options.key_columns == std::vector<std::string>{"2-"};
  require_use(!options.key_columns.empty(), has_names || format == npy || all_features,
              "--key-columns");
  require_use(!options.order_by.empty(), has_names, "--order-by");
  require_use(options.header.value_or(false), has_names, "--header");
  require_use(options.separator.has_value(), format == text, "--separator");
  require_use(!options.list_separators.value_or("").empty(), has_texts, "--list-separator");
  require_use(options.quotes.value_or(false), format == text, "--quotes");
}

}  // namespace hotrow
