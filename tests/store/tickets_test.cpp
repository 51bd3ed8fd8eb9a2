#include <deque>
#include <future>

#include "cache/request.hpp"
#include "store/tiered_rig.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

/// Returns once the source has read the rows for the ticket, which must miss some.
Request fetched_ahead(Tiered& rig, const KeyList& keys) {
  const int before = rig.source->fetches;
  Request request(rig.session, keys);
  rig.source->fetches.wait(before);
  return request;
}

std::vector<std::uint64_t> tier_counts(const Tiered& rig) {
  std::vector<std::uint64_t> counts;
  for_each_tier_count([&](const char*, auto count, bool) { counts.push_back(rig.tiers().*count); });
  return counts;
}

void check_same_state(Tiered& rig, Tiered& other) {
  CHECK(rig.table.counters() == other.table.counters());
  CHECK(tier_counts(rig) == tier_counts(other));
  CHECK((rig.session.context().image() == other.session.context().image()));
}

ENGINE_CASE("a ticket fetches what both caches lack, and its commit asks the source for nothing") {
  Tiered rig(mode);
  Tiered plain(mode);
  for (Tiered* each : {&rig, &plain}) each->session.find(key_range(0, 100));
  KeyList keys = key_range(0, 102);
  keys.push_back(101);
  rig.source->asked.clear();
  Request request = fetched_ahead(rig, keys);
  fetched_ahead(rig, {500, -1});
  CHECK(rig.source->asked == KeyList{100, 101, 500});
  check_same_state(rig, plain);

  rig.source->is_down = true;
  Session other(rig.table);
  CHECK(request.commit(other) == plain.session.find(keys).rows);
  check_same_state(rig, plain);
}

ENGINE_CASE("a commit asks again for the rows that have changed since they were fetched") {
  Tiered rig(mode);
  Request request = fetched_ahead(rig, {1, 2, 3, 4, 5, 2000});
  rig.session.update({1}, {11});
  rig.source->put({2, 3, 2000}, {22, 33, 7});
  rig.source->listener->changed(KeyList{2});
  rig.session.erase({3});
  rig.source->asked.clear();
  CHECK(request.commit(rig.session) == Values{11, 22, 33, 4, 5, 7});
  CHECK(rig.source->asked == KeyList{1, 2, 3, 2000});

  Request refreshed = fetched_ahead(rig, {6});
  rig.source->put({6}, {66});
  rig.session.context().refresh();
  CHECK(refreshed.commit(rig.session) == Values{66});

  Request unwatched = fetched_ahead(rig, {7});
  rig.source->listener->lost_track();
  rig.source->put({7}, {77});
  rig.source->listener->on_track();
  CHECK(unwatched.commit(rig.session) == Values{77});

  Request other_keys = fetched_ahead(rig, {8, 9});
  other_keys.keys.write({9, 10});
  CHECK(other_keys.commit(rig.session) == Values{9, 10});
}

ENGINE_CASE("a ticket does not keep a cached row that was about to be dropped") {
  Tiered rig(mode);
  rig.session.find(key_range(0, 100));
  rig.source->put(key_range(0, 100), Values(100, 100));
  rig.source->listener->changed(key_range(0, 100));
  CHECK(fetched_ahead(rig, key_range(0, 101)).commit(rig.session) == Values(101, 100));
}

ENGINE_CASE("eight tickets fetch at once, and a slow source holds up no start and no drop") {
  Tiered rig(mode);
  std::promise<void> answer;
  rig.source->after_fetch = [answered = answer.get_future().share()] { answered.wait(); };
  std::deque<Request> open;
  for (std::int64_t key = 0; key < 8; ++key) open.push_back(fetched_ahead(rig, {key}));
  for (std::int64_t key = 8; key < 20; ++key) open.emplace_back(rig.session, KeyList{key});
  open.pop_front();
  open.pop_back();
  answer.set_value();
  for (Request& request : open)
    CHECK(request.commit(rig.session) == values_of(request.keys.read()));
  CHECK(rig.tiers().source_hits == 18);
}

ENGINE_CASE("a failed fetch ahead costs only time, and a failed commit can be repeated") {
  Tiered rig(mode);
  rig.source->is_down = true;
  Request request = fetched_ahead(rig, {1, 2});
  CHECK_THROWS_AS(request.commit(rig.session), SourceError);
  CHECK(rig.tiers().source_errors == 1);
  rig.source->is_down = false;
  CHECK(request.commit(rig.session) == Values{1, 2});
}

ENGINE_CASE("a key that the source lacks is its ticket's fault alone") {
  Tiered rig(mode);
  Request bad = fetched_ahead(rig, {1, 5000});
  Request good = fetched_ahead(rig, {2});
  CHECK(bad.commit(rig.session) == Values{1, 0});
  CHECK(good.commit(rig.session) == Values{2});
  CHECK_NOTHROW(good.ticket.check());
  CHECK_THROWS_WITH_AS(bad.ticket.check(), doctest::Contains("key 5000 at position 1"), DataError);
}

TEST_CASE("a child of fork() commits its parent's ticket without its rows, and starts its own") {
  Tiered rig({});
  std::promise<void> answer;
  rig.source->after_fetch = [answered = answer.get_future().share(), home = HomeProcess()] {
    if (home.is_current()) answered.wait();
  };
  Request request = fetched_ahead(rig, {1});
  CHECK(holds_in_child([&] {
    rig.source->put({1}, {11});
    return request.commit(rig.session) == Values{11} &&
           fetched_ahead(rig, {2}).commit(rig.session) == Values{2} && rig.source->fetches == 3;
  }));
  answer.set_value();
  CHECK(request.commit(rig.session) == Values{1});
}

}  // namespace
}  // namespace hotrow::test
