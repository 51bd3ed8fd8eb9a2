#include <nlohmann/json.hpp>

#include "hostsim/cli/outputs.hpp"
#include "hostsim/cli/progress.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/cli/shared_options.hpp"
#include "hostsim/trace/native.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::cli {
namespace {

std::optional<Config> config_to_store(const CommandLine& line, const TraceInfo& info) {
  std::optional<Config> config = info.config;
  if (info.workload && (info.workload->row_bytes != 0 || info.workload->cache_size != 0)) {
    config = Config{.cache_size = info.workload->cache_size,
                    .row_size_in_bytes = info.workload->row_bytes};
  }
  if (!line.has("config")) return config;
  require(!info.recorded, "a recording keeps its own config");
  // A size in the file replaces the trace's, whichever of the two keys gives it.
  const Config named = config_option(line);
  if (config && (named.cache_size != 0 || named.capacity != 0)) {
    config->cache_size = config->capacity = 0;
  }
  return config ? config_option(line, *config) : named;
}

}  // namespace

int convert_command(CommandLine& line) {
  add_trace_options(line);
  add_config_option(line);
  add_force_option(line);
  line.parse(2, CommandLine::kAnyNumber);

  std::vector<std::string> paths = line.operands();
  const std::string out = paths.back();
  paths.pop_back();
  require(out != "-", "a hotrow trace cannot be written to a pipe; name a file");
  require_separate_outputs(line, paths, {&out, 1});

  const auto trace = open_trace(paths, trace_options(line));
  const Converted converted = [&] {
    Progress progress("convert");
    return convert_trace(*trace, out,
                         {config_to_store(line, trace->info()), force_option(line),
                          [&](double share) { progress.set(share); }});
  }();
  print_report(line, {{"file", out},
                      {"batches", converted.batches},
                      {"keys", converted.keys},
                      {"rows", converted.rows},
                      {"file_bytes", converted.file_bytes}});
  return kSuccess;
}

}  // namespace hotrow::cli
