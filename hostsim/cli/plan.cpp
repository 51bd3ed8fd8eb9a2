#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "hostsim/cli/config_options.hpp"
#include "hostsim/cli/report.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::cli {
namespace {

MemoryPlan::Bytes most_of(MemoryPlan::Bytes one, MemoryPlan::Bytes other) {
  return {std::max(one.device, other.device), std::max(one.pinned, other.pinned)};
}

/// As many writable tables in host memory as there can be.
MemoryPlan plan_for_rows(const Config& config, std::size_t rows) {
  static constexpr std::byte kUnread{};
  const std::size_t row_bytes = config.row_size_in_bytes;
  std::vector<BackingTable> tables(std::min<std::size_t>(rows, kMaxTables),
                                   {.rows = {&kUnread, 1, row_bytes, row_bytes}, .writable = true});
  tables[0].rows.count += rows - tables.size();
  return plan_memory(config, tables);
}

/// Without `uvm_num_rows`, the most bytes and the least capacity for tables of any size.
MemoryPlan cautious_plan(const Config& config) {
  MemoryPlan plan = plan_memory(config);
  if (config.uvm_num_rows != 0) return plan;
  // The mailbox grows with the rows, and the metadata changes where tags stop telling them apart.
  const std::size_t most_exact = plan_for_rows(config, 1).capacity / kWays * kExactTags;
  for (const std::size_t rows :
       {most_exact, most_exact + 1, std::max(most_exact + 1, config.max_batch), config.max_batch}) {
    const MemoryPlan backed = plan_for_rows(config, rows);
    plan.table = most_of(plan.table, backed.table);
    plan.each_context = most_of(plan.each_context, backed.each_context);
  }
  return plan;
}

MemoryPlan::Bytes total_of(const MemoryPlan& plan, std::size_t contexts) {
  return {plan.table.device + contexts * plan.each_context.device,
          plan.table.pinned + contexts * plan.each_context.pinned};
}

MemoryPlan::Bytes total_for_any_dtype(Config config, std::size_t contexts) {
  MemoryPlan::Bytes most;
  for (std::size_t dtype = 0; dtype < kDtypeCount; ++dtype) {
    config.value_dtype = static_cast<Dtype>(dtype);
    if (trailer_bytes(config.value_dtype) >= config.row_size_in_bytes) continue;
    const std::size_t elements = elements_in_row(config.value_dtype, config.row_size_in_bytes);
    if (elements == 0 || bytes_in_row(config.value_dtype, elements) != config.row_size_in_bytes)
      continue;
    most = most_of(most, total_of(cautious_plan(config), contexts));
  }
  return most;
}

}  // namespace

int plan_command(CommandLine& line) {
  add_config_edits(line);
  line.option("contexts", "N", "contexts that use the table", "1");
  line.parse();

  const Config config = edited_config(line, {});
  const std::size_t contexts = line.size("contexts");
  require(contexts <= 1 << 16, "--contexts must be at most 65536");
  const MemoryPlan plan = cautious_plan(config);
  const auto report_of = [](const MemoryPlan::Bytes& bytes) {
    return Report{{"device_bytes", bytes.device}, {"pinned_bytes", bytes.pinned}};
  };
  Report report{{"capacity", plan.capacity},
                {"rows_bytes", plan.row_bytes},
                {"metadata_bytes", plan.metadata_bytes},
                {"max_batch", config.max_batch},
                {"table", report_of(plan.table)},
                {"each_context", report_of(plan.each_context)},
                {"contexts", contexts},
                {"exact", config.uvm_num_rows != 0},
                {"total", report_of(total_of(plan, contexts))}};
  if (config.value_dtype == Dtype::unknown) {
    report["total_for_any_dtype"] = report_of(total_for_any_dtype(config, contexts));
  }
  print_report(line, report);
  return kSuccess;
}

}  // namespace hotrow::cli
