#include "commands/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::admin {
namespace {

/// The histogram's bounds are powers of two of nanoseconds, from 1 us to 17 s.
constexpr std::size_t kFirstBound = 10;
constexpr std::size_t kLastBound = 34;

std::string label(std::string_view name, std::string_view value) {
  std::string text = concat(name, "=\"");
  for (const char letter : printable(value, Newlines::keep)) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

/// Gathers each family's samples, which the format wants in one group.
class Families {
 public:
  std::ostream& of(const std::string& name, std::string_view type, std::string_view help) {
    const auto [family, is_new] = texts_.try_emplace(name);
    if (is_new) {
      family->second << std::setprecision(15) << "# HELP hotrow_" << name << ' ' << help
                     << "\n# TYPE hotrow_" << name << ' ' << type << '\n';
    }
    return family->second;
  }

  template <class Number>
  void add(const std::string& name, std::string_view help, const std::string& labels,
           Number value) {
    of(name, name.ends_with("_total") ? "counter" : "gauge", help)
        << "hotrow_" << name << '{' << labels << "} " << value << '\n';
  }

  std::string text() const {
    std::string all;
    for (const auto& family : texts_) all += family.second.str();
    return all;
  }

 private:
  std::map<std::string, std::ostringstream> texts_;
};

void add_latencies(Families& families, const std::string& labels, const Latencies& latencies) {
  std::ostream& out =
      families.of("lookup_seconds", "histogram", "How long sampled lookups held the cache.");
  const auto start = [&](std::string_view suffix) -> std::ostream& {
    return out << "hotrow_lookup_seconds_" << suffix << '{' << labels;
  };
  for (std::size_t bound = kFirstBound; bound <= kLastBound; ++bound) {
    start("bucket") << ",le=\"" << std::exp2(bound) * 1e-9 << "\"} "
                    << latencies.count_below_power_of_two(bound) << '\n';
  }
  start("bucket") << ",le=\"+Inf\"} " << latencies.count() << '\n';
  start("sum") << "} " << latencies.total_seconds() << '\n';
  start("count") << "} " << latencies.count() << '\n';
}

void add_tables(Families& families, const std::string& cache_label, const Table& table,
                const TableStatus& status) {
  for (std::size_t index = 0; index < status.tables.size(); ++index) {
    // The number keeps tables of one name apart.
    const std::string labels = concat(cache_label, ',', label("table", table.backing()[index].name),
                                      ",index=\"", index, '"');
    const TableCounters& share = status.tables[index];
    families.add("table_hits_total", "A backing table's hits.", labels, share.hits);
    families.add("table_misses_total", "A backing table's misses.", labels, share.misses);
    families.add("table_fetched_rows_total", "Rows read from a backing table.", labels,
                 share.fetched_rows);
  }
}

void add_tiers(Families& families, const std::string& labels, const TierStatus& tiers) {
  for_each_tier_count([&](const char* name, auto count, bool is_total) {
    families.add(concat("tier_", name, is_total ? "_total" : ""),
                 concat("The lower tiers' '", name, "'."), labels, tiers.*count);
  });
  families.add("tier_on_track", "1 while the source reports changes.", labels,
               tiers.on_track ? 1 : 0);
}

void add_cache(Families& families, Cache& cache) {
  const Table& table = cache.table();
  const Config config = table.config();
  const TableStatus status = cache.status().status;
  const std::string labels = label("cache", cache.name());
  for_each_counter([&](const char* name, auto counter) {
    families.add(concat(name, "_total"), concat("The cache's counter '", name, "'."), labels,
                 status.counters.*counter);
  });
  families.add("fetched_bytes_total", "Bytes of missed rows read from the backing tables.", labels,
               status.counters.fetched_rows * config.row_size_in_bytes);
  families.add("resident_rows", "Rows in the cache.", labels, status.resident_rows);
  families.add("capacity_rows", "Rows that the cache can hold.", labels, table.capacity());
  families.add("half_life_capacities", "The half-life in force.", labels, status.half_life);
  families.add("host_threads", "Threads that the miss path may use.", labels, status.host_threads);
  cache.notice_settings();
  families.add("changes_total", "Entries of the admin log.", labels, cache.change_count());
  const std::shared_ptr<Recording> recording = cache.tap().recording();
  families.add("recording", "1 while a recording runs.", labels,
               recording && recording->status().active ? 1 : 0);
  families.add("info", "Always 1.",
               concat(labels, ',', label("engine", name_of(table.engine())), ',',
                      label("heuristic", name_of(config.heuristic.kind))),
               1);
  add_tables(families, labels, table, status);
  if (status.tiers) add_tiers(families, labels, *status.tiers);
  add_latencies(families, labels, cache.tap().sample()->since_start());
}

}  // namespace

std::string metrics_text(Caches& caches) {
  Families families;
  for (Cache& cache : caches) add_cache(families, cache);
  return families.text();
}

}  // namespace hotrow::admin
