#include "hostsim/soak/version_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <map>
#include <mutex>

#include "hotrow/memory/cores.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"

namespace hotrow::soak {
namespace {

constexpr std::uint32_t kVersions = 1 << 16;
constexpr int kHashBits = 18;
static_assert(VersionOracle::kMostKeysInBag * (kVersions + (1 << kHashBits)) <= 1 << 24);

float value_of(std::uint32_t version) { return static_cast<float>(version % kVersions); }

void add_hashes(std::int64_t key, float sign, std::span<float> row) {
  const std::uint64_t bits = random_bits(0, key);
  auto hash = static_cast<std::uint32_t>(bits);
  for (float& element : row) {
    element += sign * static_cast<float>(static_cast<std::int32_t>(hash >> (32 - kHashBits)));
    hash += static_cast<std::uint32_t>(bits >> 32);
  }
}

void write_row(std::int64_t key, std::uint32_t version, std::span<float> row) {
  std::ranges::fill(row, value_of(version));
  add_hashes(key, 1, row);
}

}  // namespace

VersionOracle::VersionOracle(Rows table) : table_(table), versions_(table.count) {
  share_among_cores(table.count, 1, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t key = first; key < end; ++key) write_row(key, 0, floats_of(table, key));
  });
}

void VersionOracle::start_update(std::int64_t key, std::span<float> row) {
  const std::uint32_t old = versions_[key].finished;
  write_row(key, versions_[key].started.exchange(old + 1) == old ? old + 1 : old, row);
}

void VersionOracle::start_accumulate(std::int64_t key, std::span<float> deltas) {
  const std::uint32_t old = versions_[key].finished;
  std::ranges::fill(deltas, value_of(old + 1) - value_of(versions_[key].started.exchange(old + 1)));
}

void VersionOracle::finish(std::int64_t key) {
  versions_[key].finished.store(versions_[key].started, std::memory_order_release);
}

std::uint32_t VersionOracle::finished(Bag bag) const {
  std::uint32_t sum = 0;
  for (const std::int64_t key : bag) sum += versions_[key].finished;
  return sum;
}

std::optional<std::string> VersionOracle::fault(Bag bag, std::span<const float> row,
                                                std::uint32_t oldest) const {
  std::vector<float> found(row.begin(), row.end());
  std::uint32_t newest = 0;
  for (const std::int64_t key : bag) {
    add_hashes(key, -1, found);
    newest += versions_[key].started;
  }
  const auto is_version = [&](float value) {
    return value >= 0 && value < static_cast<float>(bag.size() * kVersions) &&
           value == std::floor(value);
  };
  const auto described = [&](const auto&... fault) {
    return concat(bag.size() == 1 ? "the row of key " : "the bag that starts with key ", bag[0],
                  " is ", std::setprecision(9), fault..., ", where versions ", oldest % kVersions,
                  " to ", oldest % kVersions + (newest - oldest), " are right");
  };
  if (!is_version(found[0])) return described("invented: it starts with ", row[0]);
  if (std::memcmp(found.data(), found.data() + 1, row.size_bytes() - sizeof(float)) != 0) {
    const std::size_t place =
        std::ranges::adjacent_find(found, std::not_equal_to()) - found.begin();
    return described(std::ranges::all_of(found, is_version) ? "torn" : "partly invented",
                     ": it has version ", found[0], " up to element ", place);
  }
  const std::uint32_t ahead = (static_cast<std::uint32_t>(found[0]) - oldest) % kVersions;
  if (ahead <= newest - oldest) return {};
  return described(ahead >= kVersions / 2 ? "stale" : "invented", ": it has version ",
                   static_cast<std::uint32_t>(found[0]) % kVersions);
}

std::optional<std::string> VersionOracle::fault_in_table() const {
  std::mutex mutex;
  std::map<std::int64_t, std::string> faults;
  share_among_cores(table_.count, 1, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t key = first; key < end; ++key) {
      auto text = fault({&key, 1}, floats_of(table_, key), finished({&key, 1}));
      if (!text) continue;
      const std::scoped_lock lock(mutex);
      faults.emplace(key, std::move(*text));
      return;
    }
  });
  return faults.empty() ? std::nullopt : std::optional(faults.begin()->second);
}

}  // namespace hotrow::soak
