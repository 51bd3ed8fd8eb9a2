#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "admin/live_cache.hpp"
#include "hotrow/admin/recorder.hpp"
#include "hotrow/admin/snapshot.hpp"
#include "hotrow/io/snapshot_file.hpp"
#include "hotrow/io/trace_file.hpp"

namespace hotrow::test {
namespace {

std::set<RowId> resident_ids(Context& context) {
  const std::vector<RowId> ids = context.keys();
  return {ids.begin(), ids.end()};
}

void record_while_settings_change(EngineKind engine) {
  LiveCache cache(1024, 20000, engine);
  Operator op(cache.table);
  cache.look_up(20);
  op.run("save " + op.folder.path("warm"));
  const Counters before = cache.table.counters();
  const std::string path = op.folder.path("live.hotrow");
  op.run("record start " + path);
  CHECK_HAS(op.refusal("record start " + path + "2"), "is running");

  std::atomic<bool> done = false;
  std::atomic<int> rounds = 0;
  std::thread traffic([&] {
    for (; !done; ++rounds) {
      op.server.wait_for_recordings(2 * LiveCache::kBatch);
      cache.look_up(1);
      if (rounds % 8 == 0) cache.context.update(cache.keys(), rows_of(host_span(cache.output), 1));
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
  for (const std::string& line :
       {std::string("set heuristic.kind threshold"), std::string("erase 1 2 3"),
        std::string("set heuristic.kind never"), std::string("clear"), std::string("prefetch 4 5"),
        "load " + op.folder.path("warm"), std::string("undo"), std::string("lookup 4")}) {
    CHECK(op.ask(line)["ok"] == true);
    const int seen = rounds;
    eventually([&] { return rounds > seen + 2; });
  }
  done = true;
  traffic.join();
  const json stopped = op.run("record stop");
  const Counters live = cache.table.counters() - before;
  CHECK(stopped["operations"] > live.batches);

  const json replayed = verified_replay(path);
  CHECK(replayed["hits"] == live.hits);
  CHECK(replayed["misses"] == live.misses);
  CHECK(replayed["fetched_rows"] == live.fetched_rows);
  CHECK_HAS(op.refusal("record start " + path), "exists");
}

TEST_CASE("a recording made while settings change replays with the same hits") {
  record_while_settings_change(EngineKind::cpu);
}

TEST_CASE("a recording made on the GPU replays on the CPU" * doctest::test_suite("gpu")) {
  record_while_settings_change(EngineKind::gpu);
}

TEST_CASE("a recorder needs no server, and outlives one") {
  LiveCache cache;
  const TemporaryFolder folder;
  cache.look_up(5);
  const Counters before = cache.table.counters();
  {
    const admin::Recorder recorder(cache.table, folder.path("trace"));
    cache.look_up(3);
    CHECK(Operator(cache.table).run("record")["active"] == true);
    cache.look_up(3);
  }
  CHECK(verified_replay(folder.path("trace"))["hits"] == (cache.table.counters() - before).hits);
}

TEST_CASE("a recording that cannot go on ends at a whole batch and stays readable") {
  LiveCache cache;
  const TemporaryFolder folder;
  const std::string path = folder.path("trace");
  const auto check_ending = [&](admin::Recorder& recorder, const char* cause) {
    CHECK_THROWS_WITH_AS(recorder.stop(), doctest::Contains(cause), std::runtime_error);
    CHECK(io::TraceReader(path).totals().records == recorder.status().operations + 1);
  };
  SUBCASE("the buffer overflows") {
    admin::Recorder recorder(cache.table, path, {.buffer_bytes = 3 * 8 * LiveCache::kBatch});
    cache.look_up(1);
    cache.ids.resize(4 * LiveCache::kBatch);
    cache.output.resize(cache.ids.size());
    cache.look_up(2);
    check_ending(recorder, "did not keep up");
    CHECK(verified_replay(path)["keys"] == LiveCache::kBatch);
  }
  SUBCASE("the disk fills") {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{700'000, usual.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    admin::Recorder recorder(cache.table, path);
    cache.look_up(400);
    eventually([&] { return !recorder.status().active; });
    setrlimit(RLIMIT_FSIZE, &usual);
    check_ending(recorder, "File too large");
    CHECK(verified_replay(path)["keys"] == recorder.status().operations * LiveCache::kBatch);
  }
  SUBCASE("the program loads an image") {
    admin::Recorder recorder(cache.table, path);
    cache.look_up(2);
    cache.context.load_image(cache.context.image());
    check_ending(recorder, "load_image");
    CHECK(recorder.status().operations == 2);
  }
}

TEST_CASE("traffic that waits for the recording never overflows its buffer") {
  LiveCache cache;
  Operator op(cache.table);
  admin::Recorder recorder(cache.table, op.folder.path("trace"),
                           {.buffer_bytes = 8 * 8 * LiveCache::kBatch});
  for (int batch = 0; batch < 300; ++batch) {
    op.server.wait_for_recordings(LiveCache::kBatch);
    cache.look_up(1);
  }
  CHECK(recorder.stop().operations == 300);
}

void restart_warm(EngineKind engine) {
  const TemporaryFolder folder;
  const std::string path = folder.path("warm");
  LiveCache old(1024, 20000, engine);
  old.look_up(50);
  CHECK(admin::save_snapshot(old.table, path).keys == 1024);
  CHECK_REFUSED(admin::save_snapshot(old.table, path), "exists");
  const std::set<RowId> saved = resident_ids(old.context);

  for (const std::size_t capacity : {128, 1024, 8192}) {
    LiveCache fresh(capacity, 20000, engine);
    for (float& value : fresh.values) value = -value;
    const admin::Loaded loaded = admin::load_snapshot(fresh.table, path);
    CHECK(loaded.loaded == std::min<std::size_t>(capacity, 1024));
    CHECK(std::ranges::includes(saved, resident_ids(fresh.context)));
    fresh.look_up(1);
    CHECK(fresh.table.counters().hit_rate() > 0.25);
    for (std::size_t i = 0; i < fresh.ids.size(); i += 16) {
      CHECK(fresh.output[i] == -static_cast<float>(fresh.ids[i]));
    }
  }
}

TEST_CASE("a snapshot warms a cache of any size with the table's rows") {
  restart_warm(EngineKind::cpu);
}

TEST_CASE("a snapshot warms the GPU" * doctest::test_suite("gpu")) {
  restart_warm(EngineKind::gpu);
}

TEST_CASE("a snapshot holds keys, which outlast a table's layout") {
  const std::string path = "traces/samples/snapshot-v1.bin";
  CHECK(io::read_snapshot(path) ==
        io::Snapshot{{"users", {3, 90}, {16, -40}}, {"items", {INT64_MIN, 7}, {0, 64}}});

  std::vector<float> values = numbered_rows(10);
  const std::vector<std::int64_t> item_ids{7, 8, INT64_MIN};
  const Rows rows = rows_of(host_span(values), 1);
  const Config config{.capacity = 16, .row_size_in_bytes = 4};
  const Table table(
      config,
      {.engine = EngineKind::cpu,
       .backing = {{.rows = rows.slice(0, 3), .sparse_ids = host_span(item_ids), .name = "items"},
                   {.rows = rows, .name = "users"}}});
  CHECK(admin::load_snapshot(table, path).unknown == 1);
  CHECK(resident_rows(table.make_context().image()) ==
        std::vector<ScoredRow>{{0, 64}, {6, 16}, {2, 0}});
  CHECK_REFUSED(admin::load_snapshot(Table(config, {.engine = EngineKind::cpu}), path),
                "needs a backing table");
}

TEST_CASE("a damaged snapshot is refused and changes nothing") {
  const TemporaryFolder folder;
  LiveCache cache(64);
  cache.look_up(5);
  admin::save_snapshot(cache.table, folder.path("whole"));
  const std::string whole = read_file(folder.path("whole"));
  cache.look_up(5);
  const CacheImage image = cache.context.image();
  const auto load = [&](const std::string& bytes) {
    admin::load_snapshot(cache.table, folder.write("damaged", bytes));
  };
  for (std::size_t at = 0; at < whole.size(); at += at < 40 ? 1 : 3) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    CHECK_REFUSED(load(flipped), "damaged: ");
    CHECK_REFUSED(load(whole.substr(0, at)), "damaged: ");
  }
  CHECK_REFUSED(load(whole + '\n'), "more bytes");
  CHECK(cache.context.image() == image);
}

}  // namespace
}  // namespace hotrow::test
