#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "hotrow/spec/counters.hpp"
#include "hotrow/spec/heuristic.hpp"
#include "hotrow/spec/image.hpp"
#include "hotrow/spec/operations.hpp"
#include "hotrow/ticket.hpp"

namespace hotrow {

class EngineContext;
struct Lookup;
struct TableCore;
struct Write;

/// A stream and scratch memory for one thread at a time. Any number of contexts may use a table at
/// once; it orders their operations.
///
/// On the gpu engine, a call whose buffers are all in device or pinned memory enqueues its work and
/// returns; the buffers must outlive that work. A call with ordinary host memory, and every call on
/// another engine, has finished when it returns.
///
/// A bad argument throws std::invalid_argument with nothing enqueued. A key out of range or broken
/// offsets make the next call or `wait` throw DataError once; that call does nothing else.
///
/// In a child of fork(), a context of the gpu engine throws GpuError, and the others work.
class Context {
 public:
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  /// Waits for the context's work.
  ~Context();

  /// Writes each key's row. All keys see the contents from before the batch. A bit of `hits` that
  /// is set on entry skips its key; hits are ORed in. Without a backing table a missed row is left
  /// alone and `hits` is required. Can be captured in a CUDA graph.
  void find(Keys keys, Rows rows, HitMask hits = {});

  /// Decodes the rows and combines each bag into one row of `pooled`. Needs a backing table. Can
  /// be captured in a CUDA graph.
  void find_and_pool(Keys keys, const Pooling& pooling, Rows pooled);

  /// Begins to fetch the rows that `keys` will miss, behind the stream's work and beside its later
  /// work. The keys' memory must last until the ticket is committed. Allocates the first time that
  /// so many tickets of this size are open. A ticket that is started in a capture must be committed
  /// or destroyed before that ends.
  [[nodiscard]] Ticket start(Keys keys);

  /// Commit a ticket from any context of this table, once: exactly the plain lookup of its keys at
  /// this point. Its bad key or offset is thrown by `Ticket::check` alone.
  void commit_find(Ticket& ticket, Rows rows, HitMask hits = {});
  void commit_find_and_pool(Ticket& ticket, const Pooling& pooling, Rows pooled);

  /// A `find` in the cache alone that counts nothing and learns nothing.
  void peek(Keys keys, Rows rows, HitMask hits);

  /// Offers rows to the cache alone, and overwrites resident ones. The last duplicate wins. With a
  /// backing table they must be the table's rows.
  void insert(Keys keys, ConstRows rows, const InsertOptions& options = {});

  /// An `insert` of the backing table's rows: a prefetch.
  void insert_from_uvm(Keys keys, const InsertOptions& options = {});

  /// Overwrites resident rows and, unless `disable_uvm_update`, the backing table's. Admits
  /// nothing. The last duplicate wins. If another backing table in this process shares the memory,
  /// its cache gets the rows too, and the call waits.
  void update(Keys keys, ConstRows rows);

  /// As `update`, but adds. A key's deltas are summed in fp32 and the row is rounded once.
  void update_accumulate(Keys keys, ConstRows deltas, Dtype delta_dtype);

  /// Rereads every resident row, after the backing tables were written by other means. Contents,
  /// scores and counters stay. A table with a source empties its caches instead.
  void refresh();

  /// These two change the cache alone.
  void erase(Keys keys);
  void clear();

  /// Takes effect between two batches, for all contexts and captured graphs.
  void set_heuristic(const Heuristic& heuristic);

  /// The resident ids, in slot order. Waits.
  std::vector<RowId> keys();

  /// The policy's state between two operations. Waits.
  CacheImage image(ImageScope scope = ImageScope::everything);

  /// Replaces contents and heuristic with a whole image of the same capacity and seed. Rows come
  /// from the backing table or, without one, from `slot_rows`, which has one for each slot. Waits.
  void load_image(const CacheImage& image, ConstRows slot_rows = {});

  /// Logs every later operation of every context in a ring of `bytes` (8 a key) for
  /// `Table::read_journal`, and returns the state from which the log starts. Replaces an earlier
  /// journal. A full ring drops entries and delays nothing. Waits.
  CacheImage start_journal(std::size_t bytes, ImageScope scope = ImageScope::everything);
  void stop_journal();

  /// Blocks until this context's work has finished.
  void wait();

  /// This context's share of the table's counters, as of the operations that have finished.
  Counters counters() const;

  /// Grows the scratch memory for batches of `keys`, so that their calls allocate nothing.
  void reserve(std::size_t keys);

  /// Moves later operations to `stream`, after the ones already enqueued. During graph capture it
  /// adds no ordering; the caller must have waited.
  void set_stream(Stream stream);

 private:
  friend class Table;
  Context(std::shared_ptr<TableCore> core, Stream stream);

  /// Throws GpuError if this process cannot use it.
  EngineContext& engine() const;
  /// Also throws the pending fault.
  EngineContext& ready_engine();
  void commit(Ticket& ticket, Lookup lookup);
  void write(const Write& operation);

  std::shared_ptr<TableCore> core_;
  std::unique_ptr<EngineContext> engine_;
  Stream stream_;
};

}  // namespace hotrow
