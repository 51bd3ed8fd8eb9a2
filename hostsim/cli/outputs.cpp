#include "hostsim/cli/outputs.hpp"

#include "hotrow/io/paths.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::cli {

std::vector<std::string> paths_of(const CommandLine& line, const std::vector<std::string>& names) {
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (line.has(name)) paths.push_back(line.text(name));
  }
  return paths;
}

void require_separate_outputs(const CommandLine& line, std::span<const std::string> traces,
                              std::span<const std::string> outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const auto require_not = [&](const std::string& other, const char* role) {
      require(!io::is_same_file(outputs[index], other), outputs[index], " is also ", role);
    };
    for (const std::string& trace : traces) {
      require_not(path_of_input(trace), "the trace to read");
    }
    if (line.has("config")) require_not(line.text("config"), "the config to read");
    require_not("/dev/stdout", "standard output, which gets the report");
    for (const std::string& other : outputs.first(index)) require_not(other, "another output");
  }
}

}  // namespace hotrow::cli
