#include "hotrow/io/redo_log.hpp"

#include <doctest/doctest.h>

#include <csignal>

#include "support/child.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {
namespace {

constexpr const char* kSample = "traces/samples/flush-v1.redo";
constexpr std::string_view kOld = "one two three four";
constexpr std::string_view kNew = "ONE two THREE FOUR";

void list_changes(const io::LogChange& log) {
  for (const auto& [offset, size] : {std::pair{0, 3}, {8, 10}}) {
    log(offset, std::as_bytes(std::span(kOld.substr(offset, size))),
        std::as_bytes(std::span(kNew.substr(offset, size))));
  }
}

/// What a file holds once it has been opened beside a log.
std::string recovered(std::string_view contents, const std::string& log) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", contents);
  folder.write("file.redo", log);
  CHECK(io::finish_changes(path));
  CHECK(folder.file_count() == 1);
  return read_file(path);
}

TEST_CASE("a writer that is killed at any point leaves the old file or the new") {
  for (int checks = 1; checks <= 4; ++checks) {
    const TemporaryFolder folder;
    const std::string path = folder.write("file", kOld);
    const bool survives = holds_in_child([&] {
      io::change_file(path, list_changes, [left = checks]() mutable {
        if (--left == 0) raise(SIGKILL);
      });
      return true;
    });
    CHECK(survives == (checks == 4));
    if (checks == 3) CHECK(read_file(io::redo_log_path(path)) == read_file(kSample));
    io::finish_changes(path);
    CHECK(read_file(path) == (checks < 3 ? kOld : kNew));
    CHECK(folder.file_count() == 1);
  }
}

TEST_CASE("a redo log finishes a half-changed file, and leaves any other alone") {
  const std::string log = read_file(kSample);
  CHECK(recovered("ONE two THree four", log) == kNew);
  CHECK(recovered("one two three foUR", log) == kNew);
  for (const std::string_view other : {kOld, kNew, {"ONE two seven four"}, {"ONE two three"}}) {
    CHECK(recovered(other, log) == other);
  }
}

TEST_CASE("a damaged redo log is refused, and nothing is changed") {
  const std::string log = read_file(kSample);
  for (std::size_t at = 0; at < log.size(); ++at) {
    std::string flipped = log;
    flipped[at] ^= 0x40;
    for (const std::string& damaged : {flipped, log.substr(0, at)}) {
      const TemporaryFolder folder;
      const std::string path = folder.write("file", "ONE two three four");
      folder.write("file.redo", damaged);
      CHECK_REFUSED(io::finish_changes(path), "file.redo");
      CHECK(read_file(path) == "ONE two three four");
    }
  }
}

}  // namespace
}  // namespace hotrow::test
