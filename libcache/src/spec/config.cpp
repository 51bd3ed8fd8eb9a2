#include "hotrow/spec/config.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

using nlohmann::json;

constexpr std::array<std::string_view, 6> kHeuristicNames{"adaptive",  "always", "never",
                                                          "threshold", "fsm",    "statistical"};
constexpr std::array<std::string_view, 2> kOutOfRangeNames{"error", "zero"};

/// Marks the field that also takes the word `auto`.
template <class T>
struct OrAutomatic {
  T& value;
  std::remove_const_t<T> automatic;
};

template <class Visitor, class Self>
  requires std::is_same_v<const Self, const Heuristic>
void for_each_field(Self& heuristic, Visitor visit) {
  visit("kind", heuristic.kind);
  visit("half_life", OrAutomatic{heuristic.half_life, 0.0});
  visit("margin", heuristic.margin);
  visit("max_admissions", heuristic.max_admissions);
  visit("max_rest", heuristic.max_rest);
  visit("threshold", heuristic.threshold);
  visit("window", heuristic.window);
  visit("inserts", heuristic.inserts);
  visit("outliers", heuristic.outliers);
  visit("k", heuristic.k);
  visit("min_insert_interval", heuristic.min_insert_interval);
  visit("min_insert_size", heuristic.min_insert_size);
}

template <class Visitor, class Self>
  requires std::is_same_v<const Self, const Config>
void for_each_field(Self& config, Visitor visit) {
  visit("device_id", config.device_id);
  visit("cache_size", config.cache_size);
  visit("capacity", config.capacity);
  visit("row_size_in_bytes", config.row_size_in_bytes);
  visit("uvm_num_rows", config.uvm_num_rows);
  visit("max_modify_size", config.max_modify_size);
  visit("value_dtype", config.value_dtype);
  visit("count_misses", config.count_misses);
  visit("disable_uvm_update", config.disable_uvm_update);
  visit("uvm_cpu_accumulate", config.uvm_cpu_accumulate);
  visit("data_storage_on_host", config.data_storage_on_host);
  visit("modify_on_gpu", config.modify_on_gpu);
  visit("kernel_mode_type", config.kernel_mode_type);
  visit("kernel_mode_value", config.kernel_mode_value);
  visit("invalid_key", config.invalid_key);
  visit("heuristic", config.heuristic);
  visit("host_threads", OrAutomatic{config.host_threads, kAutomaticHostThreads});
  visit("max_batch", config.max_batch);
  visit("out_of_range", config.out_of_range);
  visit("seed", config.seed);
}

/// A JSON value and the name under which errors report it.
struct Input {
  std::string field;
  const json& value;

  void expect(bool holds, std::string_view wanted) const {
    if (holds) return;
    refuse(field, " must be ", wanted, ", not ",
           value.is_structured() ? concat("an ", value.type_name())
                                 : value.dump(-1, ' ', false, json::error_handler_t::replace));
  }
  std::string name() const {
    expect(value.is_string(), "a name");
    return value.get<std::string>();
  }
};

template <std::integral T>
void read(const Input& input, T& target) {
  const auto store = [&](auto number) {
    input.expect(std::in_range<T>(number), concat("from ", std::numeric_limits<T>::min(), " to ",
                                                  std::numeric_limits<T>::max()));
    target = static_cast<T>(number);
  };
  const json& value = input.value;
  if (value.is_number_unsigned()) return store(value.get<std::uint64_t>());
  if (value.is_number_integer()) return store(value.get<std::int64_t>());
  input.expect(value.is_string() || value.is_number(), "a whole number");
  store(parse_size(input.field, value.is_string() ? input.name() : value.dump()));
}

void read(const Input& input, bool& target) {
  input.expect(input.value.is_boolean(), "true or false");
  target = input.value.get<bool>();
}

void read(const Input& input, double& target) {
  input.expect(input.value.is_number(), "a number");
  target = input.value.get<double>();
}

void read(const Input& input, Dtype& target) { target = parse_dtype(input.name()); }
void read(const Input& input, Heuristic& target) { from_json(input.value, target); }
void read(const Input& input, HeuristicKind& target) {
  target = parse_heuristic_kind(input.name());
}

void read(const Input& input, OutOfRange& target) {
  target = static_cast<OutOfRange>(index_of_name(input.field, input.name(), kOutOfRangeNames));
}

void read(const Input& input, KernelMode& target) {
  std::uint64_t mode = 0;
  read(input, mode);
  input.expect(mode <= 3, "0 (automatic), 1 (direct), 2 (sorted) or 3 (pipelined)");
  target = static_cast<KernelMode>(mode);
}

template <class T>
void read(const Input& input, OrAutomatic<T> target) {
  if (input.value == "auto") {
    target.value = target.automatic;
  } else {
    read(input, target.value);
  }
}

template <class T>
json written(const T& value) {
  return value;
}
json written(Dtype dtype) { return name_of(dtype); }
json written(HeuristicKind kind) { return name_of(kind); }
json written(OutOfRange action) { return kOutOfRangeNames.at(static_cast<std::size_t>(action)); }

template <class T>
json written(OrAutomatic<T> field) {
  return field.value == field.automatic ? json("auto") : json(field.value);
}

template <class Record>
void read_fields(const json& object, std::string_view what, std::string_view prefix,
                 Record& record) {
  Input{std::string(what), object}.expect(object.is_object(), "a map of keys to values");
  std::vector<std::string_view> names;
  for_each_field(record, [&](std::string_view name, auto&&) { names.push_back(name); });
  std::vector<const json*> values(names.size());
  for (const auto& [key, value] : object.items()) {
    const json*& slot = values[index_of_name(concat(what, " key"), key, names)];
    require(slot == nullptr, what, " key '", key, "' is given twice");
    slot = &value;
  }
  auto value = values.begin();
  for_each_field(record, [&](std::string_view name, auto&& field) {
    if (*value != nullptr) read(Input{concat(prefix, name), **value}, field);
    ++value;
  });
}

template <class Record>
json written_fields(const Record& record) {
  json object;
  for_each_field(record, [&](const char* name, auto&& field) { object[name] = written(field); });
  return object;
}

template <class T>
void require_within(std::string_view field, T value, std::type_identity_t<T> least,
                    std::type_identity_t<T> most) {
  require(value >= least && value <= most, field, " must be from ", least, " to ", most, ", not ",
          value);
}

}  // namespace

std::string_view name_of(HeuristicKind kind) {
  return kHeuristicNames.at(static_cast<std::size_t>(kind));
}

HeuristicKind parse_heuristic_kind(std::string_view name) {
  return static_cast<HeuristicKind>(index_of_name("heuristic.kind", name, kHeuristicNames));
}

void validate(const Heuristic& heuristic) {
  require_within("heuristic.kind", static_cast<std::size_t>(heuristic.kind), 0,
                 kHeuristicNames.size() - 1);
  if (heuristic.half_life != 0) {
    require_within("heuristic.half_life", heuristic.half_life, 0.01, 100000);
  }
  require_within("heuristic.margin", heuristic.margin, 0, 1000);
  require_within("heuristic.max_rest", heuristic.max_rest, 0, 1000);
  require_within("heuristic.threshold", heuristic.threshold, 0, 1);
  require_within("heuristic.window", heuristic.window, 2, kMaxWindow);
  require_within("heuristic.inserts", heuristic.inserts, 1, 1'000'000'000);
  require_within("heuristic.outliers", heuristic.outliers, 1, 1'000'000'000);
  require_within("heuristic.k", heuristic.k, 0, 1000);
}

void validate(const Config& config) {
  const std::size_t row_bytes = config.row_size_in_bytes;
  const Dtype dtype = config.value_dtype;
  require_within("row_size_in_bytes", row_bytes, 2, kMaxRowBytes);
  require(row_bytes % 2 == 0, "row_size_in_bytes must be even, not ", row_bytes);
  require(row_bytes > trailer_bytes(dtype) &&
              bytes_in_row(dtype, elements_in_row(dtype, row_bytes)) == row_bytes,
          "row_size_in_bytes ", row_bytes, " is not a whole row of value_dtype ", name_of(dtype));
  require(config.cache_size == 0 || config.capacity == 0, "give cache_size or capacity, not both");
  require(config.device_id >= 0, "device_id must not be negative");
  require(config.max_modify_size > 0, "max_modify_size must be at least 1");
  require_within("max_batch", config.max_batch, 1, kMaxBatchKeys);
  require_within("kernel_mode_value", config.kernel_mode_value, 0, kMaxBatchKeys);
  require_within("host_threads", config.host_threads, kAutomaticHostThreads, kMaxHostThreads);
  validate(config.heuristic);
}

void from_json(const json& object, Heuristic& heuristic) {
  Heuristic changed = heuristic;
  if (object.is_string()) {
    changed.kind = parse_heuristic_kind(object.get<std::string>());
  } else {
    read_fields(object, "heuristic", "heuristic.", changed);
  }
  validate(changed);
  heuristic = changed;
}

void from_json(const json& object, Config& config) {
  Config changed = config;
  read_fields(object, "config", "", changed);
  config = changed;
}

void to_json(json& object, const Heuristic& heuristic) { object = written_fields(heuristic); }
void to_json(json& object, const Config& config) { object = written_fields(config); }

}  // namespace hotrow
