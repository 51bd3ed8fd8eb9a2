#include "hotrow/spec/config.hpp"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "hotrow/spec/text.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow {
namespace {

using nlohmann::json;

Config parsed(const char* text, Config base = {.row_size_in_bytes = 16}) {
  from_json(json::parse(text), base);
  validate(base);
  return base;
}

TEST_CASE("an NVE config loads unchanged, with NVE's defaults") {
  const char* const defaults = R"({"device_id": 0, "cache_size": 0, "row_size_in_bytes": 16,
      "uvm_num_rows": 0, "max_modify_size": 1048576, "value_dtype": "unknown", "count_misses": true,
      "disable_uvm_update": false, "uvm_cpu_accumulate": true, "data_storage_on_host": false,
      "modify_on_gpu": true, "kernel_mode_type": 0, "kernel_mode_value": 0, "invalid_key": -1})";
  CHECK(parsed(defaults) == parsed("{}"));

  const char* const changed =
      R"({"device_id": 1, "cache_size": 4294967296, "row_size_in_bytes": 256,
      "uvm_num_rows": 1000, "max_modify_size": 512, "value_dtype": "float16", "count_misses": false,
      "disable_uvm_update": true, "uvm_cpu_accumulate": false, "data_storage_on_host": true,
      "modify_on_gpu": false, "kernel_mode_type": 2, "kernel_mode_value": 1024, "invalid_key": 0})";
  CHECK(parsed(changed) == Config{1, std::size_t{1} << 32, 0, 256, 1000, 512, Dtype::float16, false,
                                  true, false, true, false, KernelMode::sorted, 1024, 0});
}

TEST_CASE("our own keys load, and a config survives being written") {
  const Config config = parsed(R"({"capacity": "64k", "host_threads": 3, "max_batch": 1e3,
      "out_of_range": "Zero", "seed": 18446744073709551615, "heuristic": {"kind": "statistical",
      "half_life": 2.5, "margin": 1, "max_admissions": 2, "threshold": 0.5, "window": 3, "inserts": 4,
      "outliers": 5, "k": 6, "min_insert_interval": 7, "min_insert_size": 8, "max_rest": 9}})");
  CHECK(config ==
        Config{.capacity = 64'000,
               .row_size_in_bytes = 16,
               .heuristic = {HeuristicKind::statistical, 2.5, 1, 2, 0.5, 3, 4, 5, 6, 7, 8, 9},
               .host_threads = 3,
               .max_batch = 1000,
               .out_of_range = OutOfRange::zero,
               .seed = UINT64_MAX});
  CHECK(parsed(json(config).dump().c_str()) == config);
  CHECK(parsed(R"({"heuristic": "never"})").heuristic == Heuristic{HeuristicKind::never});
  const Config automatic =
      parsed(R"({"host_threads": "auto", "heuristic": {"half_life": "auto"}})", config);
  CHECK(automatic.host_threads == kAutomaticHostThreads);
  CHECK(automatic.heuristic.half_life == 0);
  CHECK(automatic.heuristic.window == 3);
}

TEST_CASE("an unknown name is refused with the nearest known one") {
  CHECK_REFUSED(parsed(R"({"row_size_bytes": 2})"), "did you mean 'row_size_in_bytes'");
  CHECK_REFUSED(parsed(R"({"modifyOnGpu": true})"), "did you mean 'modify_on_gpu'");
  CHECK_REFUSED(parsed(R"({"heuristic": {"halflife": 2}})"), "did you mean 'half_life'");
  CHECK_REFUSED(parsed(R"({"heuristic": "allways"})"), "did you mean 'always'");
  CHECK_REFUSED(parsed(R"({"value_dtype": "flaot32"})"), "did you mean 'float32'");
}

TEST_CASE("a bad value is refused by the name of its key") {
  for (const char* text :
       {R"({"row_size_in_bytes": 7})", R"({"row_size_in_bytes": 0})", R"({"cache_size": -1})",
        R"({"cache_size": "much"})", R"({"max_batch": 1.5})", R"({"max_modify_size": 0})",
        R"({"count_misses": 1})", R"({"kernel_mode_type": 4})", R"({"device_id": -1})",
        R"({"kernel_mode_value": 140737488355328})", R"({"host_threads": 257})",
        R"({"invalid_key": 9223372036854775808})", R"({"seed": null})", R"({"heuristic": []})",
        R"({"cache_size": 1000, "capacity": 16})",
        R"({"row_size_in_bytes": 6, "value_dtype": "float32"})",
        R"({"row_size_in_bytes": 8, "value_dtype": "quint8_rowwise_f32"})"}) {
    INFO(text);
    CHECK_REFUSED(parsed(text), json::parse(text).begin().key().c_str());
  }
  CHECK_REFUSED(parsed(R"({"heuristic": {"threshold": 1.5}})"), "heuristic.threshold");
  CHECK_REFUSED(parsed(R"({"heuristic": {"window": 65}})"), "heuristic.window");

  Config config;
  CHECK_REFUSED(from_json(json::parse(R"({"cache_size": 1, "seed": "x"})"), config), "seed");
  CHECK(config == Config{});
}

TEST_CASE("sizes take units") {
  CHECK(parse_size("size", "4GiB") == std::size_t{4} << 30);
  CHECK(parse_size("size", "1.5 MB") == 1'500'000);
  CHECK(parse_size("size", "10%", 500) == 50);
  CHECK_REFUSED(parse_size("size", "10%"), "size");
  CHECK_REFUSED(parse_size("size", "4 apples"), "4 apples");
  CHECK(format_bytes(1536) == "1.5 KiB");
}

}  // namespace
}  // namespace hotrow
