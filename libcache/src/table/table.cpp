#include "hotrow/table.hpp"

#include <array>

#include "cpu/engine.hpp"
#include "gpu/engine.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/text.hpp"
#include "reference/engine.hpp"
#include "table/arguments.hpp"
#include "table/core.hpp"
#include "tiers/engine.hpp"

namespace hotrow {
namespace {

constexpr std::array<std::string_view, 4> kEngineNames{"auto", "gpu", "cpu", "reference"};

void copy_sparse_ids(TableCore& core) {
  for (BackingTable& table : core.setup.backing) {
    std::vector<std::int64_t>& ids = core.sparse_ids.emplace_back(table.sparse_ids.size);
    for (std::size_t row = 0; row < ids.size(); ++row) {
      ids[row] = table.sparse_ids[row];
      require(ids[row] != core.setup.config.invalid_key, "sparse_ids of table '", table.name,
              "' holds invalid_key (", ids[row], "), so row ", row, " could never be looked up");
    }
    table.sparse_ids = host_span(ids);
  }
}

std::unique_ptr<Engine> make_engine(const EngineSetup& setup, EngineKind kind) {
  if (kind == EngineKind::gpu) {
    require_gpu(setup.config.device_id);
#if HOTROW_CUDA
    return gpu::make_engine(setup);
#endif
  }
  for (const BackingTable& table : setup.backing)
    require_on_host("backing", table.rows.space, kind);
  return kind == EngineKind::cpu ? cpu::make_engine(setup) : reference::make_engine(setup);
}

void hold_across_fork(TableCore& core, Engine* engine) {
  core.fork_hooks.emplace(ForkHooks::Hooks{.before = [=] { engine->before_fork(); },
                                           .in_parent = [=] { engine->after_fork(false); },
                                           .in_child = [=] { engine->after_fork(true); },
                                           .depth = kEngineLockDepth});
}

}  // namespace

TableCore::~TableCore() {
  aliases.reset();
  fork_hooks.reset();
  dispose(engine);
}

std::optional<DeviceScope> TableCore::on_device() const {
  if (kind != EngineKind::gpu) return std::nullopt;
  return std::make_optional<DeviceScope>(setup.config.device_id);
}

void TableCore::require_usable() const {
  if (!is_inherited()) return;
  throw GpuError(
      "this table is on the GPU and was made before a fork, which CUDA does not survive; start "
      "the process by spawn, or use the cpu engine");
}

std::string_view name_of(EngineKind kind) {
  return kEngineNames.at(static_cast<std::size_t>(kind));
}

EngineKind parse_engine_kind(std::string_view name) {
  return static_cast<EngineKind>(index_of_name("engine", name, kEngineNames));
}

EngineSetup checked_setup(const Config& config, std::span<const BackingTable> backing) {
  validate(config);
  require(backing.size() <= kMaxTables, "at most ", kMaxTables, " tables share a cache, not ",
          backing.size());
  std::size_t rows = 0;
  for (const BackingTable& table : backing) {
    const std::string field = concat("backing table '", table.name, "'");
    require(table.rows.count > 0, field, " has no rows");
    check_rows(field, table.rows, table.rows.count, config.row_size_in_bytes);
    const Indices& ids = table.sparse_ids;
    require(ids.size == 0 || ids.size == table.rows.count, field, " has ", table.rows.count,
            " rows but ", ids.size, " sparse_ids");
    require(ids.size == 0 || (ids.data != nullptr && ids.space != MemorySpace::device),
            "sparse_ids of ", field, " must be in host memory");
    rows += table.rows.count;
  }
  EngineSetup setup{.config = config, .backing = {backing.begin(), backing.end()}};
  setup.config.uvm_num_rows = rows;
  setup.geometry = geometry_for(setup.config);
  return setup;
}

Table::Table(const Config& config, const TableOptions& options) : Table(config, options, nullptr) {}

Table::Table(const Config& config, const TableOptions& options, const EngineWrapper& wrap)
    : core_(std::make_shared<TableCore>()) {
  require(!options.source || options.backing.empty(), "give backing or source, not both");
  require(!options.source || !config.disable_uvm_update,
          "disable_uvm_update does not go with a source: write the source, and call erase");
  require(options.source || !options.host_cache_size, "host_cache_size needs a source");
  EngineSetup& setup = core_->setup;
  setup = checked_setup(config, options.backing);
  setup.allocator = options.allocator ? options.allocator : default_allocator();
  setup.private_stream = options.private_stream;
  setup.scratch_on_demand = options.scratch_on_demand;
  setup.slow_random_reads = options.slow_random_reads;
  copy_sparse_ids(*core_);
  core_->live_config = setup.config;
  core_->kind = options.engine;
  if (options.engine == EngineKind::automatic) {
    core_->kind = gpu_available() ? EngineKind::gpu : EngineKind::cpu;
  }
  core_->engine = make_engine(setup, core_->kind);
  Engine* const innermost = core_->engine.get();
  core_->source = options.source;
  if (options.source) {
    core_->engine = tiers::make_engine(std::move(core_->engine), core_->kind, setup, options);
  }
  if (wrap) core_->engine = wrap(std::move(core_->engine));
  if (core_->kind != EngineKind::gpu) hold_across_fork(*core_, innermost);
  core_->on_update = options.on_update;
  if (setup.backed()) core_->aliases = std::make_unique<Aliases>(*core_);
}

Context Table::make_context(Stream stream) const { return {core_, stream}; }

Config Table::config() const {
  const std::scoped_lock lock(core_->live_config_mutex);
  return core_->live_config;
}

EngineKind Table::engine() const { return core_->kind; }
const Geometry& Table::geometry() const { return core_->setup.geometry; }
std::span<const BackingTable> Table::backing() const { return core_->setup.backing; }
RowSource* Table::source() const { return core_->source.get(); }
RowId Table::padding_id() const { return core_->setup.padding_id(); }
TableStatus Table::status() const { return core_->usable_engine().status(); }
JournalPage Table::read_journal() const { return core_->usable_engine().read_journal(); }

TableKey Table::key_of(RowId id) const {
  if (backing().empty()) return {0, static_cast<std::int64_t>(id)};
  require(id < core_->setup.config.uvm_num_rows, "no backing table has a row of id ", id);
  std::size_t table = 0;
  for (; id >= backing()[table].rows.count; ++table) id -= backing()[table].rows.count;
  const Indices& sparse_ids = backing()[table].sparse_ids;
  return {table, sparse_ids.size != 0 ? sparse_ids[id] : static_cast<std::int64_t>(id)};
}

void Table::set_host_threads(int threads) const {
  const std::scoped_lock lock(core_->live_config_mutex);
  Config changed = core_->live_config;
  changed.host_threads = threads;
  validate(changed);
  core_->usable_engine().set_host_threads(threads);
  core_->live_config = changed;
}

}  // namespace hotrow
