#include <atomic>
#include <random>
#include <thread>

#include "hostsim/replay/player.hpp"
#include "hostsim/replay/seeded_rows.hpp"
#include "store/tiered_rig.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

ENGINE_CASE("each tier is asked once for what the one above it lacks") {
  Tiered rig(mode);
  const Found found = rig.session.find({7, 5000, 7, -1, 3, 5000});
  CHECK(found.rows == Values{7, kUntouched, 7, 0, 3, kUntouched});
  CHECK(found.hits == std::vector{1, 0, 1, 0, 1, 0});
  CHECK(found.fault.empty());
  CHECK(rig.source->asked == KeyList{7, 5000, 3});
  CHECK(rig.asks({3, 7, 5000}) == KeyList{5000});
  CHECK(rig.table.counters().hits == 2);
  CHECK(rig.table.counters().fetched_rows == 4);
  CHECK(rig.session.context().counters() == rig.table.counters());
  CHECK(rig.tiers().source_hits == 2);
  CHECK(rig.tiers().source_misses == 2);

  const KeyList more_than_the_top_holds = key_range(100, 128);
  rig.session.find(more_than_the_top_holds);
  rig.source->is_down = true;
  CHECK(rig.session.find(more_than_the_top_holds).rows == values_of(more_than_the_top_holds));
  CHECK(rig.tiers().host_hits >= 64);
  CHECK_THROWS_AS(rig.session.find({999}), SourceError);
  CHECK(rig.tiers().source_errors == 1);
  rig.source->is_down = false;
  CHECK(rig.session.find({999}).rows == Values{999});
}

ENGINE_CASE("a masked key is skipped, and without a mask an absent key is a fault") {
  Tiered rig(mode);
  const auto keys = rig.session.array(KeyList{1, 2, 5000});
  const auto rows = rig.session.row_array(Values(3, kUntouched));
  const auto mask = rig.session.array(std::vector<std::uint64_t>{1});
  rig.session.context().find(keys.span(), rig.session.rows_in(rows), mask.span());
  CHECK(rig.session.read_rows(rows) == Values{kUntouched, 2, kUntouched});
  CHECK(mask.read()[0] == 3);
  CHECK(rig.source->asked == KeyList{2, 5000});

  rig.session.context().find(keys.span(), rig.session.rows_in(rows));
  CHECK(rig.session.read_rows(rows) == Values{1, 2, 0});
  CHECK_THROWS_WITH_AS(rig.session.context().wait(), doctest::Contains("key 5000 at position 2"),
                       DataError);
  CHECK(rig.session.pool({1, 5000}, {0, 2}).fault.find("not in the source") != std::string::npos);
  const Found broken = rig.session.pool({1, 2, 3, 4}, {0, 3, 1, 4});
  CHECK(broken.rows == Values{0, 0, 0});
  CHECK(broken.fault.find("broken") != std::string::npos);
  CHECK(rig.session.pool({}, {0, 0, 0}).rows == Values{0, 0});
}

ENGINE_CASE("finds and bags through the tiers equal the reference's on a backing table") {
  constexpr std::size_t kRows = 500;
  std::mt19937 random(1);
  for (const auto& [dtype, row_bytes] :
       {std::pair{Dtype::float32, 132}, {Dtype::bfloat, 6}, {Dtype::quint8_rowwise_f16, 22}}) {
    Config config = small_config(mode);
    config.value_dtype = dtype;
    config.row_size_in_bytes = row_bytes;
    const HostTable all = seeded_table(kRows, row_bytes);
    const auto source = std::make_shared<MapSource>();
    source->write(key_range(0, kRows), all.rows());
    Session tiered(Table(config, {.engine = mode.engine, .source = source}));
    Context reference =
        Table(config, {.engine = EngineKind::reference, .backing = {read_only_table(all.rows())}})
            .make_context();
    for (int batch = 0; batch < 10; ++batch) {
      const MemorySpace space = batch % 2 == 0 ? mode.space() : MemorySpace::host;
      std::vector<std::int32_t> keys(700);
      for (std::int32_t& key : keys) key = static_cast<std::int32_t>(random() % kRows) - 1;
      const KeyList offsets{0, 0, 3, 40, 650, 700};
      Values weights(keys.size());
      for (float& weight : weights) weight = static_cast<float>(random() % 100) / 7;
      const Array placed_keys(keys, space, tiered.stream());
      const Array placed_offsets(offsets, space, tiered.stream());
      const Array placed_weights(weights, space, tiered.stream());

      Pooling pooling{.type = static_cast<PoolingType>(batch % 5), .offsets = host_span(offsets)};
      Pooling placed = pooling;
      placed.offsets = placed_offsets.span();
      if (is_weighted(pooling.type)) {
        pooling.weights = rows_of(host_span(weights), 1);
        placed.weights = rows_of(placed_weights.span(), 1);
      }
      const std::size_t width = elements_in_row(dtype, row_bytes) * sizeof(float);
      std::vector<std::uint8_t> expected(keys.size() * width);
      const Array actual(expected, space, tiered.stream());
      reference.find_and_pool(host_span(keys), pooling, rows_of(host_span(expected), width));
      tiered.context().find_and_pool(placed_keys.span(), placed, rows_of(actual.span(), width));
      CHECK(actual.read() == expected);
      reference.find(host_span(keys), rows_of(host_span(expected), row_bytes));
      tiered.context().find(placed_keys.span(), rows_of(actual.span(), row_bytes));
      CHECK(actual.read() == expected);
    }
  }
}

ENGINE_CASE("changed rows are dropped, and a fetch that races with a change is not cached") {
  Tiered rig(mode);
  rig.session.find({1, 2});
  rig.source->put({1}, {11});
  rig.source->listener->changed(KeyList{1});
  CHECK(rig.session.peek({1, 2}).hits == std::vector{0, 1});
  CHECK(rig.session.find({1, 2}).rows == Values{11, 2});

  // Another context erases the change before the stale row could be admitted.
  Session other(rig.table);
  rig.source->after_fetch = [&] {
    rig.source->put({5}, {55});
    rig.source->listener->changed(KeyList{5});
    other.peek({5});
  };
  CHECK(rig.session.find({5, 6}).rows == Values{5, 6});
  rig.source->after_fetch = nullptr;
  CHECK(rig.asks({5, 6}) == KeyList{5});
  CHECK(rig.session.find({5}).rows == Values{55});

  rig.source->listener->lost_track();
  CHECK(!rig.tiers().on_track);
  CHECK(rig.asks({5, 6}) == KeyList{5, 6});
  rig.source->after_fetch = [&] { rig.source->listener->on_track(); };
  CHECK(rig.asks({5, 6}) == KeyList{5, 6});
  CHECK(rig.asks({5, 6}) == KeyList{5, 6});
  CHECK(rig.asks({5, 6}).empty());
  CHECK(rig.tiers().flushes == 1);
}

ENGINE_CASE("writes, prefetches, heuristics and images work through the tiers") {
  Tiered rig(mode);
  rig.session.prefetch({1, 2, 3});
  CHECK(rig.asks({1, 2, 3}).empty());
  rig.session.update({1, -1, 2000, 1}, {10, 20, 30, 40});
  CHECK(rig.session.find({1, 2000, 2}).rows == Values{40, 30, 2});
  rig.session.erase({2});
  CHECK(rig.asks({1, 2, 3}) == KeyList{2});
  CHECK_REFUSED(rig.session.accumulate({9}, {1}), "cannot add atomically");
  CHECK_REFUSED(rig.session.insert({1}, {1}), "insert_from_uvm");

  const CacheImage image = rig.session.context().image();
  rig.session.context().clear();
  CHECK(rig.table.size() + rig.tiers().host_rows == 0);
  rig.source->after_fetch = [&] { rig.source->listener->changed(KeyList{3}); };
  rig.session.context().load_image(image);
  rig.source->after_fetch = nullptr;
  CHECK(rig.session.peek({1, 2, 3, 2000}).rows == Values{40, 2, kUntouched, 30});

  rig.session.context().set_heuristic({.kind = HeuristicKind::never});
  rig.session.find({7});
  CHECK(rig.asks({7}) == KeyList{7});
  rig.session.context().set_heuristic({.max_admissions = 2});
  rig.session.find({7, 8, 9});
  CHECK(rig.asks({7, 8, 9}) == KeyList{9});
}

ENGINE_CASE("readers of a tiered table never get a row older than a finished write") {
  Tiered rig(mode);
  rig.source->after_fetch = [] { std::this_thread::yield(); };
  std::atomic<int> finished = 0;
  std::atomic<int> stale = 0;
  constexpr int kWrites = 300;
  std::vector<std::jthread> readers(3);
  for (std::jthread& reader : readers) {
    reader = std::jthread([&](const std::stop_token& stop) {
      Session session(rig.table);
      while (!stop.stop_requested()) {
        const auto least = static_cast<float>(finished.load());
        if (session.find({0}).rows[0] < least) ++stale;
        std::this_thread::yield();
      }
    });
  }
  for (int version = 1; version <= kWrites; ++version) {
    rig.session.update({0}, {static_cast<float>(version)});
    finished = version;
    std::this_thread::yield();
  }
  readers.clear();
  CHECK(stale == 0);
  CHECK(rig.session.find({0}).rows == Values{kWrites});
}

TEST_CASE("a verified replay notices rows that changed unreported") {
  for (const char* shape : {"", "bag: 4\n"}) {
    const TemporaryFolder folder;
    const auto trace = open_trace({folder.write("w.yaml", concat("rows: 8\nbatch: 64\n", shape))});
    const auto source = std::make_shared<MapSource>();
    source->put(key_range(0, 8), Values(8, 1));
    Player player(trace->info(), small_config({}), {.verify = true, .source = source});
    Batch batch;
    REQUIRE(trace->read(batch));
    CHECK(!player.play(batch));
    source->put(key_range(0, 8), Values(8, 2));
    CHECK(player.play(batch));
  }
}

TEST_CASE("a child of fork() watches a user's source anew") {
  Tiered rig({});
  rig.session.find({1});
  CHECK(holds_in_child([&] {
    rig.source->listener = nullptr;
    rig.source->put({1}, {11});
    return rig.session.find({1}).rows == Values{11} && rig.source->listener != nullptr &&
           rig.asks({1}).empty();
  }));
  CHECK(rig.asks({1}).empty());
}

TEST_CASE("options that do not go with a source are refused") {
  const auto source = std::make_shared<MapSource>();
  Config config = small_config({});
  CHECK_REFUSED(Table(config, {.source = source, .host_cache_size = 10}), "host_cache_size");
  CHECK_REFUSED(Table(config, {.host_cache_size = 10}), "needs a source");
  CHECK_REFUSED(Table(config, {.backing = {{}}, .source = source}), "not both");
  CHECK(Table(config, {.source = source, .host_cache_size = 0}).status().tiers->host_capacity == 0);
  config.disable_uvm_update = true;
  CHECK_REFUSED(Table(config, {.source = source}), "disable_uvm_update");
}

}  // namespace
}  // namespace hotrow::test
