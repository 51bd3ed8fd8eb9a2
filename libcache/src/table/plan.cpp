#include "gpu/layout.hpp"
#include "table/core.hpp"

namespace hotrow {

MemoryPlan plan_memory(const Config& config, std::span<const BackingTable> backing) {
  static constexpr std::byte kUnread{};
  const std::size_t row_bytes = config.row_size_in_bytes;
  const BackingTable stand_in{.rows = {&kUnread, config.uvm_num_rows, row_bytes, row_bytes},
                              .writable = true};
  if (backing.empty() && config.uvm_num_rows != 0) backing = {&stand_in, 1};
  const EngineSetup setup = checked_setup(config, backing);

  MemoryPlan plan;
  plan.capacity = setup.geometry.capacity();
  plan.row_bytes = plan.capacity * row_bytes;
  plan.metadata_bytes = metadata_bytes(setup.geometry);
  plan.table = {gpu::device_metadata_bytes(setup) + gpu::table_layout(setup).bytes,
                sizeof(gpu::Feedback)};
  (config.data_storage_on_host ? plan.table.pinned : plan.table.device) += plan.row_bytes;
  for (const BackingTable& table : backing) {
    if (table.sparse_ids.size != 0) plan.table.device += IdMap::bytes_for(table.sparse_ids.size);
  }
  plan.each_context = {
      sizeof(Counters) + gpu::workspace_layout(setup, config.max_batch).bytes,
      gpu::mailbox_layout(setup, config.max_batch).bytes +
          (config.modify_on_gpu ? sizeof(Fault)
                                : config.max_batch * sizeof(gpu::Placement) +
                                      gpu::kHostCopies * gpu::host_copy_bytes(config))};
  return plan;
}

}  // namespace hotrow
