#include "gui/model/readings.hpp"

#include <nlohmann/json.hpp>

#include "hotrow/spec/printable.hpp"

namespace hotrow::gui {
namespace {

using Json = nlohmann::ordered_json;

double number_or_nan(const Json& value) { return value.is_null() ? NAN : value.get<double>(); }

std::string word_of(const Json& value) {
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string row_of(const Json& value) {
  if (value.is_number_float()) return Json(std::round(value.get<double>() * 1e4) / 1e4).dump();
  if (!value.is_object()) return word_of(value);
  if (value.contains("usage")) return word_of(value["usage"]) + ":  " + value.value("help", "");
  std::string text;
  for (const auto& field : value.items()) {
    text += (text.empty() ? "" : ", ") + field.key() + ' ' + row_of(field.value());
  }
  return text;
}

Estimate estimate_of(const Json& fields) {
  return {fields.at("capacity"), fields.at("cache_bytes"), number_or_nan(fields.at("hit_rate")),
          fields.at("settled")};
}

template <class Read>
auto list_of(const Json& object, const char* name, Read read) {
  std::vector<decltype(read(object))> list;
  for (const Json& element : object.at(name)) list.push_back(read(element));
  return list;
}

}  // namespace

std::string error_in(const std::string& reply) {
  const Json fields = Json::parse(reply);
  return fields.at("ok") == true ? "" : word_of(fields.at("error"));
}

std::string describe(const std::string& reply) {
  const Json fields = Json::parse(reply);
  std::string text;
  for (const auto& field : fields.items()) {
    const Json& value = field.value();
    if (field.key() == "ok") continue;
    if (value.is_array() && !value.empty() && value[0].is_object()) {
      for (const Json& row : value) text += row_of(row) + '\n';
    } else {
      text += field.key() + ":  " + row_of(value) + '\n';
    }
  }
  return text.empty() ? "done" : text.substr(0, text.size() - 1);
}

std::vector<std::string> read_cache_names(const std::string& reply) {
  return list_of(Json::parse(reply), "caches",
                 [](const Json& cache) { return cache.at("name").get<std::string>(); });
}

Stats read_stats(const std::string& reply) {
  const Json fields = Json::parse(reply);
  const Json& latency = fields.at("recent").at("latency_us");
  Stats stats{.totals = {fields.at("seconds"), fields.at("keys"), fields.at("hits"),
                         fields.at("fetched_bytes"), fields.at("admitted"), fields.at("evicted")},
              .engine = fields.at("engine"),
              .capacity = fields.at("capacity"),
              .resident_rows = fields.at("resident_rows"),
              .row_bytes = fields.at("row_bytes"),
              .cache_bytes = fields.at("cache_bytes"),
              .half_life = fields.at("half_life"),
              .p50_seconds = number_or_nan(latency.at("p50")) * 1e-6,
              .p99_seconds = number_or_nan(latency.at("p99")) * 1e-6,
              .changes = fields.at("changes"),
              .undo_steps = fields.at("undo_steps")};
  stats.tables = list_of(fields, "tables", [](const Json& table) {
    return TableShare{word_of(table.at("name")), table.at("rows"), table.at("key_share"),
                      table.at("hit_rate"), table.at("fetched_rows")};
  });
  if (const Json& recording = fields.at("recording"); !recording.is_null()) {
    stats.recording = {recording.at("active"), recording.at("keys"), recording.at("file_bytes"),
                       printable(recording.value("failure", ""))};
  }
  return stats;
}

std::vector<Change> read_changes(const std::string& reply) {
  return list_of(Json::parse(reply), "changes", [](const Json& change) {
    return Change{change.at("number"), change.at("unix_seconds"), change.at("affects_cache"),
                  word_of(change.at("change"))};
  });
}

Settings read_settings(const std::string& reply) {
  const Json fields = Json::parse(reply);
  const std::string name = fields.at("name");
  const Json& value = fields.at("value");
  if (!value.is_object()) return {{name, word_of(value)}};
  Settings settings;
  for (const auto& field : value.items())
    settings[name + '.' + field.key()] = word_of(field.value());
  return settings;
}

Trial read_trial(const std::string& reply) {
  const Json fields = Json::parse(reply);
  return {estimate_of(fields.at("present")), estimate_of(fields.at("candidate")),
          fields.at("set_share").get<double>() * fields.at("traffic_share").get<double>()};
}

std::vector<Estimate> read_curve(const std::string& reply) {
  return list_of(Json::parse(reply), "curve", estimate_of);
}

std::vector<HotKey> read_hot_keys(const std::string& reply) {
  return list_of(Json::parse(reply), "top", [](const Json& key) {
    return HotKey{key.at("table"), key.at("key"), key.at("key_share"), key.at("resident")};
  });
}

Occupancy read_occupancy(const std::string& reply) {
  const Json fields = Json::parse(reply);
  return {fields.at("sets"), fields.at("ways"), fields.at("set_stride"), fields.at("scores")};
}

}  // namespace hotrow::gui
