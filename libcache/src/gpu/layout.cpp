#include "gpu/layout.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace hotrow::gpu {
namespace {

class Carver {
 public:
  explicit Carver(std::byte* base) : base_(base) {}

  template <class T>
  void carve(T*& array, std::size_t count) {
    array = base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + bytes_);
    bytes_ += divide_rounding_up(count * sizeof(T), Allocator::kAlignment) * Allocator::kAlignment;
  }
  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* base_;
  std::size_t bytes_ = 0;
};

bool writes_tables(const EngineSetup& setup) {
  return setup.writes_through() && std::ranges::all_of(setup.backing, &BackingTable::writable);
}

/// The widest row that passes through scratch or an outbox: fp32 sums may be wider than the rows.
std::size_t widest_row(const EngineSetup& setup) {
  const Config& config = setup.config;
  if (!writes_tables(setup) || !is_plain_float(config.value_dtype)) return config.row_size_in_bytes;
  return bytes_in_row(Dtype::float32,
                      elements_in_row(config.value_dtype, config.row_size_in_bytes));
}

bool is_on_device(const BackingTable& table) { return table.rows.space == MemorySpace::device; }

/// Rows in a chunk. Its bytes are a multiple of 16, so that the GPU copies it in whole words.
std::size_t chunk_rows(const Config& config, std::size_t most) {
  const std::size_t row_bytes = config.row_size_in_bytes;
  const bool is_given =
      config.kernel_mode_type == KernelMode::pipelined && config.kernel_mode_value != 0;
  const std::size_t rows = is_given
                               ? std::min(config.kernel_mode_value, 16 * kChunkBytes / row_bytes)
                               : std::min(kChunkBytes / row_bytes, kUsualChunkRows);
  const std::size_t step = 16 / std::gcd(row_bytes, 16U);
  most = std::min<std::size_t>(most, backing::kMostChunkRows);
  return divide_rounding_up(std::clamp<std::size_t>(rows, 1, most), step) * step;
}

}  // namespace

// A ticket's keys may all have changed by its commit, and both sets must then fit.
std::size_t lookup_entries(std::size_t keys) { return 2 * keys + keys / 4 + 1; }

std::size_t write_cells(std::size_t keys) {
  return std::bit_ceil(2 * std::max<std::size_t>(keys, 2));
}

Layout<WorkspaceMemory> workspace_layout(const EngineSetup& setup, std::size_t keys,
                                         std::byte* base) {
  const Config& config = setup.config;
  const Dtype dtype = config.value_dtype;
  WorkspaceMemory memory{.scratch = {.keys = keys}};
  Scratch& scratch = memory.scratch;
  Carver carver(base);
  carver.carve(memory.state, 1);
  carver.carve(scratch.entries, lookup_entries(keys));
  carver.carve(scratch.cells, write_cells(keys));
  for (RowList* list : {&scratch.listed, &scratch.sort.unsorted}) {
    carver.carve(list->ids, keys);
    carver.carve(list->entries, keys);
  }
  carver.carve(scratch.sort.ranks, keys);
  carver.carve(scratch.sort.buckets, kSortBuckets);
  carver.carve(scratch.entered, keys);
  carver.carve(scratch.staged_keys, keys);
  carver.carve(scratch.saved_keys, keys);
  // All tiles but the last are on average at least a quarter full.
  static_assert(sizeof(steps::Term) == 4 * sizeof *scratch.tiled);
  carver.carve(scratch.terms, keys + kTileKeys);
  scratch.tiled = reinterpret_cast<std::uint32_t*>(scratch.terms);
  if (is_plain_float(dtype)) {
    Deltas& deltas = scratch.deltas;
    for (std::uint32_t** array :
         {&deltas.entries, &deltas.arrivals, &deltas.grouped, &deltas.ordered})
      carver.carve(*array, keys);
    carver.carve(deltas.heavy_entries, keys / kLightBag + 1);
    carver.carve(deltas.windowed_entries, keys / kLightBag + 1);
  }
  if (is_decodable(dtype)) {
    const std::size_t quads = steps::row_format(dtype, config.row_size_in_bytes).quads();
    carver.carve(scratch.run_sums, (keys / steps::kRunLength + 1) * quads);
  }
  if (setup.backed()) carver.carve(scratch.rows, keys * widest_row(setup));
  return {memory, carver.bytes()};
}

bool may_use_threads(const EngineSetup& setup) {
  const KernelMode mode = setup.config.kernel_mode_type;
  return setup.backed() && std::ranges::none_of(setup.backing, is_on_device) &&
         mode != KernelMode::direct && mode != KernelMode::sorted;
}

Layout<MailboxRef> mailbox_layout(const EngineSetup& setup, std::size_t keys, std::byte* base) {
  if (!may_use_threads(setup)) return {};
  const std::size_t row_bytes = setup.config.row_size_in_bytes;
  const std::size_t most_rows = std::min(keys, setup.config.uvm_num_rows);
  const std::size_t rows = chunk_rows(setup.config, most_rows);
  const std::size_t chunks =
      std::min({divide_rounding_up(most_rows, rows), kInboxBytes / (rows * row_bytes),
                std::size_t{backing::kMostRoundChunks}});

  MailboxRef mailbox{.id_count = static_cast<std::uint32_t>(most_rows),
                     .chunk_rows = static_cast<std::uint32_t>(rows),
                     .round_chunks = static_cast<std::uint32_t>(chunks)};
  Carver carver(base);
  carver.carve(mailbox.header, 1);
  carver.carve(mailbox.sent, chunks);
  carver.carve(mailbox.done, chunks);
  carver.carve(mailbox.ids, mailbox.id_count);
  carver.carve(mailbox.inbox, mailbox.round_rows() * row_bytes);
  if (writes_tables(setup)) {
    constexpr std::size_t kLine = sizeof(backing::Mark);
    mailbox.outbox_count = std::min(mailbox.round_chunks, kSendingWarps);
    mailbox.outbox_bytes = divide_rounding_up(rows * widest_row(setup), kLine) * kLine;
    carver.carve(mailbox.outboxes, mailbox.outbox_count * mailbox.outbox_bytes);
  }
  return {mailbox, carver.bytes()};
}

Layout<TableMemory> table_layout(const EngineSetup& setup, std::byte* base) {
  TableMemory memory;
  Carver carver(base);
  carver.carve(memory.state, 1);
  carver.carve(memory.service, 1);
  carver.carve(memory.tables, setup.backing.size());
  carver.carve(memory.sparse_maps, setup.backing.size());
  if (setup.backed()) carver.carve(memory.write_stamps, kWriteStamps);
  return {memory, carver.bytes()};
}

steps::DirectoryRef directory_in(std::byte* block, const Geometry& geometry, bool whole) {
  return (whole ? steps::DirectoryRef::over : steps::DirectoryRef::probing)(
      block, geometry, steps::Packing::tags_first);
}

std::size_t device_metadata_bytes(const EngineSetup& setup) {
  return setup.config.modify_on_gpu ? metadata_bytes(setup.geometry)
                                    : steps::DirectoryRef::probed_bytes(setup.geometry);
}

}  // namespace hotrow::gpu
