#pragma once

#include <span>
#include <string>
#include <vector>

#include "hostsim/cli/command_line.hpp"

namespace hotrow::cli {

/// An operand's file, where `-` is standard input.
inline std::string path_of_input(const std::string& operand) {
  return operand == "-" ? "/dev/stdin" : operand;
}

/// The values of those of the options `names` that were given.
std::vector<std::string> paths_of(const CommandLine& line, const std::vector<std::string>& names);

/// Refuses an output that is, under any name, one of the `traces`, the `--config`, standard output
/// or another output. `--force` does not change that.
void require_separate_outputs(const CommandLine& line, std::span<const std::string> traces,
                              std::span<const std::string> outputs);

}  // namespace hotrow::cli
