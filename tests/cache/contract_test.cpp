#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <future>
#include <memory>

#include "cache/rig.hpp"
#include "hostsim/verify/graph.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

using doctest::Contains;

ENGINE_CASE("a bad argument is refused by name, and nothing happens") {
  Rig rig(mode, 8);
  Context& context = rig.session.context();
  const auto key_array = rig.session.array(KeyList{1, 2});
  const auto row_array = rig.session.row_array({kUntouched, kUntouched});
  const Keys keys = key_array.span();
  const Rows rows = rig.session.rows_in(row_array);
  const Rows overlapping{rows.data, 2, rows.row_bytes, 4, rows.space};

  CHECK_REFUSED(context.find(keys, rows.slice(0, 1)), "rows has 1 rows");
  CHECK_REFUSED(context.find(keys, rows_of(row_array.span(), 2)), "rows of 8 bytes");
  CHECK_REFUSED(context.find(keys, overlapping), "stride");
  CHECK_REFUSED(context.find(Span<std::int64_t>{nullptr, 2}, rows), "keys is null");
  CHECK_REFUSED(context.peek(keys, rows, {}), "hits");
  CHECK_REFUSED(context.find_and_pool(keys, {}, rows), "hotness or offsets");
  CHECK_REFUSED(context.find_and_pool(keys, {.hotness = 3}, rows), "hotness 3");
  CHECK_REFUSED(context.find_and_pool(keys, {PoolingType::weighted_sum, 1}, rows), "weights");
  CHECK_REFUSED(context.find_and_pool(keys, {.hotness = 1, .output_dtype = Dtype::e4m3}, rows),
                "output_dtype");
  CHECK_REFUSED(context.update(keys, rows.slice(0, 1)), "rows");
  CHECK_REFUSED(context.update_accumulate(keys, rows, Dtype::int8_norm), "delta_dtype");
  CHECK_REFUSED(context.update_accumulate(keys, rows, Dtype::float16), "deltas");
  CHECK_REFUSED(context.insert(keys, rows, {.evicted_rows = rows}), "evicted_ids");
  CHECK_REFUSED(context.set_heuristic({.window = 1}), "heuristic.window");
  CHECK_REFUSED(context.load_image(empty_image(make_geometry(16, 0, 0), {})), "capacity 16");
  CHECK_REFUSED(context.start_journal(8), "journal");
  CHECK_REFUSED(rig.table.set_host_threads(-2), "host_threads");
  context.wait();
  CHECK(context.image() == empty_image(rig.table.geometry(), {}));
  CHECK(rig.session.read_rows(row_array) == Values{kUntouched, kUntouched});
  CHECK(rig.backing.values() == values_of(key_range(0, 8)));
}

ENGINE_CASE("what a table cannot do is refused") {
  Rig alone(mode, 0);
  CHECK_REFUSED(alone.session.pool({1}, {0, 1}), "backing table");
  CHECK_REFUSED(alone.session.prefetch({1}), "backing table");

  Config config = small_config(mode);
  for (const Dtype dtype :
       {Dtype::unknown, Dtype::e4m3, Dtype::e5m2, Dtype::float64, Dtype::int8_norm}) {
    config.value_dtype = dtype;
    Rig rig(mode, 8, config);
    CHECK_REFUSED(rig.session.accumulate({1}, {1}), "value_dtype");
    if (dtype != Dtype::int8_norm) CHECK_REFUSED(rig.session.pool({1}, {0, 1}), "value_dtype");
  }

  const Backing backing(8, config);
  const TableOptions read_only{mode.engine, {read_only_table(backing.tables()[0].rows)}};
  CHECK_REFUSED(Session(Table(config, read_only)).update({1}, {1}), "read-only");
  config.uvm_num_rows = 9;
  CHECK(Table(config, read_only).config().uvm_num_rows == 8);
}

ENGINE_CASE("a cache too small for one set names the least size that works") {
  Config config{.row_size_in_bytes = 512, .modify_on_gpu = mode.modify_on_gpu};
  const std::size_t least = kWays * 512 + metadata_bytes(make_geometry(kWays, 0, 0));
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{100}, least - 1}) {
    config.cache_size = bytes;
    CHECK_REFUSED(Table(config, {mode.engine}), "cache_size");
    CHECK_REFUSED(Table(config, {mode.engine}), concat("the least that works is ", least).c_str());
  }
  config.cache_size = least;
  CHECK(Table(config, {mode.engine}).capacity() == kWays);
}

ENGINE_CASE("keys out of range touch nothing and are reported once") {
  const KeyList keys{3, -7, 8, std::int64_t{1} << 40};
  const Contains first_offender("key -7 at position 1");
  Rig rig(mode, 8);
  Session& session = rig.session;
  for (const Found& found : {session.find(keys), session.pool(keys, {0, 1, 2, 3, 4})}) {
    CHECK(found.rows == Values{3, 0, 0, 0});
    CHECK(found.fault.c_str() == first_offender);
  }
  CHECK_THROWS_WITH_AS(session.erase(keys), first_offender, DataError);
  CHECK_THROWS_WITH_AS(session.insert(keys, {3, 1, 1, 1}), first_offender, DataError);
  CHECK_THROWS_WITH_AS(session.prefetch(keys), first_offender, DataError);
  CHECK_THROWS_WITH_AS(session.update(keys, {30, 1, 1, 1}), first_offender, DataError);
  CHECK_THROWS_WITH_AS(session.accumulate(keys, {3, 1, 1, 1}), first_offender, DataError);
  const Found peeked = session.peek(keys);
  CHECK(peeked.rows == Values{33, 0, 0, 0});
  CHECK(peeked.fault.empty());
  CHECK(rig.backing.values() == Values{0, 1, 2, 33, 4, 5, 6, 7});
  CHECK(rig.backing.guards_are_intact());
  CHECK(rig.table.counters().out_of_range == 7 * 3);
  CHECK(rig.table.size() == 1);
}

ENGINE_CASE("a fault names its call, table and key") {
  const Config config = small_config(mode);
  const Backing users(8, config);
  const Backing items(2, config);
  const KeyList item_ids{70, 80};
  std::vector<BackingTable> tables{users.tables()[0], items.tables()[0]};
  tables[0].name = "users";
  tables[1].name = "items";
  tables[1].sparse_ids = host_span(item_ids);
  Session session(Table(config, {mode.engine, tables}));
  const std::vector<std::size_t> ends{1, 3};
  const auto rows = session.row_array({0, 0, 0});

  const auto bad_item = session.array(KeyList{1, 70, 5});
  session.context().update({bad_item.span(), ends}, session.rows_in(rows));
  try {
    session.context().wait();
    FAIL("no error");
  } catch (const DataError& error) {
    CHECK(Fault(error) == Fault{Fault::Kind::key_out_of_range, 2, 5, OperationKind::update, 1});
    CHECK(error.table_name() == "items");
    CHECK(error.what() == doctest::String("update: key 5 at position 2 is out of range of table "
                                          "'items', whose sparse_ids lack it"));
  }

  const auto bad_user = session.array(KeyList{8, 70, 80});
  session.context().find({bad_user.span(), ends}, session.rows_in(rows));
  synchronize(session.stream());
  CHECK_THROWS_WITH_AS(session.context().clear(),
                       "an earlier find: key 8 at position 0 is out of range of table 'users', "
                       "whose keys are 0 to 7; this call did nothing",
                       DataError);
}

ENGINE_CASE("a fault stops its context's next call, and no other context") {
  Rig rig(mode, 8);
  rig.session.prefetch({1});
  const auto keys = rig.session.array(KeyList{9});
  rig.session.context().erase(keys.span());
  synchronize(rig.session.stream());
  CHECK(Session(rig.table).find({1}).fault.empty());
  CHECK_THROWS_AS(rig.session.context().clear(), DataError);
  CHECK(rig.session.find({1}).hits[0] == 1);
}

ENGINE_CASE("broken offsets give zeros and one error, also where keys may be out of range") {
  Config config = small_config(mode);
  config.out_of_range = OutOfRange::zero;
  Rig rig(mode, 8, config);
  const Found falling = rig.session.pool({1, 2, 3, 4}, {0, 3, 1, 4});
  CHECK(falling.rows == Values{0, 0, 0});
  CHECK(falling.fault.c_str() == Contains("offset 1 at position 2"));
  const Found overshooting = rig.session.pool({1, 2, 3, 4}, {0, 9});
  CHECK(overshooting.rows == Values{0});
  CHECK(overshooting.fault.c_str() == Contains("offset 9 at position 1"));
  const Found sound = rig.session.pool({1, 2, 3, 40}, {0, 4});
  CHECK(sound.rows == Values{6});
  CHECK(sound.fault.empty());
}

ENGINE_CASE("an admission that races with an update keeps the new row") {
  Rig rig(mode, 32);
  Session writer(rig.table);
  for (std::int64_t key = 0; key < 8; ++key) {
    auto reader = std::async(std::launch::async, [&] { rig.session.find({key}); });
    writer.update({key}, {100});
    reader.get();
    CHECK(writer.peek({key}).rows == Values{100});
  }
}

/// Each writer owns half of the rows and raises them by 1 a round, so a row tells its round.
class TornRowRace {
 public:
  TornRowRace(const Mode& mode, const Config& config, std::chrono::duration<double> duration)
      : rig_(mode, kRows, config),
        captures_(mode.on_gpu() && mode.modify_on_gpu),
        end_(std::chrono::steady_clock::now() + duration) {}

  void run() {
    std::deque<Worker> workers;
    for (int i = 0; i < 6; ++i) workers.emplace_back(rig_.table, i < 2 ? kRows / 2 : kBatch);
    std::future<std::string> results[6];
    for (int i = 0; i < 6; ++i) {
      results[i] = std::async(std::launch::async, [&, i] {
        return i < 2 ? write(workers[i], i) : read(workers[i], i);
      });
    }
    for (auto& result : results) CHECK(result.get() == "");
    Values expected = values_of(key_range(0, kRows));
    for (std::size_t row = 0; row < kRows; ++row)
      expected[row] += static_cast<float>(finished_[row % 2]);
    CHECK(rig_.backing.values() == expected);
    CHECK(rig_.session.find(key_range(0, kRows)).rows == expected);
  }

 private:
  static constexpr std::size_t kRows = 256;
  static constexpr std::size_t kBatch = 200;
  static constexpr int kLeastRounds = 3;
  static constexpr int kMostRounds = 1 << 23;

  struct Worker {
    Worker(const Table& table, std::size_t batch)
        : session(table),
          keys(session.array(KeyList(batch))),
          rows(session.row_array(Values(batch))) {}
    Session session;
    Array<std::int64_t> keys;
    Array<float> rows;
  };

  std::string write(Worker& worker, int parity) {
    const std::shared_ptr<void> on_exit(nullptr, [&](void*) { --writers_; });
    const KeyList keys = key_range(parity, kRows / 2, 2);
    worker.keys.write(keys);
    Context& context = worker.session.context();
    const Rows rows = worker.session.rows_in(worker.rows);
    for (int round = 1;
         round <= kLeastRounds || (round < kMostRounds && std::chrono::steady_clock::now() < end_);
         ++round) {
      if (round % 2 == 0) {
        worker.rows.write(Values(rows.extent() / sizeof(float), 1));
        context.update_accumulate(worker.keys.span(), rows, Dtype::float32);
      } else {
        worker.rows.write(expanded(values_of(key_range(parity + round, kRows / 2, 2)), 128));
        context.update(worker.keys.span(), rows);
      }
      if (round % 7 == 0) context.erase(worker.keys.span());
      if (round % 11 == 0) context.insert_from_uvm(worker.keys.span());
      context.wait();
      finished_[parity] = round;
    }
    return {};
  }

  std::string read(Worker& worker, int reader) {
    Context& context = worker.session.context();
    const Rows rows = worker.session.rows_in(worker.rows);
    const auto look_up = [&] {
      if (reader == 2) return context.find_and_pool(worker.keys.span(), {.hotness = 1}, rows);
      context.find(worker.keys.span(), rows);
    };
    std::optional<CapturedGraph> graph;
    if (captures_ && reader == 3) graph.emplace(worker.session.stream(), look_up);
    KeyList keys(kBatch);
    std::uint64_t draws = 0;
    do {
      for (std::int64_t& key : keys)
        key = static_cast<std::int64_t>(random_bits(reader, draws++) % kRows);
      worker.keys.write(keys);
      const int before[] = {finished_[0], finished_[1]};
      graph ? graph->launch(worker.session.stream()) : look_up();
      const Values found = worker.session.read_rows(worker.rows);
      for (std::size_t i = 0; i < kBatch; ++i) {
        const int round = static_cast<int>(found[i]) - static_cast<int>(keys[i]);
        if (round >= before[keys[i] % 2] && round <= finished_[keys[i] % 2] + 1) continue;
        return found[i] == kTorn ? concat("row ", keys[i], " is torn")
                                 : concat("row ", keys[i], " is of round ", round, " after round ",
                                          before[keys[i] % 2], " had finished");
      }
    } while (writers_ > 0);
    return {};
  }

  Rig rig_;
  bool captures_;
  std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>> end_;
  std::atomic<int> finished_[2] = {0, 0};
  std::atomic<int> writers_ = 2;
};

ENGINE_CASE("large: four readers beside two writers see no torn or stale row") {
  // The time is shared among the two modes of this case and the two miss paths of each.
  const char* const given = std::getenv("HOTROW_STRESS_SECONDS");
  const double seconds = given != nullptr ? std::stod(given) : 0.4;
  for (const int threads : {0, 2}) {
    INFO(threads, " host threads");
    Config config = small_config(mode);
    config.row_size_in_bytes = 128 * sizeof(float);
    config.host_threads = threads;
    TornRowRace(mode, config, std::chrono::duration<double>(seconds / 4)).run();
  }
}

}  // namespace
}  // namespace hotrow::test
