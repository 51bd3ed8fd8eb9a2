#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include "support/real_traces.hpp"
#include "traces/reading.hpp"

namespace hotrow::test {
namespace {

TEST_CASE("every command has help with an example") {
  std::istringstream overview(run({"--help"}).out);
  int commands = 0;
  for (std::string line; std::getline(overview, line);) {
    if (!line.starts_with("  ")) continue;
    const std::string name = line.substr(2, line.find(' ', 2) - 2);
    const Outcome help = run({name, "--help"});
    CHECK(help.status == cli::kSuccess);
    CHECK(help.out.c_str() == doctest::Contains(("Example:\n  hotrow " + name).c_str()));
    ++commands;
  }
  CHECK(commands >= 2);
}

TEST_CASE("bad input gives status 2 and names the cause") {
  const std::string trace = "traces/samples/ids.npy";
  check_bad_input({}, "Usage");
  check_bad_input({"inspec"}, "did you mean 'inspect'");
  check_bad_input({"inspect"}, "usage: hotrow inspect TRACE");
  check_bad_input({"inspect", "missing.txt", "--json"}, "missing.txt: no such file");
  check_bad_input({"inspect", trace, "--bach", "4"}, "did you mean 'batch'");
  check_bad_input({"inspect", trace, "--batch"}, "--batch");
  check_bad_input({"inspect", trace, "--batch", "many"}, "--batch: 'many'");
  check_bad_input({"inspect", trace, "--batch", "0"}, "at least 1");
  check_bad_input({"inspect", trace, "--batch=1", "--batch=2"}, "twice");
  check_bad_input({"inspect", trace, "--format", "i64"}, "unknown format");
}

TEST_CASE("inspect counts keys, repeats and one-time keys, also from standard input") {
  const TemporaryFolder folder;
  const std::string path = folder.write("t", "7\n7\n8\n7\n9\n8\n");
  const json report = report_of({"inspect", path, "--batch", "3"});
  CHECK(report["keys"] == 6);
  CHECK(report["distinct"] == 3);
  CHECK(report["one_time_keys"] == 1);
  CHECK(report["batches"] == 2);
  CHECK(report["batch_repeat_share"] == 1.0 / 6);
  CHECK(report["top_1pct_share"] == 0.5);
  CHECK(report["drift_share"].is_null());
  CHECK(run({"inspect", path}).out.c_str() == doctest::Contains("top 1pct share      50.00%"));

  const int usual_input = dup(STDIN_FILENO);
  const int file = open(path.c_str(), O_RDONLY);
  dup2(file, STDIN_FILENO);
  CHECK(report_of({"inspect", "-", "--batch", "3"}) == report);
  dup2(usual_input, STDIN_FILENO);
  close(usual_input);
  close(file);

  const json recording = report_of({"inspect", "traces/samples/recording-v1.hotrow"});
  CHECK(recording["keys"] == 7);
  CHECK(recording["tables"][1]["name"] == "items");
  CHECK(recording["tables"][1]["distinct"] == 2);
}

TEST_CASE("inspect says how it read a text, and every command tells of a skipped title") {
  const TemporaryFolder folder;
  const std::string path = folder.write("t", "Keys of Monday\n\nid\n007\nitem-number-1\n8\n");
  const json report = report_of({"inspect", path});
  CHECK(report["separator"] == "none");
  CHECK(report["header"] == true);
  CHECK(report["skipped_lines"] == 2);
  CHECK(report["first_keys"] == json{"007", "item-number-1", "8"});
  CHECK(run({"sweep", path}).err.c_str() == doctest::Contains("line 1, which starts with 'Keys"));

  const std::string lists = folder.write("lists", "5|6\n6\n5\n");
  check_bad_input({"inspect", lists}, "--list-separator '|'");
  CHECK(report_of({"inspect", lists, "--list-separator", "|"})["keys"] == 4);
  CHECK(report_of({"inspect", lists, "--list-separator", "none"})["keys"] == 3);
  check_bad_input({"inspect", lists, "--separator", "tabs"}, "did you mean 'tab'");
}

TEST_CASE("inspect finds a workload's skew and drift") {
  const TemporaryFolder folder;
  const std::string steady = "rows: 1M\nalpha: 1.2\nbatches: 100\n";
  const json report = report_of({"inspect", folder.write("a.yaml", steady)});
  CHECK(report["zipf_alpha"].get<double>() == doctest::Approx(1.2).epsilon(0.02));
  CHECK(report["drift_share"] < 0.02);
  CHECK(report_of({"inspect", folder.write("b.yaml", steady + "replace_at: 30")})["drift_share"] >
        0.9);
}

TEST_CASE("convert writes a whole file or none, and replaces none unasked") {
  const TemporaryFolder folder;
  const std::string trace = folder.write("t", "7\n8\n7\n");
  const std::string out = folder.path("out.hotrow");
  check_bad_input({"convert", folder.write("bad", "1\n2\n3\nTotal\n"), out}, "line 4");
  CHECK(folder.file_count() == 2);

  const std::string config = folder.write("c.yaml", "capacity: 64");
  CHECK(report_of({"convert", trace, out, "--config", config, "--batch", "2"})["rows"] == 2);
  CHECK(rows_of_files({out}) == "0 1|0");
  CHECK(open_trace({out})->info().config->capacity == 64);
  check_bad_input({"convert", trace, out}, "exists");
  check_bad_input({"convert", trace, trace, "--force"}, "also the trace to read");
  CHECK(report_of({"convert", trace, out, "--force"})["batches"] == 1);

  const std::string recording = "traces/samples/recording-v1.hotrow";
  report_of({"convert", recording, out, "--force"});
  CHECK(report_of({"inspect", out}) == report_of({"inspect", recording}));
}

TEST_CASE("the real traces have their known counts" * doctest::test_suite("traces")) {
  for_each_real_trace([](const Words& trace, const json& known) {
    const json report = report_of(Words{"inspect"} + trace);
    CHECK(report["keys"] == known["keys"]);
    CHECK(report["distinct"] == known["distinct"]);
  });
}

}  // namespace
}  // namespace hotrow::test
