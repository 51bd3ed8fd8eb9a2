#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>
#include <vector>

#include "hostsim/workload/workload.hpp"
#include "hotrow/admin/client.hpp"
#include "hotrow/admin/server.hpp"
#include "support/command.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {

/// Rows of one float, which is the row's number.
inline std::vector<float> numbered_rows(std::size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

/// A cache over numbered rows, and skewed traffic for it.
struct LiveCache {
  static constexpr std::size_t kBatch = 2048;

  explicit LiveCache(std::size_t capacity = 1024, std::size_t rows = 20000,
                     EngineKind engine = EngineKind::cpu)
      : values(numbered_rows(rows)),
        table({.capacity = capacity, .row_size_in_bytes = 4, .value_dtype = Dtype::float32},
              {.engine = engine, .backing = {writable_table(rows_of(host_span(values), 1))}}),
        generator(Workload{.rows = rows, .alpha = 1.05, .batch = kBatch}.generator()) {}

  void look_up(std::size_t batches) {
    for (; batches > 0; --batches) {
      generate_keys(generator, next_batch++, ids);
      context.find(keys(), rows_of(host_span(output), 1));
    }
  }
  Keys keys() const {
    return host_span(reinterpret_cast<const std::int64_t*>(ids.data()), ids.size());
  }

  std::vector<float> values;
  Table table;
  Context context = table.make_context();
  KeyGenerator generator;
  std::uint64_t next_batch = 0;
  std::vector<RowId> ids = std::vector<RowId>(kBatch);
  std::vector<float> output = std::vector<float>(kBatch);
};

/// A server in a folder of its own, and a client of it.
struct Operator {
  explicit Operator(const Table& table)
      : Operator(std::vector{admin::NamedTable{"default", table}}) {}
  explicit Operator(const std::vector<admin::NamedTable>& tables)
      : server(tables, {.socket = folder.path("socket"), .log = nullptr}) {}

  json ask(const std::string& line) { return json::parse(client.request(line)); }

  json run(const std::string& line) {
    const json reply = ask(line);
    REQUIRE_MESSAGE(reply["ok"] == true, line, ": ", reply.dump());
    return reply;
  }

  std::string refusal(const std::string& line) { return ask(line).value("error", "(accepted)"); }

  TemporaryFolder folder;
  admin::Server server;
  admin::Client client{{.socket = folder.path("socket")}};
};

/// Replays on the cpu engine beside the reference, and compares each batch's hits with the live
/// ones.
inline json verified_replay(const std::string& path) {
  return report_of({"replay", path, "--engine", "cpu", "--verify"});
}

/// The limit only ends a test that has failed.
template <class Condition>
bool eventually(Condition condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

}  // namespace hotrow::test

#define CHECK_HAS(text, part) CHECK(doctest::String((text).c_str()) == doctest::Contains(part))
