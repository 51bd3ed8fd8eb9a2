#include "tiers/staging_table.hpp"

#include <algorithm>

#include "tiers/lower_tiers.hpp"

namespace hotrow::tiers {

Rows StagingTable::rows(std::size_t count) {
  // Growing makes a new cache, so small batches should not cause it.
  constexpr std::size_t kLeastBytes = std::size_t{1} << 20;
  const std::size_t row_bytes = setup_.config.row_size_in_bytes;
  if (!context_ || count * row_bytes > memory_.size()) {
    const std::size_t bytes = std::max({count * row_bytes, memory_.size() * 3 / 2, kLeastBytes});
    context_.reset();
    memory_ = {};
    memory_ = Buffer<std::byte>(bytes, engine_space(on_gpu_), setup_.allocator);
    const Config config{.device_id = setup_.config.device_id,
                        .capacity = kWays,
                        .row_size_in_bytes = row_bytes,
                        .value_dtype = setup_.config.value_dtype,
                        .count_misses = false,
                        .invalid_key = kPadding,
                        .heuristic = {.kind = HeuristicKind::never},
                        .host_threads = 0,
                        .out_of_range = OutOfRange::zero};
    context_ = Table(config, {.engine = on_gpu_ ? EngineKind::gpu : EngineKind::cpu,
                              .backing = {read_only_table(rows_of(memory_.span(), row_bytes))},
                              .allocator = setup_.allocator,
                              .scratch_on_demand = true})
                   .make_context(stream_);
  }
  return rows_of(memory_.span(), row_bytes).slice(0, count);
}

void StagingTable::set_stream(Stream stream) {
  if (context_) context_->set_stream(stream);
  stream_ = stream;
}

}  // namespace hotrow::tiers
