#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "hotrow/spec/allocator.hpp"
#include "hotrow/spec/config.hpp"
#include "hotrow/spec/counters.hpp"
#include "hotrow/spec/fault.hpp"
#include "hotrow/spec/geometry.hpp"
#include "hotrow/spec/image.hpp"
#include "hotrow/spec/journal.hpp"
#include "hotrow/spec/operations.hpp"

// What Table and Context ask of an engine. They have checked every argument, cut writes to
// `max_modify_size`, and dropped operations that have neither keys nor bags.
namespace hotrow {

/// find, find_and_pool or peek. `output` has exactly one row for each key or bag. Concatenation
/// arrives with a hotness of 1, and `table_ends` is empty with fewer than two tables.
struct Lookup {
  OperationKind kind = OperationKind::find;
  Keys keys;
  Rows output;
  HitMask hits;
  Pooling pooling;

  HOTROW_HOST_DEVICE bool pools() const { return kind == OperationKind::find_and_pool; }
};

/// insert, insert_from_uvm, update, update_accumulate or erase.
struct Write {
  OperationKind kind = OperationKind::insert;
  Keys keys;
  ConstRows rows;
  Dtype delta_dtype = Dtype::unknown;
  InsertOptions options;
  /// Of this part within the caller's batch, for faults.
  std::size_t first_position = 0;
  /// An update whose rows the backing tables already have, so that it must not write to them.
  bool cache_only = false;
};

struct TableStatus {
  Counters counters;
  /// One for each backing table.
  std::vector<TableCounters> tables;
  std::size_t resident_rows = 0;
  /// The half-life in force, in capacities.
  double half_life = 0;
  /// Threads that the miss path may use; 0 where they would not pay.
  int host_threads = 0;
  /// Rows that those threads have read or written. Unlike the counters, it varies from run to run.
  std::uint64_t rows_moved_by_threads = 0;
  /// Only for a table with a source.
  std::optional<TierStatus> tiers;
};

/// What an engine keeps for a `Ticket`.
class EngineTicket {
 public:
  virtual ~EngineTicket() = default;
  /// Waits for the commit, and returns its fault.
  virtual Fault await_fault() { return fault; }

  /// Of a commit that has finished when it returns.
  Fault fault;
};

/// Members mean what those of `Context` mean.
class EngineContext {
 public:
  virtual ~EngineContext() = default;
  virtual void lookup(const Lookup& lookup) = 0;
  /// An engine with nothing to fetch ahead leaves these two as they are. Any of its contexts may
  /// commit a ticket.
  virtual std::unique_ptr<EngineTicket> start(const Keys& /*keys*/) {
    return std::make_unique<EngineTicket>();
  }
  virtual void commit(const Lookup& lookup, EngineTicket& ticket) {
    this->lookup(lookup);
    ticket.fault = take_fault();
  }
  virtual void write(const Write& write) = 0;
  virtual void clear() = 0;
  virtual void refresh() = 0;
  virtual void set_heuristic(const Heuristic& heuristic) = 0;
  virtual CacheImage image(ImageScope scope) = 0;
  virtual void load_image(const CacheImage& image, ConstRows slot_rows) = 0;
  /// 0 bytes stops the journal.
  virtual CacheImage restart_journal(std::size_t bytes, ImageScope scope) = 0;
  virtual Counters counters() const = 0;
  /// Returns the pending fault, if any, and forgets it. Does not wait.
  virtual Fault take_fault() = 0;
  virtual void wait() {}
  virtual void reserve(std::size_t /*keys*/) {}
  virtual void set_stream(Stream /*stream*/) {}
};

/// Outlives its contexts. Members mean what those of `Table` mean.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::unique_ptr<EngineContext> make_context(Stream stream) = 0;
  virtual TableStatus status() const = 0;
  virtual JournalPage read_journal() = 0;
  virtual void set_host_threads(int /*threads*/) {}
  /// On the host: lets the running operation end, and holds back all others until `after_fork`.
  virtual void before_fork() {}
  virtual void after_fork(bool /*in_child*/) {}
};

using EngineWrapper = std::function<std::unique_ptr<Engine>(std::unique_ptr<Engine>)>;

/// What an engine is built from. It outlives the engine. `config.uvm_num_rows` is filled in.
struct EngineSetup {
  Config config;
  Geometry geometry;
  std::vector<BackingTable> backing;
  std::shared_ptr<Allocator> allocator;
  std::optional<Stream> private_stream;
  bool scratch_on_demand = false;
  std::optional<bool> slow_random_reads;

  bool backed() const { return !backing.empty(); }
  bool writes_through() const { return backed() && !config.disable_uvm_update; }
  RowId padding_id() const { return backed() ? ~RowId{0} : static_cast<RowId>(config.invalid_key); }
};

}  // namespace hotrow
