#include <algorithm>
#include <set>

#include "commands/handlers.hpp"
#include "hotrow/io/config_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::admin {
namespace {

using nlohmann::json;

constexpr Clock::duration kLongestWait = 5s;
constexpr std::string_view kHeuristicPrefix = "heuristic.";

/// The config's fields, and the heuristic's as `heuristic.kind` and so on.
json settings_by_name(const Config& config) {
  json fields = config;
  for (const auto& field : fields["heuristic"].items()) {
    fields[concat(kHeuristicPrefix, field.key())] = field.value();
  }
  return fields;
}

std::string canonical_name(const json& settings, std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& field : settings.get_ref<const json::object_t&>()) names.push_back(field.first);
  return std::string(names[index_of_name("setting", name, names)]);
}

/// Whatever is not JSON is a name or a size, such as `never` or `4GiB`.
json value_of(const std::string& word) {
  split_words(word);  // Bounds the nesting of a value that came in quotes.
  json value = json::parse(word, nullptr, false);
  return value.is_discarded() ? json(word) : value;
}

/// `config` after the NAME VALUE pairs. Only the heuristic and `others` may be named.
Config edited(Config config, std::span<const std::string> words,
              std::initializer_list<std::string_view> others, std::string_view refusal) {
  require(words.size() % 2 == 0, "'", words.back(), "' has no value");
  const json settings = settings_by_name(config);
  std::set<std::string> named;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const std::string name = canonical_name(settings, words[i]);
    require(name.starts_with("heuristic") || std::ranges::count(others, name) != 0, name, refusal);
    require(named.insert(name).second, name, " is given twice");
    if (name == "capacity" || name == "cache_size") {
      const std::size_t unit = name == "capacity" ? 1 : config.row_size_in_bytes;
      const std::size_t size = parse_size(name, words[i + 1], config.uvm_num_rows * unit);
      require(size > 0, name, " must be above 0");
      config.capacity = name == "capacity" ? size : 0;
      config.cache_size = name == "capacity" ? 0 : size;
    } else if (name.starts_with(kHeuristicPrefix)) {
      from_json({{name.substr(kHeuristicPrefix.size()), value_of(words[i + 1])}}, config.heuristic);
    } else {
      from_json({{name, value_of(words[i + 1])}}, config);
    }
  }
  require(!named.contains("capacity") || !named.contains("cache_size"),
          "give cache_size or capacity, not both");
  validate(config);
  return config;
}

Json fields_of(const Table& table, const Estimate& estimate) {
  return {{"capacity", estimate.design.capacity},
          {"cache_bytes", cache_bytes(table, estimate.design.capacity)},
          {"hit_rate", estimate.hit_rate ? Json(*estimate.hit_rate) : Json()},
          {"settled", estimate.settled}};
}

void add_sampling(Json& fields, const Shadows& shadows) {
  fields["set_share"] = shadows.set_share();
  fields["traffic_share"] = shadows.traffic_share();
}

Json comparison(Cache& cache, const Shadows& shadows) {
  const std::optional<Estimate> candidate = shadows.candidate();
  require(candidate.has_value(), "nothing is being tried; usage: try NAME VALUE");
  Json fields{{"settled", candidate->settled},
              {"change", describe_difference({shadows.present().design.heuristic},
                                             {candidate->design.heuristic})},
              {"present", fields_of(cache.table(), shadows.present())},
              {"candidate", fields_of(cache.table(), *candidate)}};
  add_sampling(fields, shadows);
  return fields;
}

Json curve(Cache& cache, const Shadows& shadows) {
  Json fields{{"settled", shadows.present().settled}, {"capacity", cache.table().capacity()}};
  for (const Estimate& point : shadows.curve()) {
    fields["curve"].push_back(fields_of(cache.table(), point));
  }
  add_sampling(fields, shadows);
  return fields;
}

using Survey = Json (*)(Cache& cache, const Shadows& shadows);

Answer once_settled(Cache& cache, Survey survey, Clock::time_point deadline) {
  Json fields = cache.tap().with_shadows([&](Shadows& shadows) { return survey(cache, shadows); });
  if (fields["settled"] == true || Clock::now() >= deadline) return {std::move(fields)};
  return {{}, [&cache, survey, deadline] { return once_settled(cache, survey, deadline); }, 100ms};
}

Answer once_settled(const Call& call, Survey survey) {
  return once_settled(*call.cache, survey, Clock::now() + (call.flag ? 0s : kLongestWait));
}

}  // namespace

std::string describe_difference(const Settings& before, const Settings& after) {
  const auto fields_of = [](const Settings& settings) {
    return settings_by_name(
        {.heuristic = settings.heuristic, .host_threads = settings.host_threads});
  };
  const auto text_of = [](const json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  const json old_fields = fields_of(before);
  const json new_fields = fields_of(after);
  std::string text;
  for (const auto& field : new_fields.items()) {
    const json& old = old_fields[field.key()];
    if (field.value().is_object() || field.value() == old) continue;
    text += concat(text.empty() ? "" : ", ", field.key(), ' ', text_of(old), " -> ",
                   text_of(field.value()));
  }
  return text;
}

Answer show_or_save_config(const Call& call) {
  const Config config = call.cache->table().config();
  if (call.arguments.empty()) return {Json{{"config", json(config)}}};
  require(call.arguments.size() == 2 && call.arguments[0] == "save",
          "usage: config [save FILE] [--force]");
  const std::string path = call.files.path_to_write(call.arguments[1], FileKind::config);
  io::save_config(path, config, call.if_exists());
  call.cache->note("config save " + path, false);
  return {Json{{"file", path}}};
}

Answer get_setting(const Call& call) {
  const Table& table = call.cache->table();
  Config config = table.config();
  config.capacity = table.capacity();
  if (config.cache_size == 0) config.cache_size = cache_bytes(table, table.capacity());
  const json settings = settings_by_name(config);
  const std::string name = canonical_name(settings, call.arguments[0]);
  return {Json{{"name", name}, {"value", settings[name]}}};
}

Answer set_settings(const Call& call) {
  return {Json{{"change", call.cache->change_settings([&](const Config& config) {
                  return Settings::of(edited(
                      config, call.arguments, {"host_threads"},
                      " is fixed while the cache runs; heuristic.* and host_threads are not"));
                })}}};
}

Answer undo_settings(const Call& call) { return {Json{{"change", call.cache->undo()}}}; }

Answer try_settings(const Call& call) {
  Tap& tap = call.cache->tap();
  if (call.arguments.size() == 1 && call.arguments[0] == "stop") {
    tap.with_shadows([](Shadows& shadows) { shadows.drop_candidate(); });
    return {Json::object()};
  }
  if (!call.arguments.empty()) {
    const Config config = edited(tap.table().config(), call.arguments, {"capacity", "cache_size"},
                                 " cannot be tried; heuristic.*, capacity and cache_size can");
    const Design design{config.heuristic, geometry_for(config).capacity()};
    tap.with_shadows([&](Shadows& shadows) { shadows.try_candidate(design); });
  }
  return once_settled(call, comparison);
}

Answer show_curve(const Call& call) { return once_settled(call, curve); }

}  // namespace hotrow::admin
