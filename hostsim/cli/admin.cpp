#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "hostsim/cli/report.hpp"
#include "hotrow/admin/client.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::cli {
namespace {

/// The options of admin commands, which go to the server as they are.
constexpr const char* kPassedOn[] = {"force", "no-wait"};

void print_help(const Report& commands) {
  for (const Report& command : commands) {
    std::cout << std::left << std::setw(42) << printable(command.value("usage", ""))
              << printable(command.value("help", "")) << '\n';
  }
}

/// One line for each reply of a `watch`.
void print_watched(const Report& stats, bool is_first) {
  constexpr int kWidth = 14;
  const Report& recent = stats.at("recent");
  const auto cell = [](const Report& value, double scale, int decimals) {
    std::cout << std::right << std::setw(kWidth) << std::fixed << std::setprecision(decimals);
    value.is_number() ? std::cout << value.get<double>() * scale : std::cout << '-';
  };
  if (is_first) {
    for (const char* title :
         {"seconds", "M keys/s", "hit rate %", "p50 us", "p99 us", "resident"}) {
      std::cout << std::right << std::setw(kWidth) << title;
    }
    std::cout << '\n';
  }
  cell(stats.at("seconds"), 1, 1);
  cell(recent.at("keys_per_second"), 1e-6, 2);
  cell(recent.at("hit_rate"), 100, 2);
  cell(recent.at("latency_us").at("p50"), 1, 1);
  cell(recent.at("latency_us").at("p99"), 1, 1);
  cell(stats.at("resident_rows"), 1, 0);
  std::cout << '\n';
}

void print_for_people(const CommandLine& line, Report reply) {
  reply.erase("ok");
  reply.erase("scores");  // Thousands of numbers, which are for a map.
  if (reply.contains("commands")) return print_help(reply["commands"]);
  if (reply.value("change", "any").empty()) reply["change"] = "none";
  if (reply.empty()) std::cout << "done\n";
  print_report(line, reply);
}

/// Returns whether the server accepted the command.
bool run_one(const CommandLine& line, admin::Client& client, const std::string& command) {
  std::string text = client.request(command);
  for (bool is_first = true;; is_first = false, text = client.next_reply()) {
    const Report reply = Report::parse(text, nullptr, false);
    require(reply.is_object() && reply.contains("ok"), "this is no hotrow admin server");
    const bool accepted = reply["ok"] == true;
    const bool more = reply.value("more", false);
    if (line.json()) {
      std::cout << printable(text) << '\n';
    } else if (accepted) {
      more || !is_first ? print_watched(reply, is_first) : print_for_people(line, reply);
    }
    if (!accepted) std::cerr << "hotrow: " << printable(reply.value("error", "")) << '\n';
    if (!std::cout.flush() || !more) return accepted;
  }
}

/// At a terminal a fault costs one command. In a script it ends the run.
int run_from_input(const CommandLine& line, admin::Client& client) {
  const bool at_terminal = isatty(STDIN_FILENO) != 0;
  if (at_terminal) {
    client.request("caches");
    std::cerr << "'help' lists the commands; 'quit' or Ctrl-D leaves.\n";
  }
  for (std::string command;;) {
    if (at_terminal) std::cerr << "hotrow> ";
    if (!std::getline(std::cin, command)) return kSuccess;
    command.erase(command.find_last_not_of(" \t\r") + 1);
    if (command == "quit" || command == "exit") return kSuccess;
    if (command.empty() || command.starts_with('#')) continue;
    try {
      if (!run_one(line, client, command) && !at_terminal) return kBadInput;
    } catch (const std::exception& error) {
      if (!at_terminal) throw;
      std::cerr << "hotrow: " << printable(error.what()) << '\n';
    }
  }
}

}  // namespace

int admin_command(CommandLine& line) {
  line.option("socket", "PATH", "the server's socket", admin::default_socket_path());
  line.option("tcp", "[HOST:]PORT", "its port, in place of the socket; needs a token");
  line.option("token-file", "FILE", "holds the token; otherwise $HOTROW_TOKEN");
  line.option("timeout", "SECONDS", "the longest wait for a reply; a stopped server shows sooner",
              "120");
  line.flag("force", "save, record start, config save: replace the file");
  line.flag("no-wait", "try, curve: answer before the estimate has settled");
  line.parse(0, CommandLine::kAnyNumber);

  const std::chrono::duration<double> timeout(line.number("timeout"));
  require(timeout.count() > 0 && timeout.count() <= 1e6,
          "--timeout must be above 0 and at most 1,000,000");
  admin::Client client(
      {.socket = line.text("socket"),
       .tcp = line.has("tcp") ? line.text("tcp") : "",
       .token = admin::read_token(line.has("token-file") ? line.text("token-file") : "")},
      std::chrono::ceil<std::chrono::milliseconds>(timeout));
  const std::vector<std::string>& words = line.operands();
  if (words.empty()) return run_from_input(line, client);
  // One operand may be a whole command in quotes.
  std::string command = words.size() == 1 ? words[0] : admin::join_words(words);
  for (const char* option : kPassedOn) {
    if (line.has(option)) command += concat(" --", option);
  }
  return run_one(line, client, command) ? kSuccess : kBadInput;
}

}  // namespace hotrow::cli
