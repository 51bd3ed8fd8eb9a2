#include <algorithm>
#include <cmath>

#include "cache/rig.hpp"
#include "hotrow/simulator.hpp"

namespace hotrow::test {
namespace {

KeyList skewed_keys(std::uint64_t batch, std::size_t count, std::size_t rows) {
  KeyList keys(count);
  for (std::size_t i = 0; i < count; ++i) {
    keys[i] = static_cast<std::int64_t>(std::pow(rows, unit_interval(random_bits(batch, i)))) - 1;
  }
  return keys;
}

/// For each batch of ten keys with that many hits, whether the gate opens: '#' or '.'.
std::string openings(const Mode& mode, const Heuristic& heuristic, const std::vector<int>& hits) {
  Config config = small_config(mode);
  config.heuristic = heuristic;
  Rig rig(mode, 0, config);
  rig.session.insert({1}, {1});
  std::string pattern;
  for (const int count : hits) {
    KeyList keys(10, 2);
    std::fill_n(keys.begin(), count, 1);
    rig.session.find(keys);
    pattern += rig.session.context().image(ImageScope::nothing).policy.gate.open != 0 ? '#' : '.';
  }
  return pattern;
}

ENGINE_CASE("the gates open as their state machines say") {
  using enum HeuristicKind;
  CHECK(openings(mode, {always}, {0, 10}) == "##");
  CHECK(openings(mode, {never}, {0, 10}) == "..");
  CHECK(openings(mode, {.kind = always, .min_insert_interval = 3}, {0, 0, 0, 0, 0}) == "#..#.");
  CHECK(openings(mode, {.kind = always, .min_insert_size = 5}, {8, 8, 9, 6, 0}) == "..#.#");
  CHECK(openings(mode, {.kind = fsm, .threshold = 0.25}, {5, 6, 7, 8, 6, 5}) == "#..#.#");
  CHECK(openings(mode, {.kind = statistical, .window = 2, .inserts = 2, .outliers = 2},
                 {0, 0, 8, 9, 0, 8, 0, 0, 0, 5, 5}) == "..##....##.");
}

ENGINE_CASE("large: the threshold gate opens with the documented chance") {
  const auto share_open = [&](int hits) {
    const std::string pattern = openings(mode, {.kind = HeuristicKind::threshold, .threshold = 0.5},
                                         std::vector<int>(300, hits));
    return static_cast<double>(std::ranges::count(pattern, '#')) / 300;
  };
  CHECK(std::abs(share_open(4) - 0.6) < 0.08);
  CHECK(std::abs(share_open(5) - 0.125) < 0.05);
}

ENGINE_CASE("the hit rate is over keys, not over batches") {
  Rig rig(mode, 8);
  rig.session.find({3});
  rig.session.find(KeyList(999, 3));
  CHECK(rig.table.counters().hit_rate() == 0.999);
}

ENGINE_CASE("an erased row's score is not inherited") {
  Config config = small_config(mode);
  config.capacity = kWays;
  Rig used(mode, 8, config);
  Rig fresh(mode, 8, config);
  for (int i = 0; i < 8; ++i) used.session.find({1, 1, 1, 1});
  CHECK(resident_rows(used.session.context().image())[0].score > kTicksPerHalfLife);
  used.session.erase({1});
  used.session.prefetch({2});
  fresh.session.prefetch({2});
  CHECK(resident_rows(used.session.context().image()) ==
        resident_rows(fresh.session.context().image()));
}

ENGINE_CASE("a scan does not displace hot rows, and a new hot set does") {
  Rig rig(mode, 1000);
  const auto hits = [&](const KeyList& keys) {
    return std::ranges::count(rig.session.find(keys).hits, 1);
  };
  for (int i = 0; i < 6; ++i) hits(key_range(0, 48));
  hits(key_range(500, 128));
  CHECK(hits(key_range(0, 48)) == 48);
  for (int i = 0; i < 12; ++i) hits(key_range(100, 48));
  CHECK(hits(key_range(100, 48)) == 48);
}

ENGINE_CASE("large: counts earned long ago do not keep a new hot set out") {
  Config config = small_config(mode);
  config.capacity = 1024;
  Rig rig(mode, 2048, config);
  for (int i = 0; i < 40; ++i) rig.session.find(key_range(0, 1024));
  // LRU needs one batch, and so does the cache once the first has shown it to be behind.
  for (int i = 0; i < 2; ++i) rig.session.find(key_range(1024, 1024));
  CHECK(std::ranges::count(rig.session.find(key_range(1024, 1024)).hits, 1) == 1024);
}

/// For each of `count` lookups of `keys`, whether it moves the clock: '#' or '.'.
std::string clock_moves(Session& session, const KeyList& keys, int count) {
  const auto clock = [&] { return session.context().image(ImageScope::nothing).policy.clock; };
  std::string pattern;
  for (int i = 0; i < count; ++i) {
    const double before = clock();
    session.find(keys);
    pattern += clock() != before ? '#' : '.';
  }
  return pattern;
}

ENGINE_CASE("a cache that does not miss rests, for at most max_rest lookups in a row") {
  Rig rig(mode, 100);
  const KeyList keys = key_range(0, 32);
  rig.session.prefetch(keys);
  rig.session.context().set_heuristic({.max_rest = 3});
  const std::string pattern = clock_moves(rig.session, keys, 60);
  CAPTURE(pattern);
  CHECK(pattern.find('.') >= kCalmToRest * 2);
  CHECK(pattern.find("#...#") != std::string::npos);
  CHECK(pattern.find("#.#") != std::string::npos);
  CHECK(pattern.find("....") == std::string::npos);
  for (const Heuristic& restless : {Heuristic{.max_rest = 0}, Heuristic{.half_life = 3},
                                    Heuristic{.kind = HeuristicKind::always}}) {
    rig.session.context().set_heuristic(restless);
    CHECK(clock_moves(rig.session, keys, 4) == "####");
  }
}

ENGINE_CASE("a resting cache leaves its scores alone, admits a miss, and wakes") {
  Rig rig(mode, 100);
  const KeyList keys = key_range(0, 32);
  rig.session.prefetch(keys);
  CacheImage image = rig.session.context().image();
  image.policy = {.clock = 5, .calm = kMostCalm * 64, .rest = 9};
  rig.session.context().load_image(image);
  rig.session.find(keys);
  --image.policy.rest;
  CHECK(rig.session.context().image() == image);

  CHECK(clock_moves(rig.session, {99}, 3) == ".##");
  CHECK(rig.table.counters().misses == 1);
}

ENGINE_CASE("large: small lookups between updates warm the cache, and so do pooled ones") {
  for (const bool pooled : {false, true}) {
    Config config = small_config(mode);
    config.capacity = 2048;
    Rig rig(mode, 20'000, config);
    Counters earlier;
    for (std::uint64_t batch = 0; batch < 210; ++batch) {
      if (batch == 200) earlier = rig.table.counters();
      const KeyList keys = skewed_keys(batch, 512, 20'000);
      if (batch % 100 == 99) rig.session.update(keys, values_of(keys));
      pooled ? rig.session.pool(keys, key_range(0, 17, 32)) : rig.session.find(keys);
    }
    // The best fixed contents hit log(2048) / log(20000), or 77%.
    CHECK((rig.table.counters() - earlier).hit_rate() > 0.7);
  }
}

ENGINE_CASE("patterned keys spread as random ones do") {
  Config config = small_config(mode);
  config.capacity = 1024;
  for (const std::int64_t step :
       {std::int64_t{1024 / kWays}, std::int64_t{1} << 20, std::int64_t{1} << 32}) {
    Rig rig(mode, 0, config);
    rig.session.insert(key_range(0, 768, step), Values(768));
    // Of random keys, 12 to a set of 16, about 2% overflow.
    CHECK(rig.table.size() > 730);
  }
}

ENGINE_CASE("the journal and its image bring another table, or a simulator, to the same state") {
  Rig rig(mode, 500);
  rig.session.find(skewed_keys(0, 200, 500));
  const CacheImage start = rig.session.context().start_journal(1 << 16);
  for (std::uint64_t batch = 1; batch < 5; ++batch) rig.session.find(skewed_keys(batch, 200, 500));
  rig.session.peek({1});

  Rig other(mode, 500);
  Simulator simulator(64, {});
  other.session.context().load_image(start);
  simulator.load_image(start);
  const JournalPage page = rig.table.read_journal();
  CHECK(page.next_sequence == 4);
  for (const JournalEntry& entry : page.entries) {
    const KeyList keys(entry.ids.begin(), entry.ids.end());
    CHECK(other.session.find(keys).rows == values_of(keys));
    CHECK(simulator.find(entry.ids).hits == entry.hits);
  }
  CHECK(other.session.context().image() == rig.session.context().image());
  CHECK(simulator.image() == rig.session.context().image());
}

ENGINE_CASE("a full journal drops entries and says so") {
  Rig rig(mode, 500);
  rig.session.context().start_journal(1024);
  rig.session.find(key_range(0, 200));
  rig.session.find({7});
  const JournalPage page = rig.table.read_journal();
  REQUIRE(page.entries.size() == 1);
  CHECK(page.entries[0].sequence == 1);
  CHECK(page.entries[0].ids == std::vector<RowId>{7});
  CHECK(rig.table.read_journal().entries.empty());
}

}  // namespace
}  // namespace hotrow::test
