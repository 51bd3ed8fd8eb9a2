#include <filesystem>

#include "hostsim/replay/digest.hpp"
#include "hostsim/replay/player.hpp"
#include "hostsim/replay/seeded_rows.hpp"
#include "hotrow/spec/error.hpp"
#include "support/real_traces.hpp"
#include "support/wrong_engine.hpp"

namespace hotrow::test {
namespace {

constexpr std::string_view kWorkload = "rows: 5000\nbatch: 512\nbatches: 40\n";

/// Checks that `engine` agrees with the reference, verified or not, and returns its report.
json replay_alike(const Words& words, const std::string& engine) {
  CAPTURE(words[0]);
  const Words replay = Words{"replay"} + words;
  const json reference = report_of(replay + Words{"--engine", "reference"});
  json report;
  for (const Words& more : {Words{}, Words{"--verify"}}) {
    report = report_of(replay + more + Words{"--engine", engine});
    CHECK(report["engine"] == engine);
    for (const char* field : {"keys", "hits", "fetched_rows", "digest", "mismatches"}) {
      CHECK(report[field] == reference[field]);
    }
  }
  return report;
}

struct RecordingPlan {
  bool backed = true;
  /// The entry whose hits are falsified, and the one that is left out.
  std::uint64_t falsified = UINT64_MAX;
  std::uint64_t dropped = UINT64_MAX;
};

constexpr int kRecordedLookups = 24;

/// Records a warm cache through every kind of operation.
std::string record(const TemporaryFolder& folder, const RecordingPlan& plan) {
  constexpr std::size_t kKeys = 64;
  constexpr std::size_t kRowBytes = 12;
  const HostTable rows = seeded_table(400, kRowBytes);
  const HostTable buffer = seeded_table(kKeys, kRowBytes);
  TableOptions options{.engine = EngineKind::cpu};
  io::TraceHeader header{.recorded = true};
  std::vector<std::size_t> ends;
  if (plan.backed) {
    options.backing = {writable_table(rows.rows().slice(0, 150)),
                       writable_table(rows.rows().slice(150, 250))};
    header.tables = {{"users", 150}, {"items", 250}};
    ends = {20, kKeys};
  }
  const Table table({.capacity = 64,
                     .row_size_in_bytes = kRowBytes,
                     .value_dtype = Dtype::float32,
                     .invalid_key = 7},
                    options);
  header.config = table.config();
  Context context = table.make_context();
  const std::string path = folder.path("recording.hotrow");
  io::TraceWriter writer(path, header, io::IfExists::replace);

  std::vector<std::int64_t> ids(kKeys);
  const Keys keys{host_span(ids), ends};
  const std::vector<std::int64_t> offsets{0, 0, 5, kKeys};
  for (int round = -4; round < kRecordedLookups; ++round) {
    if (round == 0) writer.write(context.start_journal(1 << 20));
    for (std::size_t i = 0; i < kKeys; ++i) {
      ids[i] = static_cast<std::int64_t>(random_bits(round, i) % 100) - (plan.backed ? 0 : 50);
    }
    std::uint64_t mask = 0;
    if (plan.backed && round % 3 == 1) {
      context.find_and_pool(keys, {.offsets = host_span(offsets)}, buffer.rows());
    } else {
      context.find(keys, buffer.rows(), host_span(&mask, 1));
    }
    if (round % 4 == 0)
      plan.backed ? context.insert_from_uvm(keys) : context.insert(keys, buffer.rows());
    if (round % 5 == 1) context.update(keys, buffer.rows());
    if (round % 5 == 2) context.update_accumulate(keys, buffer.rows(), Dtype::float32);
    if (round == 6) context.erase(keys);
    if (round == 9) context.set_heuristic({.kind = HeuristicKind::threshold});
    if (round == 15) context.clear();
  }
  for (JournalEntry& entry : table.read_journal().entries) {
    entry.hits += entry.sequence == plan.falsified ? 1 : 0;
    if (entry.sequence != plan.dropped) writer.write(entry);
  }
  writer.finish();
  return path;
}

void check_every_kind_of_trace(const std::string& engine) {
  const TemporaryFolder folder;
  const std::string plain = folder.write("plain.yaml", kWorkload);
  const json report = replay_alike({plain}, engine);
  CHECK(report["keys"] == 512 * 40);
  CHECK(report["capacity"] == 496);
  CHECK(report["hits"].get<int>() + report["misses"].get<int>() == report["keys"]);
  CHECK(report["digest"] !=
        replay_alike({plain, "--row-bytes", "6", "--batch", "100"}, engine)["digest"]);
  replay_alike(
      {folder.write("pooled.yaml", concat(kWorkload, "bag: 8")), "--dtype", "quint8_rowwise_f16"},
      engine);
  replay_alike({"traces/samples/columns.npy", "--key-columns", "1-2"}, engine);
  if (HOTROW_ARROW != 0)
    replay_alike({"traces/samples/clicks.parquet", "--key-columns", "items"}, engine);
  for (const bool backed : {true, false}) {
    CHECK(replay_alike({record(folder, {backed})}, engine)["live_batches_checked"] ==
          kRecordedLookups);
  }
}

TEST_CASE("every kind of trace replays alike on cpu and reference") {
  check_every_kind_of_trace("cpu");
}

TEST_CASE("every kind of trace replays alike on the GPU" * doctest::test_suite("gpu")) {
  check_every_kind_of_trace("gpu");
  // Several groups of steps, and more output than one pile holds.
  replay_alike({"traces/workloads/demo.yaml", "--row-bytes", "256"}, "gpu");
}

TEST_CASE("real traces replay alike on the best engine" * doctest::test_suite("traces")) {
  for_each_real_trace([](const Words& trace, const json& known) {
    if (known["keys"] > 1'500'000 || !known.contains("batched")) return;
    const Words words = trace + Words{"--capacity", known["batched"]["capacity"].dump()};
    const json report = replay_alike(words, gpu_available() ? "gpu" : "cpu");
    CHECK(report["keys"] == known["keys"]);
    const json swept = report_of(Words{"sweep", "--policies", "adaptive"} + words);
    CHECK(swept["results"][0]["fetched_rows"] == report["fetched_rows"]);
  });
}

TEST_CASE("sparse ids get rows, and none is padding") {
  const TemporaryFolder folder;
  const std::string path = folder.write("ids.txt", "-1\n18446744073709551614\n0\n-1\n0\n5\n");
  const json report = replay_alike({path, "--batch", "3"}, "cpu");
  CHECK(report["table_rows"] == 4);
  CHECK(report["hits"] == 2);
  CHECK(report["fetched_rows"] == 4);

  PlayableTrace trace([&] { return open_trace({path}); });
  std::filesystem::remove(path);
  for (int loop = 0; loop < 2; ++loop) {
    Batch batch;
    REQUIRE(trace.open()->read(batch));
    CHECK(batch.ids == std::vector<RowId>{0, 1, 2, 0, 2, 3});
  }
}

TEST_CASE("a recording's hits are compared for as long as they must agree") {
  const TemporaryFolder folder;
  const Outcome outcome = run({"replay", record(folder, {.falsified = 2}), "--verify"});
  CHECK(outcome.status == cli::kMismatch);
  CHECK(outcome.out.c_str() == doctest::Contains("batch 3: "));
  CHECK(outcome.out.c_str() == doctest::Contains("the live cache had"));

  const auto checked = [&](const RecordingPlan& plan, const Words& more) {
    return report_of(Words{"replay", record(folder, plan), "--verify"} +
                     more)["live_batches_checked"];
  };
  CHECK(checked({.dropped = 3}, {}) == 2);
  for (const bool backed : {true, false}) {
    CHECK(checked({backed}, {"--capacity", "32"}) == 0);
    CHECK(checked({backed}, {"--batch", "50"}) == 0);
    CHECK(checked({backed}, {"--set", "heuristic.kind=always"}) == 0);
  }
}

TEST_CASE("a saved fuzz case replays") {
  for (const auto& file : std::filesystem::directory_iterator("traces/failures")) {
    if (file.path().extension() != ".json") continue;
    CHECK(report_of({"replay", file.path(), "--engine", "cpu"})["steps"] > 0);
  }
}

TEST_CASE("one wrong bit changes the digest, and verification names its batch, key and byte") {
  const TemporaryFolder folder;
  const std::string path = folder.write("plain.yaml", kWorkload);
  const auto flip_in_fourth = [lookups = 0](EngineContext& right, const Lookup& lookup) mutable {
    right.lookup(lookup);
    if (++lookups == 4) lookup.output[5][12] ^= std::byte{1};
  };
  const EngineWrapper wrong = sabotaged({.lookup = flip_in_fourth});
  const auto replay = [&](bool verify, const EngineWrapper& wrap) {
    const auto trace = open_trace({path});
    return Player(trace->info(), {.capacity = 4096, .row_size_in_bytes = 32},
                  {.engine = EngineKind::cpu, .verify = verify, .wrap = wrap})
        .replay(*trace);
  };
  CHECK(replay(false, wrong).digest != replay(false, nullptr).digest);
  const std::optional<Mismatch> mismatch = replay(true, wrong).mismatch;
  REQUIRE(mismatch);
  CHECK(mismatch->batch == 3);
  const auto key = parse_workload(kWorkload).generator()(3, 5);
  CHECK(mismatch->message.c_str() ==
        doctest::Contains(concat("key ", key, " at position 5, byte 12").c_str()));
}

TEST_CASE("the digest depends on the rows' order, and not on their grouping") {
  const HostTable table = seeded_table(10, 22);
  const Rows rows = table.rows();
  const std::uint64_t whole = digest_on_host({rows});
  CHECK(whole == digest_on_host({rows.slice(0, 3)}) + digest_on_host({rows.slice(3, 7), 3}));
  CHECK(whole != digest_on_host({rows.slice(3, 7)}) + digest_on_host({rows.slice(0, 3), 7}));
  rows[9][21] ^= std::byte{1};
  CHECK(whole != digest_on_host({rows}));
}

TEST_CASE("replay and plan name the cause of bad input") {
  const TemporaryFolder folder;
  const Words replay{"replay", folder.write("plain.yaml", kWorkload)};
  check_bad_input({"replay", folder.path("missing")}, "missing");
  check_bad_input({"replay", folder.write("empty", "")}, "empty");
  check_bad_input(replay + Words{"--cache-size", "100"}, "the least that works");
  check_bad_input(replay + Words{"--capacity", "64", "--cache-size", "1MiB"}, "not both");
  check_bad_input(replay + Words{"--config", folder.write("typo.yaml", "cache_sise: 1")},
                  "cache_size");
  check_bad_input(replay + Words{"--set", "seed"}, "KEY=VALUE");
  check_bad_input(replay + Words{"--row-bytes", "7"}, "even");
  check_bad_input({"replay", folder.write("huge.yaml", "rows: 1000G\ncache_size: 1MiB")},
                  "does not fit");
  if (!gpu_available()) check_bad_input(replay + Words{"--engine", "gpu"}, "no GPU");
  check_bad_input({"plan"}, "row_size_in_bytes");
}

TEST_CASE("without uvm_num_rows, plan gives no less than tables of any size take") {
  for (const char* settings :
       {"max_batch=65536", "modify_on_gpu=false", "data_storage_on_host=true,max_batch=1000000"}) {
    for (const char* size : {"1MiB", "256MiB"}) {
      const Words plan{"plan", "--row-bytes", "8192", "--cache-size", size, "--contexts", "9"};
      const json bound = report_of(plan + Words{"--dtype", "float16", "--set", settings})["total"];
      CHECK(report_of(plan + Words{"--set", settings})["total_for_any_dtype"] == bound);
      for (std::size_t rows = 1; rows < std::size_t{1} << 40; rows *= 11) {
        const json exact =
            report_of(plan + Words{"--dtype", "float16", "--set",
                                   settings + (",uvm_num_rows=" + std::to_string(rows))});
        for (const char* space : {"device_bytes", "pinned_bytes"})
          CHECK(bound[space] >= exact["total"][space]);
      }
    }
  }
}

TEST_CASE("plan prints the library's prediction") {
  const TemporaryFolder folder;
  const std::string config = folder.write(
      "cache.yaml", "cache_size: 64MiB\nrow_size_in_bytes: 256\nuvm_num_rows: 1000000");
  const MemoryPlan plan =
      plan_memory({.cache_size = 64 << 20, .row_size_in_bytes = 256, .uvm_num_rows = 1'000'000});
  const json report = report_of({"plan", "--config", config, "--contexts", "3"});
  CHECK(report["capacity"] == plan.capacity);
  CHECK(report["total"]["device_bytes"] == plan.table.device + 3 * plan.each_context.device);
  CHECK(report_of({"plan", "--config", config, "--capacity", "10%"})["capacity"] == 100'000);
}

}  // namespace
}  // namespace hotrow::test
