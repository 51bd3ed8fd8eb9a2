#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <semaphore>
#include <thread>
#include <tuple>

#include "cache/rig.hpp"
#include "hostsim/verify/graph.hpp"
#include "hotrow/memory/cuda_check.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

constexpr Mode kGpu{EngineKind::gpu};

/// Holds up a stream until `release`. It gives up in the end, so that a call that waits for the
/// stream fails the test and does not hang it.
class Blockage {
 public:
  explicit Blockage(Stream stream) : stream_(stream) {
    const auto block = [](void* pointer) {
      auto* self = static_cast<Blockage*>(pointer);
      self->released_ = self->signal_.try_acquire_for(std::chrono::seconds(3));
    };
    check_cuda(cudaLaunchHostFunc(stream, block, this), "blocking a stream");
  }
  ~Blockage() { cudaStreamSynchronize(stream_); }

  /// Returns whether the stream was still held up.
  bool release() {
    signal_.release();
    synchronize(stream_);
    return released_;
  }

 private:
  Stream stream_;
  std::binary_semaphore signal_{0};
  bool released_ = false;
};

void check_replays_see_updates(std::size_t count) {
  Config config = small_config(kGpu);
  config.host_threads = 2;
  Rig rig(kGpu, 100, config);
  Session& session = rig.session;
  KeyList keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = static_cast<std::int64_t>(i % 100);
  const auto key_array = session.array(keys);
  const auto rows = session.row_array(Values(count));
  const auto pooled = session.row_array(Values(count));
  const CapturedGraph graph(session.stream(), [&] {
    session.context().find(key_array.span(), session.rows_in(rows));
    session.context().find_and_pool(key_array.span(), {.hotness = 1}, session.rows_in(pooled));
  });
  CHECK(rig.table.counters() == Counters{});
  Values expected = values_of(keys);
  for (int replay = 0; replay < 2; ++replay) {
    graph.launch(session.stream());
    CHECK(session.read_rows(rows) == expected);
    CHECK(session.read_rows(pooled) == expected);
    session.accumulate(key_range(0, 100), Values(100, 1000));
    for (float& value : expected) value += 1000;
  }
  CHECK(rig.table.counters().keys() == 4 * count);
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("a replayed graph sees updates") {
  check_replays_see_updates(1);
  check_replays_see_updates(4096);
}

TEST_CASE("large: a replayed graph of a million keys sees updates") {
  check_replays_see_updates((1 << 20) + 1);
}

TEST_CASE("a replayed graph learns, follows set_heuristic, reports faults and outlives growth") {
  Rig rig(kGpu, 100);
  Session& session = rig.session;
  const auto keys = session.array(KeyList(3));
  const auto rows = session.row_array(Values(3));
  const CapturedGraph graph(session.stream(),
                            [&] { session.context().find(keys.span(), session.rows_in(rows)); });
  const auto replay = [&](const KeyList& batch) {
    keys.write(batch);
    graph.launch(session.stream());
    session.context().wait();
    CHECK(session.read_rows(rows) == values_of(batch));
  };
  replay({1, 2, 3});
  replay({1, 2, 4});
  CHECK(rig.table.counters().hits == 2);
  session.context().set_heuristic({HeuristicKind::never});
  replay({5, 6, 7});
  CHECK(rig.table.size() == 4);
  session.find(KeyList(2 * rig.table.config().max_batch, 1));
  session.context().set_heuristic({HeuristicKind::always});
  replay({5, 6, 7});
  CHECK(rig.table.size() == 7);
  CHECK_THROWS_WITH_AS(replay({1, 100, 2}), doctest::Contains("key 100 at position 1"), DataError);
}

TEST_CASE("what cannot be captured is refused, and the context still works") {
  Rig rig(kGpu, 100, small_config({EngineKind::gpu, false}));
  Session& session = rig.session;
  const auto keys = session.array(KeyList(1000, 1));
  const auto rows = session.row_array(Values(1000));
  const auto find = [&] { session.context().find(keys.span(), session.rows_in(rows)); };
  CHECK_REFUSED(CapturedGraph(session.stream(), find), "modify_on_gpu");
  CHECK(session.find({1, 2}).rows == Values{1, 2});
}

// "large" keeps it from tools that make launches synchronous.
TEST_CASE("large: no call with device buffers waits for its stream") {
  for (const int threads : {0, 2}) {
    Config config = small_config(kGpu);
    config.host_threads = threads;
    Rig rig(kGpu, 100, config);
    Session& session = rig.session;
    Context& context = session.context();
    const auto keys = session.array(key_range(0, 100));
    const auto mask = session.array(std::vector<std::uint64_t>(2));
    const auto array = session.row_array(Values(100));
    const Rows rows = session.rows_in(array);
    const auto call_everything = [&] {
      context.find(keys.span(), rows);
      context.find_and_pool(keys.span(), {.hotness = 1}, rows);
      context.insert(keys.span(), rows);
      context.update(keys.span(), rows);
      context.update_accumulate(keys.span(), rows, Dtype::float32);
      context.erase(keys.span());
      context.insert_from_uvm(keys.span());
      context.set_heuristic({HeuristicKind::fsm});
      context.clear();
      context.peek(keys.span(), rows, mask.span());
    };
    call_everything();
    context.wait();
    Blockage blockage(session.stream());
    call_everything();
    CHECK(rig.table.counters().batches == 2);
    CHECK(context.counters().batches == 2);
    CHECK(blockage.release());
    CHECK(rig.backing.values() == values_of(key_range(0, 100, 4)));
  }
}

TEST_CASE("large: a private stream, or set_stream, keeps operations in call order") {
  for (const bool is_private : {true, false}) {
    const OwnedStream shared;
    Rig rig(kGpu, 8, small_config(kGpu),
            {.private_stream = is_private ? std::optional(shared.get()) : std::nullopt});
    Session& first = rig.session;
    Session second(rig.table);
    const auto key = first.array(KeyList{3});
    const auto row = first.row_array({30});
    const auto found = second.row_array({kUntouched});
    first.update({2}, {20});
    second.find({2});

    Blockage blockage(first.stream());
    first.context().update(key.span(), first.rows_in(row));
    if (!is_private) first.context().set_stream(second.stream());
    (is_private ? second : first).context().find(key.span(), second.rows_in(found));
    CHECK(blockage.release());
    CHECK(second.read_rows(found) == Values{30});
    first.context().set_stream(first.stream());
  }
}

TEST_CASE("small lookups whose keys are the last one's rows learn as the reference does") {
  constexpr std::size_t kRows = 9000;
  KeyList successors(kRows);
  for (std::size_t row = 0; row < kRows; ++row)
    successors[row] = static_cast<std::int64_t>(random_bits(0, row) % kRows);
  const auto follow_chains = [&](const Mode& mode, std::size_t batch) {
    const Table table(
        {.capacity = 2048, .row_size_in_bytes = sizeof(std::int64_t), .host_threads = 0},
        {.engine = mode.engine, .backing = {{.rows = rows_of(host_span(successors), 1)}}});
    std::array sessions{Session(table), Session(table)};
    const std::array keys{sessions[0].array(key_range(0, batch)),
                          sessions[0].array(KeyList(batch))};
    for (const std::size_t turn : {0, 1, 0}) {
      Context& context = sessions[turn].context();
      for (std::size_t call = 0; call < 12; ++call)
        context.find(keys[call % 2].span(), rows_of(keys[1 - call % 2].span(), 1));
      context.wait();
    }
    return std::tuple(keys[0].read(), sessions[0].context().image(), table.counters());
  };
  for (const std::size_t batch : {1, 17, 449, 2048, 2049}) {
    CAPTURE(batch);
    CHECK((follow_chains(kGpu, batch) == follow_chains({EngineKind::reference}, batch)));
  }
}

TEST_CASE("large: full grids and single blocks contend for the table without deadlock") {
  constexpr int kRounds = 50;
  struct Caller {
    Caller(const Table& table, const KeyList& batch)
        : session(table),
          keys(session.array(batch)),
          rows(session.row_array(Values(batch.size()))),
          expected(values_of(batch)) {}
    Session session;
    Array<std::int64_t> keys;
    Array<float> rows;
    Values expected;
  };
  Config config = small_config(kGpu);
  config.max_batch = 200'000;
  config.host_threads = 2;
  Rig rig(kGpu, config.max_batch, config);
  std::list<Caller> callers;
  for (const std::size_t count : {200'000, 8, 8, 2000, 200'000})
    callers.emplace_back(rig.table, key_range(0, count));
  std::uint64_t keys = 0;
  for (int round = 0; round < kRounds; ++round) {
    for (Caller& caller : callers) {
      for (int call = 0; call < (caller.expected.size() < 100 ? 10 : 1); ++call) {
        caller.session.context().find(caller.keys.span(), caller.session.rows_in(caller.rows));
        keys += caller.expected.size();
      }
    }
  }
  for (Caller& caller : callers) CHECK(caller.session.read_rows(caller.rows) == caller.expected);
  CHECK(rig.table.counters().keys() == keys);
}

TEST_CASE("large: many keys in ordinary memory are read in stream order, and the call waits") {
  Config config = small_config(kGpu);
  config.host_threads = 3;
  Rig rig(kGpu, 1000, config);
  Session& session = rig.session;
  for (const std::size_t count : {40001, 100003, 50000}) {
    struct Batch {
      KeyList keys;
      KeyList later;
    } batch{KeyList(count), KeyList(count)};
    for (std::size_t i = 0; i < count; ++i)
      batch.later[i] = static_cast<std::int64_t>(mix64(count + i) % 1000);
    const auto write_keys = [](void* pointer) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      auto& [keys, later] = *static_cast<Batch*>(pointer);
      std::ranges::copy(later, keys.begin());
    };
    const auto rows = session.row_array(Values(count));
    check_cuda(cudaLaunchHostFunc(session.stream(), write_keys, &batch), "writing keys");
    session.context().find(host_span(batch.keys), session.rows_in(rows));
    CHECK(cudaStreamQuery(session.stream()) == cudaSuccess);
    CHECK(session.read_rows(rows) == values_of(batch.later));
  }
}

TEST_CASE("large: host threads move rows in the pipelined mode, and in no direct one") {
  for (const KernelMode kernel : {KernelMode::direct, KernelMode::sorted, KernelMode::pipelined}) {
    Config config = small_config(kGpu);
    config.kernel_mode_type = kernel;
    config.host_threads = 2;
    Rig rig(kGpu, 4096, config);
    const KeyList keys = key_range(0, 4096);
    const bool threaded = kernel == KernelMode::pipelined;
    // The GPU reads in place what sleeping threads are late for.
    for (int i = 0; i < (threaded ? 1000 : 3) && rig.table.status().rows_moved_by_threads == 0;
         ++i) {
      CHECK(rig.session.find(keys).rows == values_of(keys));
    }
    CHECK((rig.table.status().rows_moved_by_threads > 0) == threaded);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace hotrow::test
