// Which files a command may read and replace.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "admin/live_cache.hpp"
#include "hotrow/admin/recorder.hpp"
#include "hotrow/admin/snapshot.hpp"

namespace hotrow::test {
namespace {

namespace fs = std::filesystem;

const Words kWriters{"save", "config save", "record start"};

std::string refusal_of(admin::Client& client, const std::string& verb, const std::string& file,
                       const std::string& option = " --force") {
  return json::parse(client.request(verb + ' ' + file + option)).value("error", "(accepted)");
}

TEST_CASE("nothing replaces a running recording, under any name") {
  LiveCache cache;
  const LiveCache second;
  Operator op(cache.table);
  Operator other(second.table);
  const std::string path = op.folder.path("a");
  io::AtomicFile begun_earlier(path, io::IfExists::replace);
  op.run("record start " + path);
  cache.look_up(2);
  fs::create_directory_symlink(op.folder.path(""), op.folder.path("here"));
  fs::create_hard_link(path, op.folder.path("hard"));
  for (const std::string& name :
       {path, op.folder.path("./here//a"), op.folder.path("hard"), fs::relative(path).string()}) {
    CHECK_HAS(refusal_of(op.client, "save", name, ""), "in use by a recording");
    CHECK_HAS(refusal_of(op.client, "save", name), "in use by a recording");
    for (const std::string& verb : kWriters) {
      CHECK_HAS(refusal_of(other.client, verb, name), "in use by a recording");
    }
  }
  CHECK_REFUSED(begun_earlier.commit(), "in use by a recording");
  op.run("record stop");
  CHECK(verified_replay(path)["keys"] == 2 * LiveCache::kBatch);
  op.run("save " + path + " --force");
}

TEST_CASE("a recording notices that another program has spoiled its file") {
  LiveCache cache;
  const TemporaryFolder folder;
  admin::Recorder recorder(cache.table, folder.path("a"));
  SUBCASE("removed") { fs::remove(folder.path("a")); }
  SUBCASE("overwritten") { folder.write("a", "notes"); }
  cache.look_up(1);
  CHECK(eventually([&] { return !recorder.status().active; }));
  CHECK_THROWS_WITH_AS(recorder.stop(), doctest::Contains("removed or overwritten"),
                       std::runtime_error);
}

TEST_CASE("no command replaces the program's inputs or a file that it has mapped") {
  const LiveCache cache;
  const TemporaryFolder folder;
  const std::string trace = folder.write("trace", "kept");
  const std::string rows = folder.write("rows", "kept");
  const int descriptor = open(rows.c_str(), O_RDONLY);
  void* const mapping = mmap(nullptr, 4, PROT_READ, MAP_SHARED, descriptor, 0);
  close(descriptor);
  const admin::Server server(cache.table, {.socket = folder.path("socket"), .inputs = {trace}});
  admin::Client client({.socket = folder.path("socket")});
  for (const std::string& verb : kWriters) {
    CHECK_HAS(refusal_of(client, verb, folder.path("./trace")), "the server reads");
    CHECK_HAS(refusal_of(client, verb, folder.path("./rows")), "is mapped");
  }
  munmap(mapping, 4);
  CHECK(read_file(trace) + read_file(rows) == "keptkept");
}

TEST_CASE("a TCP client reaches only hotrow's files, in one folder") {
  const LiveCache cache;
  const TemporaryFolder outside;
  const std::string folder = outside.path("files");
  admin::ServerOptions options{.socket = "",
                               .tcp = "0",
                               .token = "sixteen or more bytes",
                               .log = nullptr,
                               .tcp_folder = folder};
  CHECK_REFUSED(admin::Server(cache.table, options), "is no folder");
  fs::create_directories(folder + "/below");
  const admin::Server server(cache.table, options);
  admin::Client client({.tcp = std::to_string(server.tcp_port()), .token = options.token});

  admin::save_snapshot(cache.table, outside.path("warm"));
  fs::create_symlink(outside.path("warm"), folder + "/link");
  fs::create_directory_symlink(outside.path(""), folder + "/up");
  REQUIRE(mkfifo((folder + "/pipe").c_str(), 0600) == 0);
  for (const std::string& verb : kWriters + Words{"load"}) {
    const std::string option = verb == "load" ? "" : " --force";
    for (const std::string& name : Words{outside.path("warm"), outside.path("new"), "../warm",
                                         "up/warm", "below/new", ".profile", "..", "./"}) {
      CHECK_HAS(refusal_of(client, verb, name, option), "must lie directly in");
    }
    for (const char* name : {"link", "pipe", "below"}) {
      CHECK_HAS(refusal_of(client, verb, name, option), "not a regular file");
    }
  }
  CHECK(outside.file_count() == 2);

  for (const std::string& verb : kWriters) {
    for (const char* text : {"", "my notes", "{}", "seed: 1"}) {
      const std::string notes = outside.write("files/notes", text);
      CHECK_HAS(refusal_of(client, verb, "notes"), "is no hotrow");
      CHECK(read_file(notes) == text);
    }
    const std::string own = verb.substr(0, 4);
    for (const std::string& name : {own, (fs::path(folder) / own).string()}) {
      CHECK(refusal_of(client, verb, name) == "(accepted)");
      client.request("record stop");
    }
  }
  CHECK_HAS(refusal_of(client, "save", "reco"), "is no hotrow snapshot");
  CHECK(refusal_of(client, "load", "save", "") == "(accepted)");
}

}  // namespace
}  // namespace hotrow::test
