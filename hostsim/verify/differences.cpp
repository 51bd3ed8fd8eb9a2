#include "hostsim/verify/differences.hpp"

#include <algorithm>
#include <cstring>
#include <iomanip>

#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Compares fields until one differs.
class Comparison {
 public:
  template <class T>
  Comparison& field(std::string_view name, const T& actual, const T& expected) {
    if (text_.empty() && actual != expected) {
      text_ =
          concat(std::setprecision(17), name, ": ", actual, ", but the reference has ", expected);
    }
    return *this;
  }

  Comparison& holds(bool equal, std::string_view name) {
    if (text_.empty() && !equal) text_ = concat(name, " differs from the reference's");
    return *this;
  }

  template <class Range>
  Comparison& list(std::string_view name, const Range& actual, const Range& expected) {
    const auto [left, right] = std::ranges::mismatch(actual, expected);
    if (left != std::end(actual) && right != std::end(expected)) {
      field(concat(name, '[', left - std::begin(actual), ']'), *left, *right);
    }
    return field(concat("length of ", name), std::size(actual), std::size(expected));
  }

  /// `per_set` entries in a row belong to one set.
  Comparison& ways(std::string_view name, const std::vector<Ways>& actual,
                   const std::vector<Ways>& expected, std::size_t per_set) {
    const auto [left, right] = std::ranges::mismatch(actual, expected);
    const std::size_t index = left - actual.begin();
    for (std::uint32_t way = 0; left != actual.end() && right != expected.end() && way < kWays;
         ++way) {
      const auto spelled = [&](const Ways& ways) {
        const Stamp stamp = ways.stamps.of[way];
        return concat("tag ", ways.tags.of[way], " level ", level_of(stamp), " tick ",
                      tick_of(stamp));
      };
      field(concat(name, ' ', index / per_set,
                   per_set > 1 ? concat(", group ", index % per_set) : "", ", way ", way),
            spelled(*left), spelled(*right));
    }
    return holds(actual.size() == expected.size(), concat("the number of ", name, 's'));
  }

  Comparison& nested(std::string_view prefix, const std::string& text) {
    if (text_.empty() && !text.empty()) text_ = concat(prefix, text);
    return *this;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string difference(const JournalEntry& actual, const JournalEntry& expected) {
  return Comparison()
      .holds(actual.kind == expected.kind, "kind")
      .list("ids", actual.ids, expected.ids)
      .list("table_ends", actual.table_ends, expected.table_ends)
      .field("hotness", actual.hotness, expected.hotness)
      .list("offsets", actual.offsets, expected.offsets)
      .field("follow_heuristic", actual.follow_heuristic, expected.follow_heuristic)
      .holds(actual.kind != OperationKind::set_heuristic || actual.heuristic == expected.heuristic,
             "heuristic")
      .field("hits", actual.hits, expected.hits)
      .text();
}

}  // namespace

std::optional<std::size_t> first_difference(const std::byte* actual, const std::byte* expected,
                                            std::size_t bytes) {
  if (std::memcmp(actual, expected, bytes) == 0) return std::nullopt;
  return std::mismatch(actual, actual + bytes, expected).first - actual;
}

std::string contrast(std::byte actual, std::byte expected) {
  return concat(std::hex, "0x", std::to_integer<int>(actual), ", but the reference has 0x",
                std::to_integer<int>(expected));
}

std::string difference(const Counters& actual, const Counters& expected) {
  Comparison comparison;
  for_each_counter([&](const char* name, auto counter) {
    comparison.field(name, actual.*counter, expected.*counter);
  });
  return comparison.text();
}

std::string difference(const TableStatus& actual, const TableStatus& expected) {
  Comparison comparison;
  comparison.nested("counter ", difference(actual.counters, expected.counters))
      .field("resident rows", actual.resident_rows, expected.resident_rows)
      .field("half-life", actual.half_life, expected.half_life)
      .field("tables with counters", actual.tables.size(), expected.tables.size());
  if (!comparison.text().empty() || actual.tables == expected.tables) return comparison.text();
  const auto [left, right] = std::ranges::mismatch(actual.tables, expected.tables);
  return concat("table ", left - actual.tables.begin(), "'s ",
                comparison.field("hits", left->hits, right->hits)
                    .field("misses", left->misses, right->misses)
                    .field("fetched_rows", left->fetched_rows, right->fetched_rows)
                    .text());
}

std::string difference(const CacheImage& actual, const CacheImage& expected) {
  if (actual == expected) return {};
  const PolicyState& left = actual.policy;
  const PolicyState& right = expected.policy;
  return Comparison()
      .holds(actual.geometry == expected.geometry, "the geometry")
      .holds(actual.heuristic == expected.heuristic, "the heuristic")
      .field("gate open", left.gate.open, right.gate.open)
      .field("gate lookups", left.gate.lookups, right.gate.lookups)
      .holds(left.gate == right.gate, "the gate's state")
      .ways("set", actual.resident, expected.resident, 1)
      .list("ids", actual.ids, expected.ids)
      .ways("remembered set", actual.remembered, expected.remembered, kRememberedGroups)
      .ways("trial copy", actual.trials, expected.trials, kWaysPerTrial)
      .list("trial_costs", left.trial_costs, right.trial_costs)
      .list("trial_clocks", left.trial_clocks, right.trial_clocks)
      .field("leader", left.leader, right.leader)
      .field("lag", left.lag, right.lag)
      .field("calm", left.calm, right.calm)
      .field("rest", left.rest, right.rest)
      .field("clock", left.clock, right.clock)
      .holds(false, "the image")
      .text();
}

std::string difference(const JournalPage& actual, const JournalPage& expected,
                       std::size_t ring_bytes) {
  constexpr std::size_t kMostBytesOfHeader = 512;
  Comparison comparison;
  comparison.field("next_sequence", actual.next_sequence, expected.next_sequence);
  std::size_t bytes = 0;
  auto logged = actual.entries.begin();
  for (const JournalEntry& entry : expected.entries) {
    bytes += kMostBytesOfHeader +
             8 * (entry.ids.size() + entry.offsets.size() + entry.table_ends.size());
    const std::string name = concat("entry ", entry.sequence, ", ");
    if (logged != actual.entries.end() && logged->sequence == entry.sequence) {
      comparison.nested(name, difference(*logged++, entry));
    } else if (2 * bytes <= ring_bytes) {
      comparison.nested(name, "dropped although there was room");
    }
  }
  return comparison.holds(logged == actual.entries.end(), "the order of entries").text();
}

}  // namespace hotrow
