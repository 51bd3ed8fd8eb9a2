#include <thread>

#include "cache/rig.hpp"
#include "hotrow/spec/error.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

TEST_CASE("a child can use tables in which other threads were working at the fork") {
  for (const EngineKind engine : {EngineKind::cpu, EngineKind::reference}) {
    const KeyList keys = key_range(0, 256);
    Values weights(keys.size() * 4);
    const TableOptions options{engine, {writable_table(rows_of(host_span(weights), 4))}};
    const Table table(small_config({}), options);
    const Table alias(small_config({}), options);
    const auto found_in = [&](const Table& cache) {
      Values rows(weights.size());
      cache.make_context().find(host_span(keys), rows_of(host_span(rows), 4));
      return rows;
    };
    const auto add_one = [&] {
      const Values ones(weights.size(), 1);
      table.make_context().update_accumulate(host_span(keys), rows_of(host_span(ones), 4),
                                             Dtype::float32);
    };
    const auto repeating = [](auto work) {
      return std::jthread([=](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::yield()) work();
      });
    };
    const std::jthread threads[] = {repeating(add_one), repeating([&] { found_in(table); }),
                                    repeating([&] { found_in(alias); })};
    for (int round = 0; round < 15; ++round) {
      REQUIRE(holds_in_child([&] {
        const bool whole = found_in(alias) == Values(weights.size(), weights[0]);
        add_one();
        return whole && found_in(table) == weights && found_in(alias) == weights;
      }));
    }
  }
}

TEST_CASE("a child is refused a table on the GPU, and can drop it" * doctest::test_suite("gpu")) {
  for (const bool modify_on_gpu : {true, false}) {
    const Mode mode{EngineKind::gpu, modify_on_gpu};
    Config config = small_config(mode);
    config.host_threads = 2;
    std::optional<Rig> rig(std::in_place, mode, 8, config);
    const auto is_refused = [](const auto& call) {
      try {
        call();
      } catch (const GpuError& error) {
        return std::string_view(error.what()).find("fork") != std::string_view::npos;
      }
      return false;
    };
    CHECK(holds_in_child([&] {
      const bool refused = is_refused([&] { rig->session.context().clear(); }) &&
                           is_refused([&] { rig->session.context().wait(); }) &&
                           is_refused([&] { rig->table.make_context(); }) &&
                           is_refused([&] { rig->table.status(); }) &&
                           is_refused([&] { Table(config, {EngineKind::gpu}); });
      rig.reset();
      return refused && Rig({}, 8).session.find({3}).rows == Values{3};
    }));
    CHECK(rig->session.find({3}).rows == Values{3});
  }
}

}  // namespace
}  // namespace hotrow::test
