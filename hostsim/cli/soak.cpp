#include "hostsim/soak/soak.hpp"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/report.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {
namespace {

using soak::Reading;
using soak::Work;

/// A field of an interval, and how it shows for people.
struct Column {
  const char* field;
  const char* title;
  double unit;
  int digits;
};

constexpr double kMebibyte = 1 << 20;
constexpr Column kColumns[] = {{"seconds", "seconds", 1, 1},
                               {"looked_up_keys_per_second", "read M/s", 1e6, 1},
                               {"lookups_per_second", "lookups/s", 1, 0},
                               {"hit_rate", "hit %", 0.01, 2},
                               {"checked_rows_per_second", "check M/s", 1e6, 2},
                               {"written_keys_per_second", "write M/s", 1e6, 2},
                               {"writes_per_second", "writes/s", 1, 0},
                               {"threaded_rows_per_second", "thread M/s", 1e6, 1},
                               {"admin_replies_per_second", "admin/s", 1, 0},
                               {"host_bytes", "host MiB", kMebibyte, 1},
                               {"gpu_bytes", "GPU MiB", kMebibyte, 0},
                               {"threads", "threads", 1, 0},
                               {"descriptors", "files", 1, 0}};

Report report_of(const Reading& start, const Reading& end) {
  const auto per_second = [&](std::uint64_t count) {
    return static_cast<double>(count) / (end.seconds - start.seconds);
  };
  const auto rate = [&](auto count) { return per_second(end.work.*count - start.work.*count); };
  return {{"seconds", end.seconds},
          {"looked_up_keys_per_second", rate(&Work::looked_up_keys)},
          {"lookups_per_second", rate(&Work::lookups)},
          {"hit_rate", (end.counters - start.counters).hit_rate()},
          {"checked_rows_per_second", rate(&Work::checked_rows)},
          {"written_keys_per_second", rate(&Work::written_keys)},
          {"writes_per_second", rate(&Work::writes)},
          {"threaded_rows_per_second",
           per_second(end.rows_moved_by_threads - start.rows_moved_by_threads)},
          {"admin_replies_per_second", rate(&Work::admin_replies)},
          {"host_bytes", end.usage.host_bytes},
          {"gpu_bytes", end.usage.gpu_bytes},
          {"threads", end.usage.threads},
          {"descriptors", end.usage.descriptors}};
}

template <class Cell>
void print_columns(std::ostream& out, Cell cell_of) {
  for (const Column& column : kColumns) {
    const auto width = static_cast<int>(std::string_view(column.title).size()) + 2;
    out << std::right << std::setw(width) << cell_of(column);
  }
  out << '\n' << std::flush;
}

soak::Settings settings_of(const CommandLine& line) {
  const EngineKind engine = engine_option(line);
  const auto scaled = [&](const char* name, std::size_t on_gpu, std::size_t without) {
    return line.has(name) ? line.size(name) : engine == EngineKind::gpu ? on_gpu : without;
  };
  soak::Settings settings{.engine = engine,
                          .table_bytes = scaled("table-size", std::size_t{8} << 30, 16 << 20),
                          .batch = scaled("batch", 1 << 18, 1 << 12),
                          .readers = line.size("readers"),
                          .writers = line.size("writers"),
                          .seconds = line.number("seconds"),
                          .interval_seconds = line.number("interval"),
                          .seed = line.integer("seed")};
  require(settings.seconds > 0 && settings.seconds <= 1e7, "--seconds must be above 0, up to 1e7");
  require(settings.interval_seconds >= 0.5, "--interval must be at least 0.5");
  require(settings.table_bytes != 0, "--table-size must not be 0");
  require(settings.batch >= 1 && settings.batch <= kMaxBatchKeys, "--batch must be from 1 to 2^28");
  require(settings.readers >= 1 && settings.readers <= 64, "--readers must be from 1 to 64");
  require(settings.writers <= 64, "--writers must be from 0 to 64");

  const Config base{.cache_size = settings.table_bytes / 10,
                    .row_size_in_bytes = 512,
                    .value_dtype = Dtype::float32};
  // A size in percent needs the number of rows, which needs the edited size of a row.
  const std::size_t row_bytes = edited_config(line, base, settings.table_bytes).row_size_in_bytes;
  require(row_bytes != 0, "row_size_in_bytes must not be 0");
  settings.config = edited_config(line, base, settings.table_bytes / row_bytes);
  settings.config.uvm_num_rows = 0;
  return settings;
}

}  // namespace

int soak_command(CommandLine& line) {
  line.option("seconds", "N", "how long to run, with the making of the table", "60");
  line.option("interval", "SECONDS", "time between two lines of figures", "10");
  add_engine_option(line);
  line.option("table-size", "BYTES", "the host table [8GiB; without a GPU, 16MiB]");
  line.option("batch", "N", "keys in the largest lookup [256Ki; without a GPU, 4Ki]");
  line.option("readers", "N", "contexts that look up", "4");
  line.option("writers", "N", "contexts that write", "2");
  line.option("seed", "S", "decides each context's operations", "1");
  add_config_edits(line);
  line.parse();
  const soak::Settings settings = settings_of(line);

  std::ostream& out = line.json() ? std::cerr : std::cout;
  Report intervals = Report::array();
  const soak::Outcome outcome = soak::run(settings, [&](const Reading& start, const Reading& end) {
    if (start.seconds == 0) print_columns(out, [](const Column& column) { return column.title; });
    const Report interval = report_of(start, end);
    print_columns(out, [&](const Column& column) {
      return concat(std::fixed, std::setprecision(column.digits),
                    interval[column.field].get<double>() / column.unit);
    });
    if (line.json()) intervals.push_back(interval);
  });

  const Work& work = outcome.last.work;
  for (const std::string& mismatch : outcome.mismatches) out << "MISMATCH: " << mismatch << '\n';
  out << '\n';
  Report report{{"engine", name_of(settings.engine)},
                {"seconds", outcome.last.seconds},
                {"lookups", work.lookups},
                {"looked_up_keys", work.looked_up_keys},
                {"committed_tickets", work.committed_tickets},
                {"dropped_tickets", work.dropped_tickets},
                {"graph_replays", work.graph_replays},
                {"resident_kernels", work.resident_kernels},
                {"writes", work.writes},
                {"written_keys", work.written_keys},
                {"admin_replies", work.admin_replies},
                {"rows_moved_by_threads", outcome.last.rows_moved_by_threads},
                {"checked_rows",
                 {{"in_lookups", work.checked_rows},
                  {"in_table", outcome.table_rows},
                  {"in_cache", outcome.resident_rows}}},
                {"mismatches", outcome.mismatches.size()}};
  if (line.json()) report.update({{"faults", outcome.mismatches}, {"intervals", intervals}});
  print_report(line, report);
  return outcome.mismatches.empty() ? kSuccess : kMismatch;
}

}  // namespace hotrow::cli
