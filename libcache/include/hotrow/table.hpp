#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "hotrow/context.hpp"
#include "hotrow/spec/allocator.hpp"
#include "hotrow/spec/config.hpp"
#include "hotrow/spec/engine.hpp"
#include "hotrow/spec/journal.hpp"

namespace hotrow {

class RowSource;

/// `automatic` is `gpu` where one is usable, and otherwise `cpu`.
enum class EngineKind : std::uint8_t { automatic, gpu, cpu, reference };

std::string_view name_of(EngineKind kind);
EngineKind parse_engine_kind(std::string_view name);

/// The run-time handles that a config file cannot hold.
struct TableOptions {
  EngineKind engine = EngineKind::automatic;
  /// None, one, or up to `kMaxTables` of one row format, which then share the cache.
  std::vector<BackingTable> backing;
  /// Null takes plain CUDA and host allocations.
  std::shared_ptr<Allocator> allocator;
  /// Runs every operation on this stream, in call order, joined to its context's stream.
  std::optional<Stream> private_stream;
  /// In place of `backing`: misses go to a cache in host memory and then here. See docs/store.md.
  std::shared_ptr<RowSource> source;
  /// Bytes of that cache; 0 for none. Unset, it holds four times the rows of the first, within a
  /// sixteenth of the machine's memory.
  std::optional<std::size_t> host_cache_size;
  /// Is told which rows of a backing table an update, through any table, has just written. Updates
  /// then wait. It runs under a lock, and must not use a table.
  std::function<void(std::size_t table, std::span<const std::int64_t> rows)> on_update;
  /// Contexts take scratch memory as their batches need it, and none for `max_batch` at the start.
  bool scratch_on_demand = false;
  /// Whether the GPU reads the backing tables much more slowly at random than in order, so that
  /// host threads and sorting pay. Unset, that is timed when the table is made.
  std::optional<bool> slow_random_reads;
};

/// What a table and each of its contexts take from the allocator, for batches up to `max_batch`.
struct MemoryPlan {
  struct Bytes {
    std::size_t device = 0;
    std::size_t pinned = 0;
  };
  std::size_t capacity = 0;
  /// The parts of `cache_size`.
  std::size_t row_bytes = 0;
  std::size_t metadata_bytes = 0;
  /// With the maps of sparse ids, which `cache_size` omits.
  Bytes table;
  Bytes each_context;
};

/// Predicts the gpu engine's memory, with or without a GPU. Without `backing`, a nonzero
/// `uvm_num_rows` stands for one dense table in host memory.
MemoryPlan plan_memory(const Config& config, std::span<const BackingTable> backing = {});

struct TableKey {
  std::size_t table = 0;
  std::int64_t key = 0;
};

/// A cache of rows. Operations go through contexts. Every member may be called from any thread,
/// and none waits for queued work. Copies share the cache, which lives until its last context ends.
class Table {
 public:
  /// Throws std::invalid_argument for a bad config and GpuError if a required GPU is missing.
  explicit Table(const Config& config, const TableOptions& options = {});

  /// A table on the engine that `wrap` makes of the usual one, for instruments and tests.
  Table(const Config& config, const TableOptions& options, const EngineWrapper& wrap);

  /// A context runs its operations in order on `stream`, which must outlive it.
  Context make_context(Stream stream = nullptr) const;

  /// The config in force: `uvm_num_rows` filled in, `heuristic` and `host_threads` as last set.
  Config config() const;
  /// Never `automatic`.
  EngineKind engine() const;
  const Geometry& geometry() const;
  std::size_t capacity() const { return geometry().capacity(); }
  std::span<const BackingTable> backing() const;
  /// Null unless the options gave one.
  RowSource* source() const;

  /// The id that stands for no key.
  RowId padding_id() const;
  TableKey key_of(RowId id) const;

  /// Counters, size and half-life as of the operations that have finished. One that is running may
  /// show in some fields before others.
  TableStatus status() const;
  Counters counters() const { return status().counters; }
  std::size_t size() const { return status().resident_rows; }

  /// Takes a count or `kAutomaticHostThreads`. Results do not depend on it.
  void set_host_threads(int threads) const;

  /// Removes and returns what has been logged since the last call. For one reader at a time.
  JournalPage read_journal() const;

 private:
  std::shared_ptr<TableCore> core_;
};

}  // namespace hotrow
