#include <iomanip>
#include <iostream>
#include <new>
#include <sstream>

#include "hostsim/cli/command_line.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::cli {

// Traces
int inspect_command(CommandLine& line);
int convert_command(CommandLine& line);

// Sizing a cache
int sweep_command(CommandLine& line);
int tune_command(CommandLine& line);
int plan_command(CommandLine& line);

// Checking and measuring
int replay_command(CommandLine& line);
int bench_command(CommandLine& line);
int fuzz_command(CommandLine& line);
int soak_command(CommandLine& line);

// A live cache
int serve_command(CommandLine& line);
int admin_command(CommandLine& line);

// A shared store
int load_command(CommandLine& line);

namespace {

// clang-format off
constexpr Command kCommands[] = {
    // Traces
    {"inspect", "TRACE...", "Count a trace's keys and describe their skew, repeats and drift",
     "hotrow inspect ratings.csv.gz --key-columns movieId --order-by timestamp", inspect_command},
    {"convert", "TRACE... OUT", "Write a trace in hotrow's own format, which is small and fast to read",
     "hotrow convert day_0.gz day_1.gz clicks.hotrow --key-columns 15-40 --batch 64k", convert_command},

    // Sizing a cache
    {"sweep", "TRACE...", "Find the hit rate at many capacities, for each heuristic and for classic policies",
     "hotrow sweep clicks.hotrow --capacities 1%,2%,5%,10% --policies adaptive,lru --plot sizes.svg", sweep_command},
    {"tune", "TRACE...", "Search for the best heuristic on a trace, and write a config",
     "hotrow tune clicks.hotrow --cache-size 4GiB --row-bytes 512 --out cache.yaml", tune_command},
    {"plan", "", "Predict the device and pinned memory that a config takes",
     "hotrow plan --config cache.yaml --contexts 4", plan_command},

    // Checking and measuring
    {"replay", "TRACE...", "Run a trace through a cache, and check every result if asked",
     "hotrow replay clicks.hotrow --cache-size 4GiB --row-bytes 512 --verify", replay_command},
    {"bench", "[NAME...]", "Time lookups, writes and hash maps, beside this machine's ceilings",
     "hotrow bench steady narrow hits --set host_threads=8", bench_command},
    {"fuzz", "", "Check an engine against the reference on random configs and operations",
     "hotrow fuzz --seed 1 --cases 20000 --engine gpu", fuzz_command},
    {"soak", "", "Run checked lookups, writes and admin commands side by side, and watch for drift",
     "hotrow soak --seconds 600", soak_command},

    // A live cache
    {"serve", "TRACE...", "Loop a trace on a cache that can be watched and tuned through a socket",
     "hotrow serve traces/workloads/drifting.yaml --socket hotrow.sock --rate 2M --metrics 9464", serve_command},
    {"admin", "[COMMAND...]", "Send a running cache one command, or those of standard input; 'help' lists them",
     "hotrow admin --socket hotrow.sock set heuristic.kind never", admin_command},

    // A shared store
    {"load", "TABLE.npy", "Write a table's rows to Valkey or Redis",
     "hotrow load items.npy --store redis://127.0.0.1:6379 --table items", load_command},
};
// clang-format on

void print_overview(std::ostream& out) {
  out << "Usage: hotrow COMMAND [OPTIONS]\n\nA GPU cache of hot embedding rows.\n\nCommands:\n";
  for (const Command& command : kCommands) {
    out << "  " << std::left << std::setw(10) << command.name << command.summary << '\n';
  }
  out << "\n'hotrow COMMAND --help' gives its options and an example.\n"
         "Exit status: 0 fine, 1 a mismatch, 2 bad input.\n";
}

/// Further lines are indented, so that a line end in a file's name cannot start another message.
void print_error(std::string_view message) {
  std::istringstream lines(printable(message, Newlines::keep));
  const char* prefix = "hotrow: ";
  for (std::string text; std::getline(lines, text); prefix = "        ") {
    std::cerr << prefix << text << '\n';
  }
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_overview(std::cerr);
    return kBadInput;
  }
  if (words[0] == "help" && words.size() > 1) return dispatch({words[1], "--help"});
  if (words[0] == "help" || words[0] == "--help" || words[0] == "-h") {
    print_overview(std::cout);
    return kSuccess;
  }
  if (words[0] == "--version") {
    std::cout << "hotrow " HOTROW_VERSION "\n";
    return kSuccess;
  }
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) names.push_back(command.name);
  const Command& command = kCommands[index_of_name("command", words[0], names)];
  CommandLine line(command, {words.begin() + 1, words.end()});
  return command.run(line);
}

}  // namespace

int run(const std::vector<std::string>& words) {
  try {
    const int status = dispatch(words);
    if (std::cout.flush()) return status;
    std::cerr << "hotrow: cannot write to standard output\n";
  } catch (const HelpShown&) {
    return kSuccess;
  } catch (const std::bad_alloc&) {
    std::cerr << "hotrow: out of memory\n";
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kBadInput;
}

}  // namespace hotrow::cli
