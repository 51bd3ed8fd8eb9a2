#include "table/aliases.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/fair_mutex.hpp"
#include "cpu/sparse_ids.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/gather.hpp"
#include "hotrow/memory/residency.hpp"
#include "hotrow/memory/row_buffer.hpp"
#include "table/core.hpp"

#if HOTROW_CUDA
#include "gpu/runtime.hpp"
#endif

namespace hotrow {
namespace {

/// The lock also guards every member of Aliases that changes.
struct Registry {
  ForkSafeMutex<cpu::FairMutex> mutex{kAliasLockDepth};
  std::vector<Aliases*> tables;
};

/// Never destroyed, since static tables may end later.
Registry& registry() {
  static auto* const shared = new Registry;
  return *shared;
}

Footprint footprint_in_memory(ConstRows rows) {
  return {rows, reinterpret_cast<std::uintptr_t>(rows.data)};
}

void refuse_capture([[maybe_unused]] const TableCore& core, [[maybe_unused]] Stream stream) {
#if HOTROW_CUDA
  require(core.kind != EngineKind::gpu || !gpu::is_capturing(stream),
          "an update of memory that another table or a file shares waits, so it cannot be captured "
          "in a graph");
#endif
}

}  // namespace

/// A table's own context, through which it rereads rows that an alias has written.
class Aliases::Rereader {
 public:
  explicit Rereader(const TableCore& core)
      : core_(core),
        stream_(core.kind == EngineKind::gpu ? std::make_optional<OwnedStream>() : std::nullopt),
        keys_(stream_ ? MemorySpace::pinned : MemorySpace::host, core.setup.allocator),
        rows_(stream_ ? MemorySpace::pinned : MemorySpace::host, core.setup.allocator),
        context_(core.engine->make_context(stream_ ? stream_->get() : nullptr)) {}

  void reread(std::size_t table, std::span<const std::int64_t> rows) {
    constexpr std::size_t kMostPartBytes = std::size_t{4} << 20;
    const Config& config = core_.setup.config;
    const std::size_t part = std::max<std::size_t>(
        1, std::min({config.max_batch, kMostPartBytes / config.row_size_in_bytes}));
    const auto device = core_.on_device();
    for (std::size_t first = 0; first < rows.size(); first += part) {
      reread_part(table, rows.subspan(first, std::min(part, rows.size() - first)));
    }
  }

 private:
  void reread_part(std::size_t index, std::span<const std::int64_t> numbers) {
    const BackingTable& table = core_.setup.backing[index];
    const Span<std::int64_t> keys = keys_.values<std::int64_t>(numbers.size());
    const Rows rows = rows_.rows(keys.size, table.rows.row_bytes);
    std::ranges::copy(numbers, keys.begin());
    if (table.rows.space == MemorySpace::device) {
      gather_rows(table.rows, Dtype::unknown, keys, rows, Dtype::unknown, stream_->get());
      synchronize(stream_->get());
    } else {
      for (std::size_t i = 0; i < keys.size; ++i)
        std::memcpy(rows[i], table.rows[keys[i]], rows.row_bytes);
    }
    if (table.sparse_ids.size != 0) {
      for (std::int64_t& key : keys) key = table.sparse_ids[key];
    }
    const std::size_t tables = core_.setup.backing.size();
    std::vector<std::size_t> ends(tables > 1 ? tables : 0, keys.size);
    std::fill_n(ends.begin(), index, 0);
    context_->write(
        {.kind = OperationKind::update, .keys = {keys, ends}, .rows = rows, .cache_only = true});
    context_->wait();
  }

  const TableCore& core_;
  std::optional<OwnedStream> stream_;
  RowBuffer keys_;
  RowBuffer rows_;
  std::unique_ptr<EngineContext> context_;
};

Aliases::Aliases(TableCore& core) : core_(core), sparse_rows_(core.setup.backing.size()) {
  for (const BackingTable& table : core.setup.backing) {
    file_positions_.push_back(
        table.rows.space == MemorySpace::device ? std::nullopt : file_position_of(table.rows.data));
  }
  const std::scoped_lock lock(registry().mutex);
  try {
    link_to(*this);
    overlaps_itself_ = std::ranges::any_of(links_, &Link::rereads);
    for (Aliases* other : registry().tables) {
      link_to(*other);
      other->link_to(*this);
      if (!other->writes_on_gpu_to(*this)) continue;
      // It may have queued updates before it knew of this table.
      const auto device = other->core_.on_device();
      synchronize_device();
    }
    registry().tables.push_back(this);
  } catch (...) {
    unlink();
    throw;
  }
}

Aliases::~Aliases() {
  {
    const std::scoped_lock lock(registry().mutex);
    unlink();
  }
  core_.dispose(rereader_);
}

void Aliases::unlink() {
  std::erase(registry().tables, this);
  for (Aliases* other : registry().tables) {
    std::erase_if(other->links_, [&](const Link& link) { return link.other == this; });
    other->has_links_ = !other->links_.empty();
  }
}

void Aliases::link_to(Aliases& other) {
  if (!core_.setup.writes_through()) return;
  for (std::size_t table = 0; table < file_positions_.size(); ++table) {
    const BackingTable& written = core_.setup.backing[table];
    for (std::size_t index = 0; written.writable && index < other.file_positions_.size(); ++index) {
      const bool rereads = &other != this || index != table;
      if (!rereads && !core_.on_update) continue;
      const ConstRows read = other.core_.setup.backing[index].rows;
      Link link{table, footprint_in_memory(written.rows), &other,
                index, footprint_in_memory(read),         rereads};
      const auto& from = file_positions_[table];
      const auto& to = other.file_positions_[index];
      if (from && to && from->shared && from->file == to->file) {
        link.written.first = from->offset;
        link.read.first = to->offset;
      }
      if (link.written.may_overlap(link.read)) links_.push_back(link);
    }
  }
  has_links_ = !links_.empty();
}

bool Aliases::writes_on_gpu_to(const Aliases& other) const {
  return core_.kind == EngineKind::gpu && std::ranges::count(links_, &other, &Link::other) != 0;
}

void Aliases::write(EngineContext& engine, Stream stream, const Write& update) {
  const bool had_links = has_links_;
  if (!had_links) {
    engine.write(update);
    if (!has_links_) return;  // Otherwise an alias was made meanwhile, and may have read old rows.
  }
  refuse_capture(core_, stream);
  engine.wait();  // Before the lock, so that no other table waits for this stream's earlier work.
  const std::scoped_lock lock(registry().mutex);
  prepare();
  if (had_links) {
    engine.write(update);
    engine.wait();
  }
  pass_on(update.keys, stream);
}

void Aliases::prepare() {
  for (const Link& link : links_) {
    const BackingTable& table = core_.setup.backing[link.table];
    if (table.sparse_ids.size != 0 && !sparse_rows_[link.table]) {
      sparse_rows_[link.table] =
          index_sparse_ids(table, MemorySpace::host, core_.setup.allocator, nullptr);
    }
    Aliases& other = *link.other;
    if (!link.rereads || other.rereader_ || other.core_.is_inherited()) continue;
    const auto device = other.core_.on_device();
    other.rereader_ = std::make_unique<Rereader>(other.core_);
  }
}

std::optional<std::uint64_t> Aliases::row_of(std::size_t table, std::int64_t key) const {
  auto row = static_cast<std::uint64_t>(key);
  if (sparse_rows_[table]) {
    const auto found = sparse_rows_[table]->ref().find(key);
    if (!found) return std::nullopt;
    row = found.value;
  }
  const bool counted =
      key != core_.setup.config.invalid_key && row < core_.setup.backing[table].rows.count;
  return counted ? std::optional(row) : std::nullopt;
}

void Aliases::pass_on(const Keys& keys, Stream stream) {
  Indices indices = keys.indices;
  RowBuffer on_host(MemorySpace::host);
  if (indices.space == MemorySpace::device) {
    const auto device = core_.on_device();
    const Rows copied = on_host.rows(indices.size, indices.width);
    hotrow::copy(rows_of(indices), copied, stream);
    indices.data = copied.data;
  }
  std::vector<std::int64_t> touched;
  for (const Link& link : links_) {
    if (link.other->core_.is_inherited()) continue;
    touched.clear();
    const std::size_t end = keys.table_ends.empty() ? keys.size() : keys.table_ends[link.table];
    for (std::size_t i = link.table == 0 ? 0 : keys.table_ends[link.table - 1]; i < end; ++i) {
      const std::optional<std::uint64_t> written = row_of(link.table, indices[i]);
      if (!written) continue;
      const auto rows = link.read.rows_in(link.written.start_of(*written), link.written.row_bytes);
      for (std::uint64_t row = rows.first; row < rows.second; ++row)
        touched.push_back(static_cast<std::int64_t>(row));
    }
    if (touched.empty()) continue;
    if (link.other->core_.on_update) link.other->core_.on_update(link.other_table, touched);
    if (link.rereads) link.other->rereader_->reread(link.other_table, touched);
  }
}

}  // namespace hotrow
