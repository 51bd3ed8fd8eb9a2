#pragma once

#include "hostsim/cli/command_line.hpp"
#include "hostsim/trace/trace.hpp"
#include "hotrow/io/atomic_file.hpp"
#include "hotrow/spec/config.hpp"

// Options that several commands take. Each group is declared before `parse` and read after it.
namespace hotrow::cli {

inline constexpr std::size_t kMostTickets = 64;

/// `--format`, `--key-columns`, `--header`, `--order-by`, `--batch` and the like.
void add_trace_options(CommandLine& line);
TraceOptions trace_options(const CommandLine& line);

/// `--config`. Returns `base` with the fields that the file names.
void add_config_option(CommandLine& line);
Config config_option(const CommandLine& line, const Config& base = {});

/// `--force`, for commands that write a file.
void add_force_option(CommandLine& line);
io::IfExists force_option(const CommandLine& line);

}  // namespace hotrow::cli
