#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <nlohmann/json.hpp>

#include "bound_table.hpp"
#include "hotrow/io/config_file.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/residency.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"
#include "hotrow/spec/text.hpp"
#include "hotrow/tiers/row_source.hpp"
#include "store.hpp"

// Making a table, and reading and changing its settings. Settings cross as JSON text.
namespace hotrow::python {
namespace {

using nlohmann::json;

/// A name, the rows, the sparse ids or None, the WeightFile or None, and the address and bytes of
/// the host allocation that holds the rows.
using Weights = std::tuple<std::string, nb::object, nb::object, nb::object,
                           std::pair<std::uintptr_t, std::size_t>>;

void require_storable(Element element, Dtype dtype) {
  const Element usual = Element::of(dtype);
  if (dtype == Dtype::unknown || element == usual || (usual.bits == 8 && element.bits == 8)) return;
  throw nb::type_error(concat("weights of value_dtype ", name_of(dtype), " must be ", usual.name(),
                              ", not ", element.name())
                           .c_str());
}

/// Removes a size from the settings, and returns it as text.
std::optional<std::string> take_size(json& settings, const char* key) {
  const json size = settings.value(key, json());
  settings.erase(key);
  if (size.is_null()) return std::nullopt;
  return size.is_string() ? size.get<std::string>() : size.dump();
}

/// A share of the weights always gives a cache, however few rows they have.
void set_size(Config& config, const std::optional<std::string>& bytes,
              const std::optional<std::string>& rows, std::size_t table_rows) {
  const auto whole_sets = [](std::size_t count) {
    return std::max<std::size_t>((count + kWays - 1) / kWays, 1) * kWays;
  };
  const auto is_share = [](const std::string& size) { return size.find('%') != std::string::npos; };
  if (bytes || rows) config.cache_size = config.capacity = 0;
  const std::size_t row_bytes = config.row_size_in_bytes;
  if (bytes) config.cache_size = parse_size("cache_size", *bytes, table_rows * row_bytes);
  if (rows) config.capacity = parse_size("capacity", *rows, table_rows);
  if (rows && is_share(*rows)) config.capacity = whole_sets(config.capacity);
  if (bytes && !rows && is_share(*bytes)) {
    const Geometry least = make_geometry(kWays, config.seed, table_rows);
    if (config.cache_size < kWays * row_bytes + metadata_bytes(least)) {
      config.capacity = whole_sets(std::exchange(config.cache_size, 0) / row_bytes);
    }
  }
  require(config.cache_size != 0 || config.capacity != 0,
          "the cache needs a size: give cache_size in bytes, such as \"4GiB\" or \"10%\", or "
          "capacity in rows");
}

void make_table(BoundTable* place, const std::vector<Weights>& tables, bool writable,
                std::string_view engine, const std::optional<std::string>& config_file,
                std::string_view settings_text, const std::optional<std::string>& store,
                const std::optional<std::string>& host_cache_size) {
  Config config = config_file ? io::load_config(*config_file) : Config{};
  json settings = io::parse_document(settings_text);
  const std::optional<std::string> cache_size = take_size(settings, "cache_size");
  const std::optional<std::string> capacity = take_size(settings, "capacity");
  from_json(settings, config);

  TableOptions options{.engine = parse_engine_kind(engine)};
  options.scratch_on_demand =
      !settings.contains("max_batch") && config.max_batch == Config{}.max_batch;
  if (host_cache_size) options.host_cache_size = parse_size("host_cache_size", *host_cache_size);
  if (store) {
    const ReleasedGil released;
    options.source = open_store(*store, config);
  }
  BorrowedWeights::Owner borrowed(new BorrowedWeights(config.device_id));
  Arguments& kept = borrowed->arrays;
  std::vector<WeightFile*> files;
  std::vector<ConstRows> storages;
  Arguments copied(config.device_id);
  Element element = Element::of(config.value_dtype);
  std::size_t table_rows = 0;
  for (const auto& [name, rows, ids, file, storage] : tables) {
    const Array weights = kept.keep("weights", rows, writable);
    require(weights.shape.size() == 2, "weights must have 2 axes, not ", weights.shape.size());
    if (options.backing.empty()) element = weights.element;
    BackingTable& table = options.backing.emplace_back(weights.rows(weights.shape.front(), element),
                                                       writable, Indices{}, name);
    if (!ids.is_none()) table.sparse_ids = copied.input("sparse_ids", ids).indices();
    files.push_back(nb::cast<WeightFile*>(borrowed->file_owners.emplace_back(file)));
    const auto [address, bytes] = storage;
    if (bytes != 0) storages.push_back({std::bit_cast<const std::byte*>(address), 1, bytes, bytes});
    table_rows += table.rows.count;
    if (config.row_size_in_bytes == 0) config.row_size_in_bytes = table.rows.row_bytes;
  }
  if (config.value_dtype == Dtype::unknown) config.value_dtype = element.dtype();
  require_storable(element, config.value_dtype);
  for (const BackingTable& table : options.backing) {
    require(table.rows.count != 0, "weights of table '", table.name, "' have no rows");
  }
  set_size(config, cache_size, capacity, table_rows);

  Table table = [&] {
    const ReleasedGil released;
    if (kept.touches_device()) wait_for_stream(config.device_id, kept.stream().stream);
    if ((options.engine == EngineKind::automatic || options.engine == EngineKind::gpu) &&
        gpu_available()) {
      require_gpu(config.device_id);
      for (const ConstRows& storage : storages) borrowed->pin(storage);
    }
    borrowed->files = WeightFiles(files, options);
    return Table(config, options);
  }();
  new (place) BoundTable(std::move(borrowed), element, std::move(table), options.scratch_on_demand);
}

std::string stats_of(const Table& table) {
  const TableStatus status = table.status();
  json stats{{"hit_rate", status.counters.hit_rate()},
             {"resident_rows", status.resident_rows},
             {"capacity", table.capacity()},
             {"half_life", status.half_life},
             {"host_threads", status.host_threads},
             {"rows_moved_by_threads", status.rows_moved_by_threads},
             {"tables", json::object()}};
  for_each_counter([&](const char* name, auto counter) { stats[name] = status.counters.*counter; });
  for (std::size_t index = 0; index < status.tables.size(); ++index) {
    const TableCounters& counters = status.tables[index];
    stats["tables"][table.backing()[index].name] = {{"hits", counters.hits},
                                                    {"misses", counters.misses},
                                                    {"fetched_rows", counters.fetched_rows}};
  }
  if (status.tiers) {
    json& tiers = stats["tiers"];
    tiers = {{"source", table.source()->description()}, {"on_track", status.tiers->on_track}};
    for_each_tier_count(
        [&](const char* name, auto count, bool) { tiers[name] = *status.tiers.*count; });
  }
  return stats.dump();
}

Config config_of(BoundTable& self) {
  return self.use([&] { return self.table.config(); });
}

void set_heuristic(BoundTable& self, std::string_view changes) {
  Heuristic heuristic = config_of(self).heuristic;
  from_json(io::parse_document(changes), heuristic);
  self.run_between_calls([&](Context& context) { context.set_heuristic(heuristic); });
}

/// The int64 keys of one backing table, or of a cache that has none.
nb::bytearray resident_keys(BoundTable& self, std::size_t table) {
  std::vector<std::int64_t> keys;
  self.run_between_calls([&](Context& context) {
    for (const RowId id : context.keys()) {
      const TableKey key = self.table.key_of(id);
      if (key.table == table) keys.push_back(key.key);
    }
  });
  return nb::bytearray(keys.data(), keys.size() * sizeof(std::int64_t));
}

/// `weights` tell the stream on which those in GPU memory were written.
void refresh(BoundTable& self, const std::vector<nb::handle>& weights) {
  Arguments arguments(self.device_id);
  for (const nb::handle rows : weights) arguments.input("weights", rows);
  self.use([&] {
    if (arguments.touches_device()) wait_for_stream(self.device_id, arguments.stream().stream);
    self.run_after_all([](Context& context) { context.refresh(); });
  });
}

/// The int64 ids of one backing table's rows, if it has any.
nb::bytearray sparse_ids(BoundTable& self, std::size_t table) {
  require(table < self.backing_tables, "there is no table ", table);
  const std::string ids = self.use([&] {
    const Indices& held = self.table.backing()[table].sparse_ids;
    return std::string(reinterpret_cast<const char*>(held.data), held.size * held.width);
  });
  return nb::bytearray(ids.data(), ids.size());
}

/// The first address of each backing table, and the one after its last.
std::vector<std::pair<std::uintptr_t, std::uintptr_t>> spans_of(const Table& table) {
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> spans;
  for (const BackingTable& backing : table.backing()) {
    const auto first = reinterpret_cast<std::uintptr_t>(backing.rows.data);
    spans.emplace_back(first, first + backing.rows.extent());
  }
  return spans;
}

/// A hash of every row and id of the backing tables.
std::uint64_t digest_of(const Table& table) {
  constexpr std::size_t kBytesAtOnce = std::size_t{4} << 20;
  std::uint64_t digest = 0;
  std::string bytes;
  for (const BackingTable& backing : table.backing()) {
    for (const ConstRows& rows : {backing.rows, rows_of(backing.sparse_ids)}) {
      for (std::size_t first = 0; first < rows.count;) {
        const std::size_t count = std::min(kBytesAtOnce / rows.row_bytes, rows.count - first);
        bytes.resize(count * rows.row_bytes);
        const Rows packed{reinterpret_cast<std::byte*>(bytes.data()), count, rows.row_bytes,
                          rows.row_bytes, MemorySpace::host};
        copy(rows.slice(first, count), packed, nullptr);
        digest = random_bits(digest, std::hash<std::string>{}(bytes));
        first += count;
      }
    }
  }
  return digest;
}

}  // namespace

nb::class_<BoundTable> bind_table(nb::module_& module) {
  using namespace nb::literals;
  using Self = BoundTable;
  static const PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Self::visit_probes)},
                                      {0, nullptr}};
  return nb::class_<BoundTable>(module, "Table", nb::type_slots(slots))
      .def("__init__", make_table, "tables"_a, "writable"_a, "engine"_a, "config_file"_a.none(),
           "settings"_a, "store"_a.none(), "host_cache_size"_a.none())
      .def_prop_ro("engine", [](const Self& self) { return name_of(self.engine); })
      .def_prop_ro(
          "uses_gpu",
          [](const Self& self) { return self.engine == EngineKind::gpu && gpu_available(); })
      .def_ro("scratch_on_demand", &Self::scratch_on_demand)
      .def_prop_ro("dtype", [](const Self& self) { return self.element.name(); })
      .def_prop_ro(
          "width",
          [](Self& self) { return config_of(self).row_size_in_bytes * 8 / self.element.bits; })
      .def_prop_ro("dim",
                   [](Self& self) {
                     const Config config = config_of(self);
                     return elements_in_row(config.value_dtype, config.row_size_in_bytes);
                   })
      .def("config", [](Self& self) { return json(config_of(self)).dump(); })
      .def("stats", [](Self& self) { return self.use([&] { return stats_of(self.table); }); })
      .def("keys", resident_keys)
      .def("sparse_ids", sparse_ids)
      .def("spans", [](Self& self) { return self.use([&] { return spans_of(self.table); }); })
      .def("digest", [](Self& self) { return self.use([&] { return digest_of(self.table); }); })
      .def("set_heuristic", set_heuristic)
      .def("set_host_threads",
           [](Self& self, int threads) { self.use([&] { self.table.set_host_threads(threads); }); })
      .def("clear",
           [](Self& self) { self.run_between_calls([](Context& context) { context.clear(); }); })
      .def("refresh", refresh)
      .def("wait",
           [](Self& self) {
             self.use([&] { self.lanes.wait(); });
             self.held_arrays.release_finished();
           })
      .def("has_graphs",
           [](Self& self) { return self.use([&] { return self.lanes.has_graphs(); }); })
      .def("watch", &Self::watch)
      .def("check_weights", &Self::check_weights)
      .def_prop_ro("is_open", &Self::is_open)
      .def("close", &Self::close)
      .def("reopen_as", &Self::reopen_as);
}

}  // namespace hotrow::python
