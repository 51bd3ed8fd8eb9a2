#include "gpu/layout.hpp"

#include <algorithm>
#include <bit>

namespace hotrow::gpu {
namespace {

constexpr std::size_t kChunkBytes = 16 << 10;
constexpr std::size_t kMostChunkRows = 128;
/// Small enough for the GPU to hold all its address translations.
constexpr std::size_t kInboxBytes = 32 << 20;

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

}  // namespace

std::size_t entry_cells(std::size_t keys) {
  return std::bit_ceil(2 * std::max<std::size_t>(keys, 2));
}

Layout<Scratch> scratch_layout(const EngineSetup& setup, std::size_t keys, std::byte* base) {
  const Dtype dtype = setup.config.value_dtype;
  Scratch scratch{.keys = keys};
  Carver carver(base);
  carver.carve(scratch.cells, entry_cells(keys));
  carver.carve(scratch.entries, keys);
  carver.carve(scratch.late_copies, keys);
  static_assert(sizeof(LateCopy) == sizeof(RowId));
  scratch.listed_ids = reinterpret_cast<RowId*>(scratch.late_copies);
  carver.carve(scratch.listed, keys);
  carver.carve(scratch.sources, keys);
  carver.carve(scratch.by_address, keys);
  carver.carve(scratch.buckets, kSortBuckets);
  // All tiles but the last are on average at least a quarter full.
  static_assert(sizeof(steps::Term) == 4 * sizeof *scratch.tiled);
  carver.carve(scratch.terms, keys + kTileKeys);
  scratch.tiled = reinterpret_cast<std::uint32_t*>(scratch.terms);
  if (is_plain_float(dtype)) {
    carver.carve(scratch.arrivals, keys);
    carver.carve(scratch.grouped, keys);
    carver.carve(scratch.ordered, keys);
    carver.carve(scratch.heavy_entries, keys / kLightBag + 1);
    carver.carve(scratch.windowed_entries, keys / kLightBag + 1);
  }
  if (is_decodable(dtype)) {
    const std::size_t quads = steps::row_format(dtype, setup.config.row_size_in_bytes).quads();
    carver.carve(scratch.run_sums, (keys / steps::kRunLength + 1) * quads);
    if (setup.backed()) carver.carve(scratch.rows, keys * widest_row(setup));
  }
  return {scratch, carver.bytes()};
}

Layout<MailboxRef> mailbox_layout(const EngineSetup& setup, std::byte* base) {
  const Config& config = setup.config;
  const KernelMode mode = config.kernel_mode_type;
  const auto on_device = [](const BackingTable& table) {
    return table.rows.space == MemorySpace::device;
  };
  if (!setup.backed() || std::ranges::any_of(setup.backing, on_device) ||
      mode == KernelMode::direct || mode == KernelMode::sorted ||
      config.uvm_num_rows >> PostedId::kIdBits != 0) {
    return {};
  }
  const std::size_t row_bytes = config.row_size_in_bytes;
  const std::size_t round_rows = std::min(
      {kInboxBytes / row_bytes, PostedId::kMostRoundRows, config.max_batch, config.uvm_num_rows});
  const std::size_t tile = mode == KernelMode::pipelined ? config.kernel_mode_value : 0;
  const std::size_t chunk_rows =
      std::clamp<std::size_t>(tile != 0 ? std::min(tile, 16 * kChunkBytes / row_bytes)
                                        : std::min(kChunkBytes / row_bytes, kMostChunkRows),
                              1, round_rows);

  MailboxRef mailbox{.chunk_rows = static_cast<std::uint32_t>(chunk_rows),
                     .round_chunks = static_cast<std::uint32_t>(round_rows / chunk_rows)};
  Carver carver(base);
  carver.carve(mailbox.header, 1);
  carver.carve(mailbox.sent, mailbox.round_chunks);
  carver.carve(mailbox.done, mailbox.round_chunks);
  carver.carve(mailbox.ids, mailbox.round_rows());
  carver.carve(mailbox.inbox, mailbox.round_rows() * row_bytes);
  if (writes_tables(setup)) {
    mailbox.outbox_bytes =
        divide_rounding_up(chunk_rows * widest_row(setup), sizeof(Mark)) * sizeof(Mark);
    carver.carve(mailbox.outboxes, kOutboxes * mailbox.outbox_bytes);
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
  if (writes_tables(setup)) carver.carve(memory.drain_filter, kDrainWords);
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
