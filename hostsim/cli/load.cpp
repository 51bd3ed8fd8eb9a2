#include <nlohmann/json.hpp>

#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/cli/store_options.hpp"
#include "hostsim/replay/timing.hpp"
#include "hostsim/store/store_keys.hpp"

namespace hotrow::cli {

int load_command(CommandLine& line) {
  add_store_options(line);
  line.flag("force", "replace a table that exists");
  line.option("dtype", "NAME",
              "the format of the rows, if the array holds their bytes as integers");
  line.option("ids", "TRACE",
              "row i gets this file's i-th distinct id for its key, and not i; the options below "
              "say how to read it");
  add_trace_options(line);
  line.parse(1, 1);

  const StoreName store = store_option(line);
  LoadOptions options{.force = line.has("force")};
  if (line.has("dtype")) options.value_dtype = parse_dtype(line.text("dtype"));
  if (line.has("ids")) {
    TraceOptions reading = trace_options(line);
    reading.integer_ids = true;
    options.keys = distinct_ids(*open_trace({line.text("ids")}, reading));
  }
  LoadedTable loaded;
  const double seconds = seconds_of([&] {
    Progress progress("load");
    options.on_progress = [&](double share) { progress.set(share); };
    loaded = load_table(line.operands()[0], store, options);
  });
  print_report(line, {{"store", loaded.store},
                      {"rows", loaded.rows},
                      {"row_bytes", loaded.header.row_bytes},
                      {"value_dtype", name_of(loaded.header.value_dtype)},
                      {"removed_rows", loaded.removed_rows},
                      {"seconds", seconds}});
  return kSuccess;
}

}  // namespace hotrow::cli
