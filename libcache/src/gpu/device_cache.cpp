#include "gpu/device_cache.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "cpu/sparse_ids.hpp"
#include "gpu/kernels.hpp"
#include "gpu/runtime.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::gpu {
namespace {

std::uint32_t attribute(cudaDeviceAttr which, const Config& config) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, which, config.device_id), "reading the GPU's limits");
  return value;
}

/// For each block. What it takes is lost to L1, through which settling sorts its candidates.
std::size_t shared_bytes_for_writes(const Config& config) {
  return attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor, config) * 7 / 10 /
             kBlocksPerMultiprocessor -
         attribute(cudaDevAttrReservedSharedMemoryPerBlock, config);
}

}  // namespace

DeviceCache::DeviceCache(const EngineSetup& setup)
    : setup_(setup),
      rows_(setup.geometry.capacity() * setup.config.row_size_in_bytes,
            setup.config.data_storage_on_host ? MemorySpace::pinned : MemorySpace::device,
            setup.allocator),
      metadata_(device_metadata_bytes(setup), MemorySpace::device, setup.allocator),
      table_memory_(table_layout(setup).bytes, MemorySpace::device, setup.allocator),
      feedback_(1, MemorySpace::pinned, setup.allocator),
      table_(table_layout(setup, table_memory_.data()).ref) {
  const Config& config = setup.config;
  multiprocessors_ = attribute(cudaDevAttrMultiProcessorCount, config);
  most_blocks_ = (multiprocessors_ - std::min(kSpareMultiprocessors, multiprocessors_ / 8)) *
                 kBlocksPerMultiprocessor;
  load_kernels();

  ref_.directory = directory_in(metadata_.data(), setup.geometry, config.modify_on_gpu);
  ref_.rows = rows_of(rows_.span(), config.row_size_in_bytes);
  ref_.format = steps::row_format(config.value_dtype, config.row_size_in_bytes);
  ref_.state = table_.state;
  ref_.feedback = std::construct_at(feedback_.data());
  ref_.write_stamps = table_.write_stamps;
  ref_.count_misses = config.count_misses;
  ref_.writes_through = setup.writes_through();
  access_bytes_ = narrow_access(16, ref_.rows);

  CacheState state;
  state.learner.heuristic = heuristic_on_device(config.heuristic);
  zero(metadata_.span(), stream_.get());
  zero(table_memory_.span(), stream_.get());
  copy(host_span(&state, 1), device_span(&table_.state->cache, 1), stream_.get());
  synchronize(stream_.get());
  map_tables();

  Operation operation;
  describe(operation);
  router_.emplace(setup, operation, most_blocks_, stream_.get());
}

void DeviceCache::load_kernels() {
  load_collect_kernels();
  load_fetch_kernels();
  load_lookup_kernels();
  load_small_lookup_kernel();
  load_erase_kernel();
  can_start_early_ = load_control_kernels();
  tiles_per_block_ = load_write_kernels(shared_bytes_for_writes(setup_.config));
}

void DeviceCache::map_tables() {
  std::vector<steps::TableRef> tables = steps::table_refs(setup_.backing);
  std::vector<IdMapRef> maps(tables.size());
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const BackingTable& table = setup_.backing[index];
    tables[index].rows = mappings_.emplace_back(table.rows, table.writable).device_data();
    access_bytes_ = narrow_access(access_bytes_, table.rows);
    if (table.sparse_ids.size == 0) continue;
    sparse_maps_.push_back(
        index_sparse_ids(table, MemorySpace::device, setup_.allocator, stream_.get()));
    maps[index] = sparse_maps_.back()->ref();
  }
  copy(host_span(tables), device_span(table_.tables, tables.size()), stream_.get());
  copy(host_span(maps), device_span(table_.sparse_maps, maps.size()), stream_.get());
  synchronize(stream_.get());
  ref_.key_space = steps::key_space(tables, setup_.config.invalid_key, setup_.padding_id());
  ref_.key_space.tables = table_.tables;
  ref_.sparse_maps = table_.sparse_maps;
}

void DeviceCache::describe(Operation& operation) const {
  operation.cache = ref_;
  operation.can_start_early = can_start_early_;
  operation.access_bytes = access_bytes_;
  operation.reports_out_of_range = setup_.config.out_of_range == OutOfRange::error;
  operation.host_decides = !setup_.config.modify_on_gpu;
}

std::uint32_t DeviceCache::blocks_for(std::size_t threads) const {
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(
      divide_rounding_up<std::size_t>(threads, kBlockThreads), 1, most_blocks_));
}

std::size_t DeviceCache::image_bytes(ImageScope scope) const {
  if (scope == ImageScope::nothing) return 0;
  const steps::DirectoryRef& directory = ref_.directory;
  if (scope == ImageScope::resident || directory.heads == nullptr) {
    return steps::DirectoryRef::probed_bytes(setup_.geometry);
  }
  return reinterpret_cast<std::byte*>(directory.heads) - metadata_.data();
}

void DeviceCache::read_bytes(const std::byte* from, std::byte* to, std::size_t bytes) const {
  const RelaxedCapture relaxed;
  copy(device_span(from, bytes), host_span(to, bytes), stream_.get());
}

TableStatus DeviceCache::status() const {
  TableState state;
  read_now(table_.state, &state);
  const CacheState& cache = state.cache;
  TableStatus status{
      cache.counters,          {state.tables, state.tables + setup_.backing.size()},
      cache.resident_rows,     half_life_in_force(cache.learner.heuristic, cache.learner.policy),
      router().host_threads(), state.rows_moved_by_threads};
  if (status.tables.size() == 1) status.tables[0] = steps::share_of_only_table(cache.counters);
  return status;
}

CacheState DeviceCache::run_now(ControlOperation operation) {
  describe(operation);
  operation.take_turn(table_.service, service_turns_);
  launch_control(operation, stream_.get());
  ++service_turns_;
  CacheState state;
  read_now(&table_.service->seen, &state);
  return state;
}

void DeviceCache::check_deadlines() const {
  constexpr std::array kAwaited{"", "the cache's lock", "its own earlier stage",
                                "an earlier update's rows to reach the backing table",
                                "a host thread to write rows to the backing table"};
  const Wait wait = std::atomic_ref(feedback_.data()->timed_out).load(std::memory_order_relaxed);
  if (wait == Wait::none) return;
  throw GpuError(concat("a kernel gave up after waiting ", kDeadlineSeconds, " s for ",
                        kAwaited.at(static_cast<std::size_t>(wait)),
                        "; this process can no longer use the GPU"));
}

}  // namespace hotrow::gpu
