// Servers, recordings and clients in processes that fork, stop and are killed.

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <optional>

#include "admin/live_cache.hpp"
#include "hotrow/admin/recorder.hpp"
#include "hotrow/io/trace_file.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

const std::string kToken = "sixteen or more bytes";

/// A child that runs `body` and then waits to be killed. What `body` returns stays alive.
class Child {
 public:
  explicit Child(const std::function<std::shared_ptr<void>()>& body) {
    int ready[2];
    REQUIRE(pipe(ready) == 0);
    process_ = fork();
    if (process_ == 0) {
      alarm(300);
      std::signal(SIGTERM, SIG_DFL);
      try {
        const std::shared_ptr<void> kept = body();
        if (write(ready[1], "!", 1) == 1) pause();
      } catch (...) {
        _exit(1);
      }
      _exit(0);
    }
    close(ready[1]);
    char sign = 0;
    REQUIRE(read(ready[0], &sign, 1) == 1);
    close(ready[0]);
  }
  Child(const Child&) = delete;
  ~Child() {
    if (!has_ended_) signal(SIGKILL);
  }

  /// Waits for the effect.
  void signal(int number) {
    kill(process_, number);
    waitpid(process_, nullptr, WUNTRACED);
    has_ended_ = number != SIGSTOP;
  }

 private:
  pid_t process_;
  bool has_ended_ = false;
};

TEST_CASE("a child that ends its server and recorder leaves the parent's working") {
  LiveCache cache;
  const TemporaryFolder folder;
  const std::string socket = folder.path("socket");
  std::optional<admin::Server> server(std::in_place, cache.table,
                                      admin::ServerOptions{.socket = socket, .log = nullptr});
  std::optional<admin::Recorder> recorder(std::in_place, cache.table, folder.path("trace"));
  admin::Client client({.socket = socket});
  client.request("stats");
  std::atomic<bool> done = false;
  std::thread visitor([&] {
    while (!done) admin::Client({.socket = socket}).request("occupancy");
  });
  for (int round = 0; round < 10; ++round) {
    cache.look_up(1);
    CHECK(holds_in_child([&] {
      server->wait_for_recordings(SIZE_MAX / 16);
      cache.look_up(2);
      const bool is_right = cache.output[7] == static_cast<float>(cache.ids[7]) &&
                            cache.table.read_journal().entries.empty() &&
                            json::parse(client.request("record"))["active"] == true &&
                            !recorder->stop().active;
      recorder.reset();
      server.reset();
      return is_right;
    }));
  }
  done = true;
  visitor.join();
  CHECK(json::parse(client.request("get seed"))["name"] == "seed");
  CHECK(json::parse(admin::Client({.socket = socket}).request("record"))["active"] == true);
  recorder->stop();
  CHECK(verified_replay(folder.path("trace"))["keys"] == 10 * LiveCache::kBatch);
}

TEST_CASE("a child can serve and record a table that its parent serves and records") {
  LiveCache cache;
  Operator op(cache.table);
  op.run("record start " + op.folder.path("parent"));
  CHECK(holds_in_child([&] {
    const admin::Server own(cache.table, {.socket = op.folder.path("own")});
    admin::Recorder recorder(cache.table, op.folder.path("child"));
    cache.look_up(3);
    const json stats =
        json::parse(admin::Client({.socket = op.folder.path("own")}).request("stats"));
    return stats["ok"] == true && recorder.stop().operations == 3;
  }));
  CHECK(op.run("record stop")["operations"] == 0);
  CHECK(verified_replay(op.folder.path("child"))["keys"] == 3 * LiveCache::kBatch);
}

TEST_CASE("a child of a GPU's server ends without CUDA" * doctest::test_suite("gpu")) {
  LiveCache cache(1024, 20000, EngineKind::gpu);
  std::optional<Operator> op(std::in_place, cache.table);
  std::optional<admin::Recorder> recorder(std::in_place, cache.table, op->folder.path("trace"));
  cache.look_up(2);
  CHECK(holds_in_child([&] {
    std::destroy_at(&op->server);
    recorder.reset();
    return true;
  }));
  cache.look_up(2);
  CHECK(op->run("record stop")["operations"] == 4);
}

TEST_CASE("a child holds neither its parent's port nor its clients") {
  const LiveCache cache;
  std::optional<admin::Server> server(
      std::in_place, cache.table, admin::ServerOptions{.socket = "", .tcp = "0", .token = kToken});
  const std::string port = std::to_string(server->tcp_port());
  admin::Client client({.tcp = port, .token = kToken});
  client.request("watch 60");
  const Child idle([] { return nullptr; });
  server.reset();
  CHECK_THROWS_WITH_AS(client.next_reply(), doctest::Contains("lost the connection"),
                       admin::ConnectionError);
  CHECK_NOTHROW(admin::Server(cache.table, {.socket = "", .tcp = port, .token = kToken}));
}

TEST_CASE("a recording outlives a process that is killed") {
  for (const int signal : {SIGKILL, SIGTERM}) {
    LiveCache cache;
    const TemporaryFolder folder;
    const std::string path = folder.path("trace");
    Child child([&] {
      const auto recorder = std::make_shared<admin::Recorder>(cache.table, path);
      cache.look_up(5);
      return recorder;
    });
    CHECK(eventually([&] { return io::TraceReader(path).totals().records == 6; }));
    CHECK_REFUSED(io::write_file(path, "", io::IfExists::replace), "in use by a recording");
    child.signal(signal);
    cache.look_up(5);
    CHECK(verified_replay(path)["hits"] == cache.table.counters().hits);
    CHECK(folder.file_count() == 1);
    CHECK_NOTHROW(io::write_file(path, "", io::IfExists::replace));
  }
}

TEST_CASE("a stopped server is given up") {
  const LiveCache cache;
  const TemporaryFolder folder;
  const std::string socket = folder.path("socket");
  Child child([&] {
    return std::make_shared<admin::Server>(cache.table, admin::ServerOptions{.socket = socket});
  });
  admin::Client client({.socket = socket});
  client.request("watch 1.2 2");
  CHECK_HAS(client.next_reply(), "\"ok\":true");  // Late, but from a server that lives.
  child.signal(SIGSTOP);
  check_bad_input({"admin", "--socket", socket, "--timeout", "0.05", "stats"}, "timed out");
  CHECK_THROWS_WITH_AS(client.request("stats"), doctest::Contains("timed out"),
                       admin::ConnectionError);
}

TEST_CASE("another user's socket at the default path is refused" * doctest::skip(geteuid() != 0)) {
  constexpr uid_t kOther = 54321;
  const LiveCache cache;
  const TemporaryFolder folder;
  REQUIRE(chmod(folder.path("").c_str(), 01777) == 0);
  const std::string socket = folder.path("hotrow.sock");
  const Child other([&] {
    if (setuid(kOther) != 0) _exit(1);
    return std::make_shared<admin::Server>(cache.table, admin::ServerOptions{.socket = socket});
  });
  const auto default_is_refused = [&] {
    return holds_in_child([&] {
      setenv("XDG_RUNTIME_DIR", folder.path(".").c_str(), 1);
      const Outcome outcome = run({"admin", "stats"});
      return outcome.out.empty() && outcome.err.find("another user (54321)") != std::string::npos;
    });
  };
  CHECK(default_is_refused());
  CHECK_REFUSED(admin::Server(cache.table, {.socket = socket}), "belongs to another user");
  CHECK(run({"admin", "--socket", socket, "stats"}).status == cli::kSuccess);
  REQUIRE(chown(socket.c_str(), geteuid(), getegid()) == 0);
  CHECK(default_is_refused());  // The listener counts, and not only the file.
}

}  // namespace
}  // namespace hotrow::test
