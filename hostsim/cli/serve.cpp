#include <atomic>
#include <chrono>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "hostsim/cli/outputs.hpp"
#include "hostsim/cli/replay_options.hpp"
#include "hostsim/cli/report.hpp"
#include "hostsim/replay/read_ahead.hpp"
#include "hotrow/admin/client.hpp"
#include "hotrow/admin/server.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow::cli {
namespace {

using Seconds = std::chrono::duration<double>;

std::atomic<bool> interrupted = false;

/// The first signal ends the traffic, so that a recording is finished. A second one kills.
void catch_signals() {
  interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction earlier{};
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // As under nohup.
  }
  // These become errors of the write that causes them.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

/// Says when each batch is due, and when to stop.
class Schedule {
 public:
  /// Either may be infinite.
  Schedule(double keys_per_second, double seconds) : rate_(keys_per_second), end_(seconds) {}

  /// Waits for the turn of a batch. False if the run is over.
  bool admit(std::size_t keys) {
    constexpr double kLongestNap = 0.05;
    while (!interrupted && elapsed() < end_) {
      const double early = due_ - elapsed();
      if (early <= 0) {
        // Time lost to a pause is not made up with a burst.
        due_ = std::max(due_, elapsed() - kLongestNap) + static_cast<double>(keys) / rate_;
        return true;
      }
      std::this_thread::sleep_for(Seconds(std::min(early, kLongestNap)));
    }
    return false;
  }

  double elapsed() const { return Seconds(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double rate_;
  double end_;
  double due_ = 0;
};

/// A trace that starts again at its end. A recording's states and settings are left out, since
/// those are now the operator's.
class Loop {
 public:
  explicit Loop(PlayableTrace& trace) : trace_(trace), pass_(trace.open()) {}

  void fill(std::vector<Batch>& batches) {
    constexpr std::size_t kEnoughKeys = std::size_t{1} << 17;
    constexpr std::size_t kMostBatches = 1024;
    std::size_t count = 0;
    for (std::size_t keys = 0; keys < kEnoughKeys && count < kMostBatches; ++count) {
      if (count == batches.size()) batches.emplace_back();
      read(batches[count]);
      keys += batches[count].ids.size();
    }
    batches.resize(count);
  }

 private:
  void read(Batch& batch) {
    do {
      while (!pass_->read(batch)) {
        require(std::exchange(has_keys_, false), "the trace holds no keys to serve");
        pass_ = trace_.open();
      }
    } while (batch.kind == OperationKind::load_image || batch.kind == OperationKind::set_heuristic);
    has_keys_ = has_keys_ || !batch.ids.empty();
  }

  PlayableTrace& trace_;
  std::unique_ptr<Trace> pass_;
  bool has_keys_ = false;
};

/// Keeps the traffic going while a store that has worked is down.
class Outages {
 public:
  void play(Player& player, const Batch& batch) {
    try {
      player.play(batch);
      has_worked_ = has_worked_ || !batch.ids.empty();
    } catch (const SourceError& error) {
      if (!has_worked_) throw;
      const auto now = std::chrono::steady_clock::now();
      if (now < next_message_) return;
      admin::log_to_stderr(concat("batches are failing: ", error.what()));
      next_message_ = now + std::chrono::seconds(5);
    }
  }

 private:
  bool has_worked_ = false;
  std::chrono::steady_clock::time_point next_message_;
};

admin::ServerOptions server_options(const CommandLine& line) {
  const auto given = [&](const std::string& name) { return line.has(name) ? line.text(name) : ""; };
  std::vector<std::string> inputs = paths_of(line, {"token-file"});
  for (const std::string& trace : line.operands()) inputs.push_back(path_of_input(trace));
  return {.socket = line.text("socket"),
          .tcp = given("tcp"),
          .token = admin::read_token(given("token-file")),
          .metrics = given("metrics"),
          .tcp_folder = line.text("tcp-folder"),
          .inputs = inputs};
}

void announce(const admin::Server& server, const admin::ServerOptions& options,
              const Table& table) {
  admin::log_to_stderr(concat(
      "serving ", format_count(table.capacity()), " rows on the ", name_of(table.engine()),
      " engine; socket ", options.socket,
      server.tcp_port() == 0 ? "" : concat("; commands on port ", server.tcp_port()),
      server.metrics_port() == 0 ? "" : concat("; metrics on port ", server.metrics_port())));
}

}  // namespace

int serve_command(CommandLine& line) {
  line.option("socket", "PATH", "the admin socket", admin::default_socket_path());
  line.option("tcp", "[HOST:]PORT", "take commands on this port too; needs a token");
  line.option("token-file", "FILE", "holds the token; otherwise $HOTROW_TOKEN");
  line.option("tcp-folder", "FOLDER", "the one folder for TCP clients' files", ".");
  line.option("metrics", "[HOST:]PORT", "serve Prometheus metrics at /metrics, and /healthz");
  line.option("rate", "KEYS", "keys a second, at most: 2M");
  line.option("seconds", "N", "stop after this long, and not only at a signal");
  add_replay_options(line);
  line.parse(1, CommandLine::kAnyNumber);
  require(!line.has("verify"),
          "--verify cannot follow an operator's changes; use 'record', and replay that file");
  const double rate = line.has("rate") ? static_cast<double>(line.size("rate")) : HUGE_VAL;
  const double seconds = line.has("seconds") ? line.number("seconds") : HUGE_VAL;
  require(rate > 0 && seconds > 0, "--rate and --seconds must be above 0");
  const admin::ServerOptions options = server_options(line);

  const auto trace = open_playable(line, true);
  const auto player = make_player(line, trace->info());
  catch_signals();
  admin::Server server(player->table(), options);
  announce(server, options, player->table());

  Loop loop(*trace);
  Outages outages;
  Schedule schedule(rate, seconds);
  read_ahead<std::vector<Batch>>(
      [&](std::vector<Batch>& batches) {
        loop.fill(batches);
        return true;
      },
      [&](const std::vector<Batch>& batches) {
        for (const Batch& batch : batches) {
          if (!schedule.admit(batch.ids.size())) return false;
          server.wait_for_recordings(batch.ids.size() + batch.offsets.size());
          outages.play(*player, batch);
        }
        return true;
      });

  const Counters counters = player->table().counters();
  Report report{{"engine", name_of(player->table().engine())},
                {"seconds", schedule.elapsed()},
                {"batches", counters.batches},
                {"keys", counters.keys()},
                {"hits", counters.hits},
                {"misses", counters.misses},
                {"hit_rate", counters.hit_rate()},
                {"fetched_rows", counters.fetched_rows}};
  add_tiers(player->table(), player->table().status(), report);
  print_report(line, report);
  return kSuccess;
}

}  // namespace hotrow::cli
