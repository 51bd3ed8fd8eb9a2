#include "store/server.hpp"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <random>
#include <thread>

#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

/// Below the ports of outgoing connections, so that it stays free while a server restarts.
int free_port() {
  static int next = static_cast<int>(std::random_device{}() % 10000);
  for (;;) {
    const int port = 20000 + next++ % 10000;
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(probe >= 0);
    const int result = bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    close(probe);
    if (result == 0) return port;
  }
}

}  // namespace

bool eventually(const std::function<bool()>& holds) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + 60s;
  while (!holds()) {
    if (steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the tests write these commands.
  std::FILE* pipe = popen((command + " 2>&1").c_str(), "re");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
  pclose(pipe);
  if (output.ends_with('\n')) output.pop_back();
  return output;
}

Child::Child(const std::function<int()>& body) : pid_(fork()) {
  REQUIRE(pid_ >= 0);
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    _exit(body());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "child: %s\n", error.what());
  } catch (...) {
    std::fputs("child: an assertion failed\n", stderr);
  }
  _exit(1);
}

Child::~Child() {
  if (has_ended()) return;
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::signal(int number) const { ::kill(pid_, number); }
bool Child::has_ended() { return status_ != -1 || waitpid(pid_, &status_, WNOHANG) == pid_; }

Server::Server(const std::vector<std::string>& options, const std::string& port_option)
    : port_(free_port()),
      arguments_{"valkey-server",
                 "--bind",
                 "127.0.0.1",
                 "--dir",
                 folder_.path(""),
                 "--logfile",
                 "log",
                 "--unixsocket",
                 folder_.path("socket"),
                 "--save",
                 "",
                 "--appendonly",
                 "yes",
                 "--appendfsync",
                 "no",
                 "--port",
                 "0",
                 port_option,
                 std::to_string(port_)} {
  arguments_.insert(arguments_.end(), options.begin(), options.end());
  start();
}

void Server::start() {
  std::vector<char*> words(arguments_.size() + 1);
  std::ranges::transform(arguments_, words.begin(), [](std::string& word) { return word.data(); });
  process_ = std::make_unique<Child>([&] { return execvp(words[0], words.data()); });
  const bool answers = eventually([&] { return process_->has_ended() || cli("ping") == "PONG"; });
  REQUIRE_MESSAGE((answers && !process_->has_ended()), read_file(folder_.path("log")));
}

std::string Server::cli(const std::string& words) const {
  return output_of("valkey-cli -s '" + folder_.path("socket") + "' " + words);
}

Cluster::Cluster(std::vector<std::string> options, std::string port_option)
    : options_(std::move(options)), port_option_(std::move(port_option)) {
  for (const char* slots : {"0 5460", "5461 10922", "10923 16383"}) {
    REQUIRE(add_node().cli(concat("cluster addslotsrange ", slots)) == "OK");
  }
  wait_until_ok();
}

Server& Cluster::add_node() {
  const std::string bus_port = std::to_string(free_port());
  std::vector<std::string> options = options_;
  options.insert(options.end(), {"--cluster-enabled", "yes", "--cluster-port", bus_port});
  Server& node = nodes.emplace_back(options, port_option_);
  node.cli(concat("cluster set-config-epoch ", nodes.size()));
  for (const Server& other : nodes) {
    if (&other != &node) other.cli(concat("cluster meet 127.0.0.1 ", node.port(), ' ', bus_port));
  }
  return node;
}

void Cluster::wait_until_ok() const {
  for (const Server& node : nodes) {
    REQUIRE(eventually([&] {
      const std::string info = node.cli("cluster info");
      return info.find("cluster_state:ok") != std::string::npos &&
             info.find(concat("cluster_known_nodes:", nodes.size())) != std::string::npos &&
             node.cli("cluster nodes").find("handshake") == std::string::npos;
    }));
  }
}

}  // namespace hotrow::test
