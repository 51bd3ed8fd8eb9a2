#include "cpu/directory.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace hotrow::test {
namespace {

constexpr RowId kPadding = ~RowId{0};
constexpr std::size_t kIdCount = 60'000;

/// Enough keys for the most parts, with padding, and with repeats both near and far apart.
std::vector<RowId> large_batch(std::uint64_t seed) {
  std::vector<RowId> ids(330'001);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const double rank = std::pow(kIdCount, unit_interval(random_bits(seed, i)));
    ids[i] = i % 97 == 0 ? kPadding : (static_cast<RowId>(rank) + 1000 * seed) % kIdCount;
  }
  return ids;
}

auto counts_of(const steps::Tally& tally) {
  return std::tuple(tally.absent, tally.present, tally.admitted, tally.evicted, tally.erased);
}

auto sorted_admissions(const cpu::Directory& directory) {
  std::vector<std::tuple<std::uint32_t, RowId, std::uint32_t, bool, RowId>> admissions;
  directory.for_each_admission([&](const steps::Entry& entry, const cpu::Admitted& admission) {
    admissions.emplace_back(admission.slot, entry.id, entry.position, admission.evicts(),
                            admission.evicted);
  });
  std::ranges::sort(admissions);
  return admissions;
}

void check_threads_change_nothing(const Geometry& geometry, std::uint32_t other_threads) {
  cpu::Directory alone(geometry, {}, kPadding);
  cpu::Directory shared(geometry, {}, kPadding);
  for (std::uint64_t round = 0; round < 2; ++round) {
    const std::vector<RowId> inserted = large_batch(2 * round);
    const steps::Tally tally = alone.insert(inserted, false, 0);
    CHECK(tally.admitted > 0);
    CHECK(counts_of(shared.insert(inserted, false, other_threads)) == counts_of(tally));
    CHECK(sorted_admissions(shared) == sorted_admissions(alone));
    CHECK(shared.image(ImageScope::everything) == alone.image(ImageScope::everything));

    const std::vector<RowId> erased = large_batch(2 * round + 1);
    CHECK(counts_of(shared.erase(erased, other_threads)) == counts_of(alone.erase(erased, 0)));
    CHECK(std::ranges::all_of(erased, [&](RowId id) { return shared.find(id) == steps::kNone; }));
    CHECK(shared.resident_rows() == alone.resident_rows());

    const std::span looked_up = std::span(inserted).first(5000);
    CHECK(counts_of(shared.lookup(looked_up, true, {})) ==
          counts_of(alone.lookup(looked_up, true, {})));
    CHECK(sorted_admissions(shared) == sorted_admissions(alone));
  }
}

TEST_CASE("threads that share a large write to host metadata change no result") {
  SUBCASE("exact tags") { check_threads_change_nothing(make_geometry(30'000, 1, kIdCount), 2); }
  SUBCASE("stored ids") { check_threads_change_nothing(make_geometry(30'000, 2, 0), 100); }
  SUBCASE("more parts than sets") { check_threads_change_nothing(make_geometry(48, 3, 0), 7); }
}

}  // namespace
}  // namespace hotrow::test
