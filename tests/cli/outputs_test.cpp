#include <fcntl.h>
#include <unistd.h>

#include "support/command.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIds = "1\n2\n3\n1\n";

/// As `<` or `>>` in a shell.
Outcome run_redirected(int stream, const std::string& path, const Words& words) {
  std::fflush(stdout);
  const int usual = dup(stream);
  const int file = open(path.c_str(), O_RDWR);
  dup2(file, stream);
  const Outcome outcome = run(words);
  dup2(usual, stream);
  close(usual);
  close(file);
  return outcome;
}

TEST_CASE("no command writes over one of its inputs, under any name") {
  const TemporaryFolder folder;
  const std::string other = folder.write("other.txt", kIds);
  const std::string trace = folder.write("a.txt", kIds);
  const std::string config = folder.write("c.yaml", "seed: 1\n");
  fs::create_directory_symlink(folder.path(""), folder.path("here"));
  fs::create_symlink(trace, folder.path("soft"));
  fs::create_hard_link(trace, folder.path("hard"));
  for (const Words& command : {Words{"sweep", "--csv"}, Words{"sweep", "--plot"},
                               Words{"tune", "--out"}, Words{"convert"}}) {
    const auto words = [&](const std::string& input, const std::string& output) {
      return Words{command[0], "--force", "--config", config, other, input} +
             Words(command.begin() + 1, command.end()) + Words{output};
    };
    for (const std::string& name : {trace, folder.path("./here/a.txt"), folder.path("soft"),
                                    folder.path("hard"), fs::relative(trace).string()}) {
      check_bad_input(words(name, trace), "also the trace to read");
      check_bad_input(words(trace, name), "also the trace to read");
    }
    check_bad_input(words(trace, config), "also the config to read");
    CHECK(run_redirected(STDIN_FILENO, trace, words("-", trace)).err.c_str() ==
          doctest::Contains("also the trace to read"));
  }
  CHECK(read_file(trace) == kIds);
  CHECK(read_file(config) == "seed: 1\n");
}

TEST_CASE("two outputs cannot be one file") {
  const TemporaryFolder folder;
  const Words sweep{"sweep", folder.write("a.txt", kIds), "--force", "--csv", folder.path("out")};
  fs::create_directory_symlink(folder.path(""), folder.path("here"));
  check_bad_input(sweep + Words{"--plot", folder.path("here/out")}, "also another output");
  CHECK_FALSE(fs::exists(folder.path("out")));
  CHECK(run_redirected(STDOUT_FILENO, folder.write("out", ""), sweep).err.c_str() ==
        doctest::Contains("also standard output"));
}

TEST_CASE("users' text stays text in messages, reports and plots") {
  const TemporaryFolder folder;
  const std::string trace = folder.write("<\uFFFE\xff\x1b>.csv", "a\u009b2J,b\n1,2\n3,4\n");
  const Words columns{trace, "--key-columns", "1,2", "--header", "yes"};

  check_bad_input({"plan", "--config", folder.write("c.yaml", R"("\e[2J\0x": 1)")},
                  R"('\u001b[2J\u0000x')");
  check_bad_input({"inspect", folder.path("no\nsuch\a")}, "no\n        such\\u0007");
  for (const Words& format : {Words{}, Words{"--json"}}) {
    CHECK(run(Words{"inspect"} + columns + format).out.c_str() ==
          doctest::Contains(R"(a\u009b2J)"));
  }
  CHECK(report_of(Words{"inspect"} + columns)["tables"][0]["name"] == "a\u009b2J");
  report_of(Words{"sweep", "--plot", folder.path("plot.svg")} + columns);
  CHECK(read_file(folder.path("plot.svg")).c_str() ==
        doctest::Contains(R"(>&#60;\ufffe\xff\u001b&#62;.csv<)"));
}

}  // namespace
}  // namespace hotrow::test
