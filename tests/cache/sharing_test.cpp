#include <cuda.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <future>
#include <list>
#include <thread>

#include "cache/rig.hpp"
#include "hostsim/verify/graph.hpp"
#include "hostsim/verify/resident_kernel.hpp"
#include "hotrow/memory/cuda_check.hpp"
#include "support/counting_allocator.hpp"

// The gpu engine beside other kernels, graphs and caches.
namespace hotrow::test {
namespace {

using namespace std::chrono_literals;

constexpr Mode kGpu{EngineKind::gpu};
constexpr std::size_t kKeys = 1 << 18;

Config threaded_config(int threads = 2) {
  Config config = small_config(kGpu);
  config.capacity = 1 << 14;
  config.host_threads = threads;
  return config;
}

/// Every kind of operation on large batches, with buffers that are made beforehand.
class Workout {
 public:
  explicit Workout(Session& session, std::size_t count = kKeys)
      : session_(session),
        batch_(key_range(0, count)),
        keys_(session.array(batch_)),
        rows_(session.row_array(Values(count))),
        ones_(session.row_array(Values(count, 1))) {}

  void run(Context& context) const {
    const Rows rows = session_.rows_in(rows_);
    context.find(keys_.span(), rows);
    context.insert(keys_.span(), rows);
    context.update(keys_.span(), rows);
    Ticket ticket = context.start(keys_.span());
    context.update_accumulate(keys_.span(), session_.rows_in(ones_), Dtype::float32);
    context.erase(keys_.span());
    context.insert_from_uvm(keys_.span());
    context.find(keys_.span().slice(0, 1000), rows);
    context.clear();
    context.commit_find_and_pool(ticket, {.hotness = 1}, rows);
    context.wait();
  }

  bool has_right_rows() const {
    return session_.read_rows(rows_) == values_of(key_range(1, batch_.size()));
  }

 private:
  Session& session_;
  KeyList batch_;
  Array<std::int64_t> keys_;
  Array<float> rows_;
  Array<float> ones_;
};

template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault),
             name);
  REQUIRE(reinterpret_cast<Function*>(function)(arguments...) == CUDA_SUCCESS);
}
#define CALL_DRIVER(name, ...) call_driver<decltype(name)>(#name, __VA_ARGS__)

TEST_SUITE_BEGIN("gpu");

TEST_CASE("large: every operation finishes beside a resident kernel, however little it leaves") {
  int multiprocessors = 0;
  check_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0),
             "counting");
  for (const int blocks : {1, multiprocessors - 1}) {
    CAPTURE(blocks);
    Rig rig(kGpu, kKeys, threaded_config());
    const Workout workout(rig.session);
    ResidentKernel resident(blocks, 10s);
    workout.run(rig.session.context());
    CHECK(resident.stop());
    CHECK(workout.has_right_rows());
  }
}

TEST_CASE("large: every operation runs on a green context of 32 multiprocessors") {
  Rig rig(kGpu, kKeys, threaded_config());
  CUdevResource all{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUstream stream = nullptr;
  CALL_DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  CALL_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &all, nullptr, 0, 32);
  CALL_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
  CALL_DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  CALL_DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
  const Workout workout(rig.session);
  {
    Context context = rig.table.make_context(stream);
    workout.run(context);
  }
  CHECK(workout.has_right_rows());
  cudaStreamDestroy(stream);
  CALL_DRIVER(cuGreenCtxDestroy, green);
}

/// A graph of one lookup, on buffers and a stream of its own.
struct Replayer {
  Replayer(Session& session, const KeyList& batch, bool by_ticket)
      : keys(session.array(batch)),
        rows(session.row_array(Values(batch.size()))),
        graph(session.stream(), [&] {
          Context& context = session.context();
          if (!by_ticket) return context.find(keys.span(), session.rows_in(rows));
          const Ticket dropped = context.start(keys.span());
          Ticket ticket = context.start(keys.span());
          context.commit_find(ticket, session.rows_in(rows));
        }) {}

  void replay(int times) const {
    while (times-- > 0) graph.launch(stream.get());
    synchronize(stream.get());
  }

  Array<std::int64_t> keys;
  Array<float> rows;
  CapturedGraph graph;
  OwnedStream stream;
};

TEST_CASE("large: graphs are replayed from many threads, beside the context that captured them") {
  constexpr int kReplays = 40;
  Rig rig(kGpu, kKeys, threaded_config(0));
  std::list<Replayer> replayers;
  std::uint64_t keys = 0;
  for (const std::size_t count : {8, 2000, 50'000, 50'001, 100'000, 9}) {
    replayers.emplace_back(rig.session, key_range(0, count), count % 2 == 1);
    keys += kReplays * count;
  }
  std::list<std::future<void>> running;
  for (const Replayer& replayer : replayers)
    running.push_back(std::async(std::launch::async, [&] { replayer.replay(kReplays); }));
  const KeyList own = key_range(7, 30'000);
  for (int call = 0; call < 5; ++call) CHECK(rig.session.find(own).rows == values_of(own));
  for (std::future<void>& each : running) each.get();
  for (const Replayer& replayer : replayers)
    CHECK(rig.session.read_rows(replayer.rows) == values_of(replayer.keys.read()));
  CHECK(rig.table.counters().keys() == keys + 5 * own.size());
}

TEST_CASE("large: replays wake the host threads, which nap in between") {
  Rig rig(kGpu, kKeys, threaded_config());
  const Replayer replayer(rig.session, key_range(0, kKeys), false);
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(500ms);
  // Threads that went on polling would take a whole second.
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 10);
  for (int i = 0; i < 100 && rig.table.status().rows_moved_by_threads == 0; ++i)
    replayer.replay(10);
  CHECK(rig.table.status().rows_moved_by_threads > 0);
  CHECK(rig.session.read_rows(replayer.rows) == values_of(key_range(0, kKeys)));
}

TEST_CASE("large: caches share one pool of host threads") {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  std::list<Rig> rigs;
  std::ptrdiff_t with_one = 0;
  for (int cache = 0; cache < 4; ++cache) {
    const KeyList keys = key_range(0, 5000);
    CHECK(rigs.emplace_back(kGpu, 5000, threaded_config(3)).session.find(keys).rows ==
          values_of(keys));
    if (cache == 0) with_one = threads();
  }
  CHECK(threads() == with_one);
}

TEST_CASE("a table may be made, used and dropped while another is being captured") {
  for (const bool modify_on_gpu : {true, false}) {
    Rig rig(kGpu, 100);
    const auto keys = rig.session.array(KeyList{3});
    const auto rows = rig.session.row_array({0});
    Values table(400, 1);
    const auto make_context = [&] {
      return Table(small_config({EngineKind::gpu, modify_on_gpu}),
                   {.backing = {read_only_table(rows_of(host_span(table), 4))}})
          .make_context(rig.session.stream());
    };
    std::optional<Context> old = make_context();
    const CapturedGraph graph(rig.session.stream(), [&] {
      old.reset();
      old = make_context();
      rig.session.context().find(keys.span(), rig.session.rows_in(rows));
    });
    graph.launch(rig.session.stream());
    CHECK(rig.session.read_rows(rows) == Values{3});
  }
}

TEST_CASE("scratch on demand follows the batches, and that of a dead graph is used again") {
  Config config = threaded_config();
  config.row_size_in_bytes = 8 << 10;
  config.capacity = 64;
  config.max_batch = 1 << 16;
  const auto allocator = std::make_shared<CountingAllocator>();
  Rig rig(kGpu, 100, config, {.allocator = allocator, .scratch_on_demand = true});
  const std::size_t cache = allocator->bytes();
  std::list<Replayer> graphs;
  std::list<Session> sessions;
  for (std::size_t keys = 1; keys <= 8; ++keys)
    graphs.emplace_back(rig.session, key_range(0, keys), false).replay(1);
  while (sessions.size() < 4) sessions.emplace_back(rig.table).find(key_range(0, 64));
  CHECK(allocator->bytes() - cache < 16 << 20);

  const std::size_t before = allocator->bytes();
  graphs.clear();
  std::this_thread::sleep_for(100ms);  // CUDA reports a graph's end from a thread of its own.
  graphs.emplace_back(rig.session, key_range(0, 8), false).replay(2);
  CHECK(rig.session.read_rows(graphs.back().rows) == values_of(key_range(0, 8)));
  CHECK(allocator->bytes() == before);
}

TEST_SUITE_END();

}  // namespace
}  // namespace hotrow::test
