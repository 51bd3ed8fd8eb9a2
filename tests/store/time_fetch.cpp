// Usage: time-fetch URL
// Writes the table `timing`, of 200,000 rows of 512 bytes, and prints how fast one thread fetches
// random batches from it. docs/store.md gives the valkey-benchmark command for the same keys. Then
// it times a loop of lookups and a model that sleeps, with and without tickets.
#include <algorithm>
#include <chrono>
#include <deque>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "hotrow/store/valkey_source.hpp"
#include "hotrow/table.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kRows = 200'000;
constexpr std::size_t kRowBytes = 512;
/// valkey-benchmark writes its random numbers with 12 digits.
constexpr std::int64_t kFirstKey = 1'000'000'000'000;

double rows_per_second(RowSource& source, std::span<const std::int64_t> keys, Rows rows) {
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> time{};
  std::size_t fetched = 0;
  for (; time.count() < 1; time = std::chrono::steady_clock::now() - start) {
    std::vector<std::uint64_t> found(mask_words(rows.count));
    source.fetch(keys.subspan(fetched % (kRows - rows.count), rows.count), rows, host_span(found));
    require(std::ranges::count(found, ~std::uint64_t{0}) == std::ssize(found), "a row is missing");
    fetched += rows.count;
  }
  return static_cast<double>(fetched) / time.count();
}

/// The median time that a step spends in hotrow. Every key misses, and `depth` tickets are open
/// while the model runs.
double milliseconds_per_step(const store::StoreOptions& options, Span<const std::int64_t> keys,
                             Rows rows, std::size_t depth) {
  constexpr std::chrono::milliseconds kModel(3);
  Context context = Table({.capacity = 4096, .row_size_in_bytes = kRowBytes},
                          {.source = std::make_shared<store::ValkeySource>(options)})
                        .make_context();
  const std::size_t steps = keys.size / rows.count - depth;
  const auto batch = [&](std::size_t step) { return keys.slice(step * rows.count, rows.count); };
  std::deque<Ticket> open;
  std::vector<std::chrono::duration<double, std::milli>> times;
  for (std::size_t step = 0; step < steps; ++step) {
    const auto start = std::chrono::steady_clock::now();
    while (open.size() < depth) open.push_back(context.start(batch(step + open.size())));
    const auto started = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(kModel);
    const auto woken = std::chrono::steady_clock::now();
    if (open.empty()) {
      context.find(batch(step), rows);
    } else {
      context.commit_find(open.front(), rows);
      open.pop_front();
    }
    times.emplace_back(started - start + (std::chrono::steady_clock::now() - woken));
  }
  std::ranges::sort(times);
  return times[steps / 2].count();
}

void time_fetch(const char* url) {
  store::StoreOptions options = store::parse_store_url(url);
  options.table = "timing";
  store::ValkeySource source(options);
  std::vector<std::int64_t> keys(kRows);
  std::iota(keys.begin(), keys.end(), kFirstKey);
  std::vector<std::byte> memory(kRows * kRowBytes, std::byte{'x'});
  const Rows rows = rows_of(host_span(memory), kRowBytes);
  if (source.claim()) source.write(keys, rows);
  std::ranges::shuffle(keys, std::mt19937(1));
  for (const std::size_t batch : {64, 1024, 16384}) {
    std::cout << "batches of " << batch << ": "
              << rows_per_second(source, keys, rows.slice(0, batch)) / 1e6 << " M rows/s\n";
  }
  for (const std::size_t depth : {0, 1, 2, 8}) {
    std::cout << "1024 misses and 3 ms of model, " << depth << " tickets: "
              << milliseconds_per_step(options, host_span(keys), rows.slice(0, 1024), depth)
              << " ms in hotrow\n";
  }
}

}  // namespace
}  // namespace hotrow

int main(int argc, char** argv) try {
  hotrow::require(argc == 2, "usage: time-fetch URL");
  hotrow::time_fetch(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
