#include "hostsim/bench/bench.hpp"

#include <algorithm>
#include <stdexcept>

#include "hostsim/bench/cases.hpp"
#include "hostsim/map/map_bench.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::bench {
namespace {

struct Case {
  std::string group;
  std::string name;
  std::function<Result(Rig&)> run;
  bool needs_gpu = false;
};

Result time_with_threads(Rig& rig, int threads) {
  Layout layout = rig.steady_layout();
  layout.config.host_threads = threads;
  return time_from_warm(rig, layout);
}

std::vector<Case> lookup_cases() {
  const auto churn = [](Rig& rig) {
    Layout layout = rig.steady_layout();
    layout.workload.drift_period = rig.scale().batches * 2 / 3;
    return time_from_cold(rig, layout);
  };
  const auto skewed = [](std::size_t row_bytes, double cache_share, double alpha) {
    return [=](Rig& rig) {
      return time_from_cold(rig, rig.skewed_layout(row_bytes, cache_share, alpha));
    };
  };
  const auto ahead = [](Rig& rig) {
    Settings settings = rig.settings();
    settings.tickets = 2;
    return rig.run_with(settings,
                        [](Rig& with) { return time_from_warm(with, with.steady_layout()); });
  };
  return {
      {"lookups", "steady", time_steady},
      {"lookups", "narrow", skewed(128, 0.02, 1.05)},
      {"lookups", "skewed", skewed(512, 0.1, 1.2)},
      {"lookups", "churn", churn},
      {"lookups", "cold", time_first_batches},
      {"lookups", "pooled", [](Rig& rig) { return time_pooled(rig); }},
      {"lookups", "steady-ahead", ahead},
      {"lookups", "steady-4-threads", [](Rig& rig) { return time_with_threads(rig, 4); }, true},
      {"lookups", "steady-no-threads", [](Rig& rig) { return time_with_threads(rig, 0); }, true}};
}

void add_corner_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, const std::function<void(Settings&)>& edit,
                       const std::function<Result(Rig&)>& run) {
    cases.push_back({"corners", name, [=](Rig& rig) {
                       Settings settings = rig.settings();
                       edit(settings);
                       return rig.run_with(settings, run);
                     }});
  };
  const auto warm = [](Rig& rig) { return time_from_warm(rig, rig.steady_layout()); };
  add("pinned-keys", [](Settings& edited) { edited.key_space = MemorySpace::pinned; }, warm);
  add("host-keys", [](Settings& edited) { edited.key_space = MemorySpace::host; }, warm);
  add("sparse-ids", [](Settings& edited) { edited.sparse_ids = true; }, warm);

  // Neither has much to learn.
  const auto brief = [](Rig& rig) {
    return time_from_cold(rig, rig.steady_layout(), rig.scale().warm_batch());
  };
  add("uniform", [](Settings& edited) { edited.alpha = 0; }, brief);
  add("one-hot-key", [](Settings& edited) { edited.alpha = 10; }, brief);

  const auto add_ragged = [&](const char* name, std::optional<Dtype> dtype) {
    add(
        name, [](Settings& edited) { edited.ragged = true; },
        [=](Rig& rig) { return time_pooled(rig, dtype); });
  };
  add_ragged("ragged", {});
  add_ragged("ragged-fp16", Dtype::float16);
  add_ragged("ragged-int8", Dtype::quint8_rowwise_f32);
  add_ragged("ragged-int4", Dtype::quint4_rowwise_f16);
}

void add_hits_cases(std::vector<Case>& cases) {
  const auto add = [&](std::string group, std::string name, HitsCase hits) {
    cases.push_back(
        {std::move(group), std::move(name), [=](Rig& rig) { return time_hits(rig, hits); }});
  };
  for (const std::size_t bytes : {32, 128, 512}) {
    add("hits", concat("hits-", bytes), {.row_bytes = bytes});
    add("hits", concat("hits-", bytes, "-learning"), {.row_bytes = bytes, .learning = true});
    add("hits", concat("hits-", bytes, "-sparse"), {.row_bytes = bytes, .sparse = true});
  }
  add("latency", "call-1k", {.row_bytes = 128, .learning = true, .small_batch = 1024});
}

void add_latency_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, std::size_t batch, std::size_t updated_rows) {
    cases.push_back(
        {"latency", name, [=](Rig& rig) { return time_latency(rig, batch, updated_rows); }});
  };
  add("latency-1k", 1024, 0);
  add("latency-16k", 16384, 0);
  add("latency-1k-updates", 1024, 16384);
}

void add_write_cases(std::vector<Case>& cases, bool modify_on_gpu) {
  const char* suffix = modify_on_gpu ? "" : "-host";
  const auto add = [&](const char* name, OperationKind kind, bool through) {
    const WriteCase write{kind, through, modify_on_gpu};
    cases.push_back({concat("writes", suffix), concat(name, suffix),
                     [=](Rig& rig) { return time_write(rig, write); }, !modify_on_gpu});
  };
  add("insert", OperationKind::insert, false);
  add("update", OperationKind::update, false);
  add("accumulate", OperationKind::update_accumulate, false);
  add("erase", OperationKind::erase, false);
  add("update-through", OperationKind::update, true);
  add("accumulate-through", OperationKind::update_accumulate, true);
  if (modify_on_gpu) cases.push_back({"writes", "insert-evict", time_insert_evict});
}

void add_admin_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, Company company) {
    cases.push_back({"admin", name, [=](Rig& rig) { return time_in_company(rig, company); }});
  };
  add("admin-none", Company::none);
  add("admin-server", Company::server);
  add("admin-64-clients", Company::crowd);
  add("admin-dashboard", Company::dashboard);
}

Result time_map_case([[maybe_unused]] const MapWorkload& workload) {
  MapTimings timings;
#if HOTROW_CUDA
  timings = time_map(workload);
#endif
  return {.keys = workload.keys,
          .calls = 1,
          .seconds = static_cast<double>(workload.keys) / timings.find_hit,
          .inserts_per_second = timings.insert,
          .misses_per_second = timings.find_miss,
          .mismatches = timings.mismatches};
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = lookup_cases();
  add_corner_cases(cases);
  add_hits_cases(cases);
  add_latency_cases(cases);
  add_admin_cases(cases);
  add_write_cases(cases, true);
  add_write_cases(cases, false);
  for (const MapWorkload& workload : kMapWorkloads) {
    cases.push_back(
        {"maps", std::string(workload.name), [=](Rig&) { return time_map_case(workload); }, true});
  }
  return cases;
}

struct Choice {
  const Case* chosen;
  bool by_name;
};

std::vector<Choice> choose(const std::vector<Case>& cases, const std::vector<std::string>& names) {
  std::vector<std::string_view> known;
  std::vector<Choice> choices;
  for (const Case& one : cases) {
    known.insert(known.end(), {one.name, one.group});
    if (names.empty()) choices.push_back({&one, false});
  }
  for (const std::string& spelling : names) {
    const std::string_view name = known[index_of_name("benchmark", spelling, known)];
    for (const Case& one : cases) {
      if (one.name == name || one.group == name) choices.push_back({&one, one.name == name});
    }
  }
  return choices;
}

}  // namespace

std::vector<CaseName> case_names() {
  std::vector<CaseName> names;
  for (const Case& one : all_cases()) names.push_back({one.group, one.name});
  return names;
}

void run(const std::vector<std::string>& names, const Settings& settings,
         const Listener& listener) {
  const std::vector<Case> cases = all_cases();
  Rig rig(settings, listener);
  const int device_id = rig.config(2).device_id;
  if (rig.on_gpu()) require_gpu(device_id);
  const DeviceScope device(device_id);
  bool ran_any = false;
  for (const auto [chosen, by_name] : choose(cases, names)) {
    try {
      require(rig.on_gpu() || !chosen->needs_gpu, "it needs the gpu engine");
      Result result = chosen->run(rig);
      result.name = chosen->name;
      listener.on_result(result);
      ran_any = true;
    } catch (const std::invalid_argument& error) {
      if (by_name) refuse(chosen->name, ": ", error.what());
      listener.on_skip(chosen->name, error.what());
    }
  }
  require(ran_any, "none of these benchmarks can run");
}

}  // namespace hotrow::bench
