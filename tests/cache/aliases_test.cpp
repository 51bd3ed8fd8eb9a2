#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <random>
#include <thread>

#include "cache/rig.hpp"
#include "table/footprint.hpp"

// Memory that is written by other means than the cache's own updates.
namespace hotrow::test {
namespace {

ENGINE_CASE("refresh rereads the resident rows and changes nothing else") {
  Rig rig(mode, 8);
  Context& context = rig.session.context();
  rig.session.find({1, 2});
  const CacheImage image = context.start_journal(4096);
  const Counters counters = rig.table.counters();
  const Values row(4, 20);
  std::memcpy(const_cast<std::byte*>(rig.table.backing()[0].rows[2]), row.data(), 16);
  CHECK(rig.session.peek({1, 2}).rows == Values{1, 2});

  context.refresh();
  CHECK(rig.session.peek({1, 2}).rows == Values{1, 20});
  CHECK(context.image() == image);
  CHECK(rig.table.counters() == counters);
  CHECK(rig.table.read_journal().next_sequence == 0);
  CHECK_THROWS_WITH(Rig(mode, 0).session.context().refresh(), doctest::Contains("backing table"));
}

ENGINE_CASE("an update reaches another cache over the same memory, whose contents stay") {
  Rig rig(mode, 8);
  for (const EngineKind engine : {mode.engine, EngineKind::cpu}) {
    rig.session.update({2, 3}, {2, 3});
    Session reader(Table(small_config(mode), {engine, {{.rows = rig.table.backing()[0].rows}}}));
    reader.find({1, 2, 3});
    const CacheImage image = reader.context().image();
    rig.session.update({2, -1}, {20, 0});
    rig.session.accumulate({3, 3}, {10, 17});
    CHECK(reader.peek({1, 2, 3}).rows == Values{1, 20, 30});
    CHECK(reader.context().image() == image);
  }
}

ENGINE_CASE("an update reaches the same memory under another name") {
  const Config config = small_config(mode);
  const Backing backing(8, config);
  const KeyList ids = key_range(100, 8);
  std::vector<BackingTable> tables(2, backing.tables()[0]);
  tables[1].sparse_ids = host_span(ids);
  Session session(Table(config, {mode.engine, tables}));
  const auto keys = session.array(KeyList{3, 4, 103, 105});
  const std::vector<std::size_t> ends{2, 4};
  const auto rows = session.row_array({0, 0, 0, 0});
  const auto found = [&] {
    session.context().find({keys.span(), ends}, session.rows_in(rows));
    return session.read_rows(rows);
  };
  CHECK(found() == Values{3, 4, 3, 5});
  const auto given = session.row_array({10, 20, 30, 40});
  session.context().update_accumulate({keys.span(), ends}, session.rows_in(given), Dtype::float32);
  CHECK(found() == Values{43, 24, 43, 45});
  session.context().update({keys.span(), ends}, session.rows_in(given));
  CHECK(found() == Values{30, 20, 30, 40});
}

ENGINE_CASE("caches over any views of one array all follow it") {
  constexpr std::size_t kFloats = 400;
  std::mt19937 random(7);
  const auto below = [&](std::size_t end) { return random() % end; };
  for (const MemorySpace space : {MemorySpace::pinned, mode.space()}) {
    const Array<float> memory(Values(kFloats), space, nullptr);
    struct View {
      std::size_t first, width, stride, rows;
      Session session;
    };
    std::list<View> views;
    for (int round = 0; round < 120; ++round) {
      if (round % 8 == 0) {
        const std::size_t first = below(100), width = 1 + below(5), stride = width + below(4);
        const std::size_t rows = 1 + below((kFloats - first) / stride);
        Config config = small_config(mode);
        config.row_size_in_bytes = 4 * width;
        config.max_batch = 8;
        const Rows view{reinterpret_cast<std::byte*>(&memory.span()[first]), rows, 4 * width,
                        4 * stride, space};
        views.push_back({first, width, stride, rows,
                         Session(Table(config, {mode.engine, {writable_table(view)}}))});
        if (views.size() > 4) views.pop_front();
      }
      View& writer = *std::next(views.begin(), below(views.size()));
      KeyList keys(1 + below(12));
      for (std::int64_t& key : keys) key = below(writer.rows);
      const Values given(keys.size(), round);
      below(2) == 0 ? writer.session.update(keys, given) : writer.session.accumulate(keys, given);

      const Values all = memory.read();
      for (View& view : views) {
        Values expected;
        for (std::size_t row = 0; row < view.rows; ++row) {
          const auto start = all.begin() + view.first + row * view.stride;
          expected.insert(expected.end(), start, start + view.width);
        }
        const KeyList every = key_range(0, view.rows);
        Values found(expected.size());
        view.session.context().find(host_span(every), rows_of(host_span(found), view.width));
        REQUIRE(found == expected);
      }
    }
  }
}

ENGINE_CASE("on_update hears of the rows that any table writes") {
  KeyList heard;
  Rig rig(mode, 8, small_config(mode),
          {.on_update = [&](std::size_t /*table*/, std::span<const std::int64_t> rows) {
            heard.insert(heard.end(), rows.begin(), rows.end());
          }});
  rig.session.update({5, -1, 2}, {0, 0, 0});
  Session(Table(small_config(mode), {mode.engine, rig.backing.tables()})).accumulate({7}, {1});
  CHECK(heard == KeyList{5, 2, 7});
}

ENGINE_CASE("sums through two caches at once are all kept") {
  Rig rig(mode, 8);
  Session other(Table(small_config(mode), {mode.engine, rig.backing.tables()}));
  const auto add = [](Session& session) {
    for (int i = 0; i < 200; ++i) {
      session.find({0});
      session.accumulate({0}, {1});
    }
  };
  std::jthread thread(add, std::ref(other));
  add(rig.session);
  thread.join();
  CHECK(rig.session.find({0}).rows == Values{400});
  CHECK(other.find({0}).rows == Values{400});
}

TEST_CASE("an update reaches a cache over another mapping of the same file") {
  constexpr std::size_t kBytes = 1 << 17;
  const TemporaryFolder folder;
  const int file = open(folder.write("rows", std::string(kBytes, 0)).c_str(), O_RDWR);
  const auto map_from = [&](std::size_t offset) {
    void* data = mmap(nullptr, kBytes - offset, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return host_span(static_cast<std::byte*>(data), kBytes - offset);
  };
  const Span<std::byte> whole = map_from(0);
  const Span<std::byte> half = map_from(kBytes / 2);
  {
    Session writer(
        Table(small_config({}), {EngineKind::cpu, {writable_table(rows_of(whole, 16))}}));
    Session reader(
        Table(small_config({}), {EngineKind::cpu, {read_only_table(rows_of(half, 16))}}));
    CHECK(reader.find({5}).rows == Values{0});
    writer.update({kBytes / 32 + 5}, {9});
    CHECK(reader.peek({5}).rows == Values{9});
  }
  munmap(whole.data, whole.size);
  munmap(half.data, half.size);
  close(file);
}

TEST_CASE("different columns or rows of one matrix are no aliases") {
  const Footprint left({nullptr, 100, 16, 48}, 1000);
  CHECK_FALSE(left.may_overlap({{nullptr, 100, 32, 48}, 1016}));
  CHECK_FALSE(left.may_overlap({{nullptr, 100, 16, 48}, left.end()}));
  CHECK(left.may_overlap({{nullptr, 100, 32, 48}, 1017}));
  CHECK(left.may_overlap({{nullptr, 100, 32, 48}, 1015}));
}

}  // namespace
}  // namespace hotrow::test
