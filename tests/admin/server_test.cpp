#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <future>
#include <iostream>

#include "admin/live_cache.hpp"
#include "hostsim/cli/command_line.hpp"
#include "hotrow/spec/engine.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

/// A client with no manners, as socat is.
class RawSocket {
 public:
  explicit RawSocket(const std::string& path) : descriptor_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const auto* name = reinterpret_cast<const sockaddr*>(&address);
    // With no server there, it leaves a socket file as a killed one does.
    REQUIRE((std::filesystem::exists(path) ? connect : bind)(descriptor_, name, sizeof address) ==
            0);
  }
  explicit RawSocket(std::uint16_t port) : descriptor_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  }
  RawSocket(const RawSocket&) = delete;
  ~RawSocket() { close(descriptor_); }

  void say(const std::string& bytes) const {
    send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  /// Says its last, and returns all that the server sends until it hangs up.
  std::string exchange(const std::string& bytes) const {
    say(bytes);
    shutdown(descriptor_, SHUT_WR);
    std::string all;
    char part[4096];
    for (ssize_t size = 0; (size = read(descriptor_, part, sizeof part)) > 0;)
      all.append(part, size);
    return all;
  }

 private:
  int descriptor_;
};

TEST_CASE("the socket is its owner's alone, and takes the place of a stale one only") {
  const LiveCache cache;
  const TemporaryFolder folder;
  const admin::ServerOptions options{.socket = folder.path("socket")};
  {
    const RawSocket stale(options.socket);
  }
  {
    const mode_t usual = umask(0);
    const admin::Server server(cache.table, options);
    umask(usual);
    using std::filesystem::perms;
    CHECK(std::filesystem::status(options.socket).permissions() ==
          (perms::owner_read | perms::owner_write));
    CHECK_REFUSED(admin::Server(cache.table, options), "another server");
    CHECK_HAS(RawSocket(options.socket).exchange("get seed"), "\"value\":0");
  }
  CHECK(folder.file_count() == 0);
  CHECK_REFUSED(admin::Server(cache.table, {.socket = folder.write("notes", "kept")}),
                "not a socket");
  CHECK(read_file(folder.path("notes")) == "kept");
  CHECK_REFUSED(admin::Server(cache.table, {.socket = std::string(200, 'x')}), "107 bytes");
}

TEST_CASE("each line gets one reply, in order") {
  const LiveCache cache;
  Operator op(cache.table);
  const std::string path = op.folder.path("socket");
  CHECK(RawSocket(path).exchange("clear\r\n\n  \nget seed\n\xff\nreset-stats") ==
        "{\"ok\":true}\n{\"ok\":true,\"name\":\"seed\",\"value\":0}\n"
        "{\"ok\":false,\"error\":\"unknown command '\\\\xff'; did you mean 'log'?\"}\n"
        "{\"ok\":true}\n");
  CHECK(RawSocket(path).exchange(std::string(admin::kMaxLineBytes + 1, 'x') + "\nclear\n") ==
        "{\"ok\":false,\"error\":\"a line may have 65536 bytes at most\"}\n");

  CHECK(op.run("watch 0.05 2")["more"] == true);
  CHECK_FALSE(json::parse(op.client.next_reply()).contains("more"));
  CHECK(op.run("watch 60")["more"] == true);
  CHECK(op.run("get seed")["name"] == "seed");
}

TEST_CASE("stalled clients hold up nobody, and those past the limit are told") {
  LiveCache cache;
  Operator op(cache.table);
  op.run("stats");
  std::string flood;
  for (int line = 0; line < 2000; ++line) flood += "help\n";
  std::deque<RawSocket> crowd;
  while (crowd.size() < admin::kMaxClients - 1) {
    crowd.emplace_back(op.folder.path("socket")).say(crowd.size() < 4 ? flood : "sta");
  }
  admin::Client late({.socket = op.folder.path("socket")});
  CHECK_HAS(late.request("stats"), "takes no more");
  cache.look_up(1);
  CHECK(op.run("set heuristic.kind never").contains("change"));
  crowd.clear();
  CHECK(eventually([&] {
    return json::parse(
               admin::Client({.socket = op.folder.path("socket")}).request("stats"))["ok"] == true;
  }));
}

TEST_CASE("TCP needs the token") {
  const LiveCache cache;
  const std::string token = "sixteen or more bytes";
  CHECK_REFUSED(admin::Server(cache.table, {.socket = "", .tcp = "0"}), "need a token");
  CHECK_REFUSED(admin::Server(cache.table, {.socket = "", .metrics = "http"}), "not PORT");
  const admin::Server server(cache.table, {.socket = "", .tcp = "0", .token = token});
  const std::string port = std::to_string(server.tcp_port());
  CHECK_HAS(admin::Client({.tcp = port, .token = token}).request("get seed"), "\"value\":0");
  for (const std::string& wrong : {std::string(), token.substr(1), token + token}) {
    CHECK_THROWS_WITH_AS(admin::Client({.tcp = port, .token = wrong}).request("stats"),
                         doctest::Contains("token is wrong"), admin::ConnectionError);
  }
  CHECK_HAS(RawSocket(server.tcp_port()).exchange("set heuristic never\n"), "auth TOKEN");
  CHECK(cache.table.config().heuristic == Heuristic{});
}

TEST_CASE("the metrics port is read-only, and names stay text") {
  LiveCache cache;
  cache.look_up(2);
  const admin::Server server({{"a\"b\n", cache.table}}, {.socket = "", .metrics = "0"});
  const auto fetch = [&](const std::string& request) {
    return RawSocket(server.metrics_port()).exchange(request + " HTTP/1.1\r\nHost: x\r\n\r\n");
  };
  const std::string page = fetch("GET /metrics");
  const std::string hits =
      "# TYPE hotrow_hits_total counter\nhotrow_hits_total{cache=\"a\\\"b\\n\"} " +
      std::to_string(cache.table.counters().hits) + '\n';
  CHECK_HAS(page, "200 OK");
  CHECK_HAS(page, hits.c_str());
  CHECK_HAS(page, "le=\"+Inf\"} 0\n");
  CHECK_HAS(fetch("POST /metrics"), "405");
  CHECK_HAS(fetch("GET /clear"), "404");
}

TEST_CASE("controls and broken UTF-8 in a name reach no metric, reply or log") {
  const LiveCache cache;
  const TemporaryFolder folder;
  std::string logged;
  const admin::Server server({{"\u009b\r\xff", cache.table}},
                             {.socket = folder.path("socket"),
                              .metrics = "0",
                              .log = [&](const std::string& line) { logged += line; }});
  CHECK_HAS(RawSocket(server.metrics_port()).exchange("GET /metrics HTTP/1.0\r\n\r\n"),
            R"({cache="\\u009b\\u000d\\xff"})");
  CHECK_HAS(RawSocket(folder.path("socket")).exchange("caches\nclear\n"), R"("name":"\u009b\r)");
  CHECK(logged == R"(\u009b\u000d\xff: clear)");
}

TEST_CASE("/healthz follows the engine") {
  struct Failing : Engine {
    Failing(std::unique_ptr<Engine> sound, std::atomic<bool>& failed)
        : sound(std::move(sound)), failed(failed) {}
    std::unique_ptr<EngineContext> make_context(Stream stream) override {
      return sound->make_context(stream);
    }
    TableStatus status() const override {
      if (failed) throw GpuError("the GPU is lost");
      return sound->status();
    }
    JournalPage read_journal() override { return sound->read_journal(); }

    std::unique_ptr<Engine> sound;
    std::atomic<bool>& failed;
  };
  std::atomic<bool> failed = false;
  const Table table({.capacity = 16, .row_size_in_bytes = 4}, {.engine = EngineKind::cpu},
                    [&](std::unique_ptr<Engine> sound) {
                      return std::make_unique<Failing>(std::move(sound), failed);
                    });
  const admin::Server server(table, {.socket = "", .metrics = "0"});
  const auto fetch = [&](const std::string& method) {
    return RawSocket(server.metrics_port()).exchange(method + " /healthz HTTP/1.1\r\n\r\n");
  };
  CHECK(fetch("GET").starts_with("HTTP/1.1 200"));
  CHECK(fetch("GET") == fetch("HEAD") + "ok\n");
  failed = true;
  CHECK(eventually([&] { return fetch("GET").starts_with("HTTP/1.1 503"); }));
  CHECK_HAS(fetch("GET"), "the GPU is lost");
}

TEST_CASE("a client reports a lost server and finds the next one") {
  const LiveCache cache;
  const TemporaryFolder folder;
  admin::Client client({.socket = folder.path("socket")});
  for (int life = 0; life < 2; ++life) {
    CHECK_THROWS_AS(client.request("stats"), admin::ConnectionError);
    const admin::Server server(cache.table, {.socket = folder.path("socket")});
    CHECK_HAS(client.request("stats"), "\"ok\":true");
  }
}

TEST_CASE("hotrow admin steers hotrow serve, which loops its trace") {
  const TemporaryFolder folder;
  const std::string socket = folder.path("socket");
  const std::string recording = folder.path("a recording");
  const std::string trace = folder.write("ids.txt", "1\n2\n3\n1\n");
  auto serving = std::async(std::launch::async, [&] {
    return cli::run({"serve", trace, "--socket", socket, "--engine", "cpu", "--rate", "10k"});
  });
  const auto admin = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"admin", "--json", "--socket", socket});
    return cli::run(words);
  };
  REQUIRE(eventually([&] { return std::filesystem::exists(socket) && admin({"caches"}) == 0; }));
  CHECK(admin({"record", "start", recording}) == cli::kSuccess);
  CHECK(admin({"set", "heuristic", R"({"kind": "always"})"}) == cli::kSuccess);
  CHECK(admin({"save", trace, "--force"}) == cli::kBadInput);
  admin::Client client({.socket = socket});
  CHECK(eventually([&] { return json::parse(client.request("record"))["keys"] > 40; }));
  kill(getpid(), SIGTERM);
  CHECK(serving.get() == cli::kSuccess);
  CHECK_FALSE(std::filesystem::exists(socket));
  CHECK(cli::run({"replay", recording, "--engine", "cpu", "--verify", "--json"}) == cli::kSuccess);
}

}  // namespace
}  // namespace hotrow::test
