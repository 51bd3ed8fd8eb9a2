#include "hostsim/cli/shared_options.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <iostream>
#include <set>

#include "hotrow/io/config_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

std::optional<bool> answer_to(const CommandLine& line, const std::string& option) {
  constexpr std::array<std::string_view, 2> kAnswers{"no", "yes"};
  if (!line.has(option)) return std::nullopt;
  return index_of_name("--" + option + " value", line.text(option), kAnswers) == 1;
}

std::string parse_list_separators(const std::string& name) {
  std::string separators = parse_separator("--list-separator", name);
  require(separators.size() == 1 ||
              std::ranges::none_of(separators,
                                   [](char byte) { return std::isalnum(byte & 0xFF) != 0; }),
          "each character of --list-separator cuts a list, so it cannot be a word");
  require(std::ranges::all_of(separators, [](char byte) { return (byte & 0x80) == 0; }),
          "--list-separator takes only characters of ASCII");
  return separators == kNoSeparator ? "" : separators;
}

}  // namespace

void add_trace_options(CommandLine& line) {
  line.option("format", "NAME",
              "text, jsonl, libsvm, libffm, parquet, arrow, npy, npz, lirs, arc, oracle-general, "
              "i32le, i32be, i64le, i64be, hotrow or workload [from the content or name]");
  line.option("key-columns", "LIST",
              "names, numbers from 1, and ranges: item,user or C1-C26 or 2-");
  line.flag("one-table", "the key columns share one id space");
  line.option("header", "yes|no", "whether a text table starts with column names");
  line.option("separator", "NAME", "comma, tab, semicolon, space, none, or its characters: '::'");
  line.option("list-separator", "CHAR", "cuts a key cell into a bag of ids: space, '|' or none");
  line.option("quotes", "yes|no", "whether a quote can open a cell");
  line.flag("text-ids", "take any word for an id, even 'Total' or 'NULL' among numbers");
  line.option("order-by", "COLUMN", "sort rows, stably, by a number or a time");
  line.option("date-order", "mdy|dmy|ymd", "how to read a date such as 01/02/2024");
  line.option(
      "table-rows", "LIST",
      "keep the real ids, as rows of tables of these sizes, to get a live cache's very hits");
  line.option("batch", "N", concat("keys in a batch [the trace's own, or ", kDefaultBatch, "]"));
}

TraceOptions trace_options(const CommandLine& line) {
  TraceOptions options;
  if (line.has("format")) options.format = parse_trace_format(line.text("format"));
  if (line.has("key-columns")) options.key_columns = line.list("key-columns");
  options.header = answer_to(line, "header");
  options.quotes = answer_to(line, "quotes");
  if (line.has("separator")) {
    options.separator = parse_separator("--separator", line.text("separator"));
  }
  if (line.has("list-separator")) {
    options.list_separators = parse_list_separators(line.text("list-separator"));
  }
  options.one_table = line.has("one-table");
  options.text_ids = line.has("text-ids");
  if (line.has("order-by")) options.order_by = line.text("order-by");
  if (line.has("date-order")) {
    constexpr std::array<std::string_view, 3> kOrders{"mdy", "dmy", "ymd"};
    options.date_order =
        static_cast<DateOrder>(index_of_name("--date-order", line.text("date-order"), kOrders));
  }
  if (line.has("table-rows")) {
    for (const std::string& word : line.list("table-rows")) {
      options.table_rows.push_back(parse_size("--table-rows", word));
    }
  }
  if (line.has("batch")) {
    options.batch = line.size("batch");
    require(options.batch > 0, "--batch must be at least 1");
  }
  // A trace may be opened several times.
  options.on_note = [told = std::make_shared<std::set<std::string>>()](const std::string& note) {
    if (told->insert(note).second) std::cerr << "hotrow: " << printable(note) << '\n';
  };
  return options;
}

void add_config_option(CommandLine& line) {
  line.option("config", "FILE", "the cache's config, in JSON or YAML");
}

Config config_option(const CommandLine& line, const Config& base) {
  return line.has("config") ? io::load_config(line.text("config"), base) : base;
}

void add_force_option(CommandLine& line) { line.flag("force", "replace a file that exists"); }

io::IfExists force_option(const CommandLine& line) {
  return line.has("force") ? io::IfExists::replace : io::IfExists::refuse;
}

}  // namespace hotrow::cli
