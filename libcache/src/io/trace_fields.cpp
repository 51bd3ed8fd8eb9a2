#include "io/trace_fields.hpp"

#include <nlohmann/json.hpp>

#include "hotrow/spec/error.hpp"

namespace hotrow::io {
namespace {

using nlohmann::json;

/// Version 1 stores no `max_rest`, and its caches never rested.
constexpr Heuristic kUnlessStored{.max_rest = 0};

template <class Reader>
auto read_json(std::string_view text, Reader read) {
  try {
    return read(json::parse(text));
  } catch (const json::exception& error) {
    refuse("the trace's settings are damaged (", error.what(), ")");
  }
}

}  // namespace

std::string header_to_json(const TraceHeader& header) {
  json fields{{"recorded", header.recorded}, {"tables", json::array()}};
  for (const TraceTable& table : header.tables) fields["tables"].push_back(table.name);
  if (header.config) fields["config"] = *header.config;
  return fields.dump(-1, ' ', false, json::error_handler_t::replace);
}

TraceHeader header_from_json(std::string_view text) {
  return read_json(text, [](const json& fields) {
    TraceHeader header{.recorded = fields.at("recorded").get<bool>()};
    for (const json& name : fields.at("tables")) header.tables.push_back({name.get<std::string>()});
    if (fields.contains("config"))
      fields["config"].get_to(header.config.emplace(Config{.heuristic = kUnlessStored}));
    return header;
  });
}

std::string heuristic_to_json(const Heuristic& heuristic) { return json(heuristic).dump(); }

Heuristic heuristic_from_json(std::string_view text) {
  return read_json(text, [](const json& fields) {
    Heuristic heuristic = kUnlessStored;
    return fields.get_to(heuristic);
  });
}

}  // namespace hotrow::io
