#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "hostsim/fuzz/fuzz.hpp"
#include "hotrow/io/atomic_file.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

using nlohmann::json;
using Names = std::span<const std::string_view>;

constexpr int kVersion = 2;
constexpr std::size_t kMostTableRows = 1 << 24;
constexpr std::size_t kMostMisalignment = 127;

constexpr std::string_view kSpaces[] = {"host", "pinned", "device"};
constexpr std::string_view kPoolings[] = {"concatenate", "sum", "mean", "weighted_sum",
                                          "weighted_mean"};
constexpr std::string_view kRowKeys[] = {"dense", "small_sparse", "scattered", "shifted"};
constexpr std::string_view kPreludes[] = {"none", "start_journal", "stop_journal",
                                          "set_host_threads"};
constexpr std::string_view kTicketUses[] = {"none", "committed", "from_other_context", "dropped"};

Names names_of(TicketUse /*unused*/) { return kTicketUses; }
Names names_of(MemorySpace /*unused*/) { return kSpaces; }
Names names_of(PoolingType /*unused*/) { return kPoolings; }
Names names_of(RowKeys /*unused*/) { return kRowKeys; }
Names names_of(Prelude /*unused*/) { return kPreludes; }
Names names_of(OperationKind /*unused*/) { return kOperationNames; }

template <class Visitor>
void for_each_field(FuzzTable& table, Visitor visit) {
  visit("rows", table.rows);
  visit("keys", table.keys);
  visit("space", table.space);
  visit("shift", table.shift);
  visit("gap", table.gap);
  visit("writable", table.writable);
}

template <class Visitor>
void for_each_field(FuzzStep& planned, Visitor visit) {
  Step& step = planned.step;
  visit("kind", step.kind);
  visit("keys", step.keys);
  visit("table_ends", step.table_ends);
  visit("value_dtype", step.value_dtype);
  visit("mask", step.mask);
  visit("without_mask", step.without_mask);
  visit("pooling", step.pooling);
  visit("hotness", step.hotness);
  visit("offsets", step.offsets);
  visit("output_dtype", step.output_dtype);
  visit("follow_heuristic", step.follow_heuristic);
  visit("report_evicted_ids", step.report_evicted_ids);
  visit("report_evicted_rows", step.report_evicted_rows);
  visit("heuristic", step.heuristic);
  visit("keys_in", step.placement.keys);
  visit("rows_in", step.placement.rows);
  visit("others_in", step.placement.others);
  visit("shift", step.placement.shift);
  visit("gap", step.placement.gap);
  visit("int32_keys", step.placement.int32_keys);
  visit("int32_offsets", step.placement.int32_offsets);
  visit("captured", step.captured);
  visit("ticket", step.ticket);
  visit("ticket_lead", step.ticket_lead);
  visit("data_seed", planned.data_seed);
  visit("context", planned.context);
  visit("joins_next", planned.joins_next);
  visit("prelude", planned.prelude);
  visit("prelude_value", planned.prelude_value);
}

template <class Record>
json all_fields(Record record) {
  json object;
  for_each_field(record, [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_same_v<T, Dtype>) {
      object[name] = name_of(value);
    } else if constexpr (std::is_enum_v<T>) {
      object[name] = names_of(value)[static_cast<std::size_t>(value)];
    } else {
      object[name] = value;
    }
  });
  return object;
}

/// One record a line, without the fields that have their default.
template <class Record>
std::string written(const std::vector<Record>& records) {
  const json defaults = all_fields(Record{});
  std::string text;
  for (const Record& record : records) {
    json object = all_fields(record);
    for (const auto& [name, value] : defaults.items()) {
      if (name != "kind" && object[name] == value) object.erase(name);
    }
    text += (text.empty() ? "\n    " : ",\n    ") + object.dump();
  }
  return '[' + text + ']';
}

template <class Record>
std::vector<Record> read(const json& objects) {
  std::vector<Record> records;
  for (const json& object : objects) {
    std::vector<std::string_view> known;
    for_each_field(records.emplace_back(), [&]<class T>(const char* name, T& value) {
      known.emplace_back(name);
      if (!object.contains(name)) return;
      if constexpr (std::is_same_v<T, Dtype>) {
        value = parse_dtype(object[name].get<std::string>());
      } else if constexpr (std::is_enum_v<T>) {
        value =
            static_cast<T>(index_of_name(name, object[name].get<std::string>(), names_of(value)));
      } else {
        object[name].get_to(value);
      }
    });
    for (const auto& item : object.items()) index_of_name("field", item.key(), known);
  }
  return records;
}

void check_limits(const FuzzCase& fuzz_case) {
  const auto check_layout = [](const auto& layout) {
    require(std::max(layout.shift, layout.gap) <= kMostMisalignment,
            "shift and gap must be at most ", kMostMisalignment);
  };
  for (const FuzzTable& table : fuzz_case.tables) {
    require(table.rows > 0 && table.rows <= kMostTableRows, "a table has from 1 to ",
            kMostTableRows, " rows");
    check_layout(table);
  }
  for (const FuzzStep& planned : fuzz_case.steps) {
    const Step& step = planned.step;
    require(planned.context < 2, "context must be 0 or 1");
    require(is_plain_float(step.value_dtype), "a step's value_dtype must be a float type");
    check_layout(step.placement);
  }
}

}  // namespace

void save_fuzz_case(const std::string& path, const FuzzFailure& failure) {
  const FuzzCase& saved = failure.fuzz_case;
  io::write_file(path,
                 concat("{\n  \"fuzz_case_version\": ", kVersion, ",\n  \"found\": ",
                        json(failure.mismatch.message).dump(), ",\n  \"seed\": ", saved.seed,
                        ",\n  \"config\": ", json(saved.config).dump(),
                        ",\n  \"private_stream\": ", json(saved.private_stream).dump(),
                        ",\n  \"slow_random_reads\": ", json(saved.slow_random_reads).dump(),
                        ",\n  \"tables\": ", written(saved.tables),
                        ",\n  \"steps\": ", written(saved.steps), "\n}\n"),
                 io::IfExists::replace);
}

FuzzCase load_fuzz_case(const std::string& path) {
  std::ifstream file(path);
  require(file.good(), "cannot open ", path);
  try {
    const json document = json::parse(file);
    const int version = document.at("fuzz_case_version");
    require(version >= 1 && version <= kVersion, "it has version ", version,
            ", but this hotrow reads 1 to ", kVersion);
    FuzzCase loaded{document.at("seed"),
                    document.at("config"),
                    read<FuzzTable>(document.at("tables")),
                    document.at("private_stream"),
                    read<FuzzStep>(document.at("steps")),
                    document.value("slow_random_reads", false)};
    check_limits(loaded);
    return loaded;
  } catch (const std::exception& error) {
    refuse(path, " is not a usable fuzz case: ", error.what());
  }
}

}  // namespace hotrow
