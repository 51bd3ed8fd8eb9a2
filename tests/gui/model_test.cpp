#include <doctest/doctest.h>

#include "gui/model/draft.hpp"
#include "gui/model/history.hpp"
#include "gui/model/readings.hpp"
#include "gui/model/units.hpp"

namespace hotrow::gui {
namespace {

void add(History& history, double time, const Totals& totals) {
  history.add(time, {.totals = totals}, NAN);
}

TEST_CASE("a step's hit rate is weighted by its traffic") {
  History history;
  add(history, 100, {});
  add(history, 101, {.seconds = 1, .keys = 1, .hits = 0});
  add(history, 102, {.seconds = 2, .keys = 1000, .hits = 999});
  const std::vector<Point> points = history.points(100, 10);
  REQUIRE(points.size() == 1);
  CHECK(points[0].hit_rate == 0.999);
  CHECK(points[0].keys == 500);
}

TEST_CASE("a reset makes no spike, silence no hit rate, and a lost connection a gap") {
  History history;
  add(history, 1, {.seconds = 50, .keys = 5000, .hits = 100});
  add(history, 2, {.seconds = 1, .keys = 10, .hits = 5});
  add(history, 3, {.seconds = 2, .keys = 10, .hits = 5});
  history.interrupt();
  add(history, 8, {.seconds = 7, .keys = 900, .hits = 5});
  add(history, 9, {.seconds = 8, .keys = 920, .hits = 15});
  const std::vector<Point> points = history.points(0, 1);
  REQUIRE(points.size() == 3);
  CHECK(points[0].keys == 0);
  CHECK(std::isnan(points[0].hit_rate));
  CHECK(std::isnan(points[1].keys));
  CHECK(points[2].keys == 20);
}

TEST_CASE("history is kept for a day") {
  History history;
  history.mark({0, "clear"});
  for (int hour = 0; hour <= 30; ++hour) add(history, hour * 3600, {.seconds = hour * 3600.0});
  CHECK(history.points(0, 1).size() == 25);
  CHECK(history.markers().empty());
}

TEST_CASE("a draft holds only what differs from the live settings") {
  using Words = std::vector<std::string>;
  Draft draft;
  draft.update_live(
      {{"heuristic.kind", "adaptive"}, {"heuristic.k", "3.0"}, {"host_threads", "auto"}});
  draft.edit("heuristic.k", "3");
  draft.edit("heuristic.kind", "never");
  draft.edit("host_threads", "0");
  draft.size_factor = 2;
  CHECK(draft.words_to_set() == Words{"heuristic.kind", "never", "host_threads", "0"});
  CHECK(draft.words_to_try(64) == Words{"heuristic.kind", "never", "capacity", "128"});
  draft.update_live({{"heuristic.kind", "never"}});
  CHECK(draft.words_to_set() == Words{"host_threads", "0"});
}

TEST_CASE("a server's text stays text") {
  CHECK(describe(R"({"ok":true,"table":"a\n\u009b\u0000b"})") == R"(table:  a\u000a\u009b\u0000b)");
  CHECK(error_in(R"({"ok":false,"error":"\u001b"})") == R"(\u001b)");
}

TEST_CASE("numbers have three digits and a unit") {
  CHECK(as_rate(999.7) == "1 k/s");
  CHECK(as_size(1010 * 1024) == "0.986 MiB");
  CHECK(as_duration(23.4e-6) == "23.4 µs");
  CHECK(as_percent(NAN) == "–");
}

}  // namespace
}  // namespace hotrow::gui
