#include "hotrow/context.hpp"

#include <algorithm>
#include <array>

#include "hotrow/spec/error.hpp"
#include "table/arguments.hpp"
#include "table/core.hpp"
#include "table/faults.hpp"
#include "table/profiler_range.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kLeastJournalBytes = 1024;

bool has_work(const Lookup& lookup) { return lookup.keys.size() != 0 || lookup.output.count != 0; }

void run(EngineContext& engine, const Lookup& lookup) {
  if (has_work(lookup)) engine.lookup(lookup);
}

/// `ends` receives the part's table ends.
Write part_of(const Write& whole, std::size_t first, std::size_t count,
              std::span<std::size_t> ends) {
  Write part = whole;
  part.first_position = first;
  ends = ends.first(whole.keys.table_ends.size());
  std::ranges::transform(whole.keys.table_ends, ends.begin(), [&](std::size_t end) {
    return std::clamp(end, first, first + count) - first;
  });
  part.keys = {whole.keys.indices.slice(first, count), ends};
  if (part.rows.count != 0) part.rows = part.rows.slice(first, count);
  InsertOptions& options = part.options;
  if (!options.evicted_ids.empty()) options.evicted_ids = options.evicted_ids.slice(first, count);
  if (options.evicted_rows.count != 0)
    options.evicted_rows = options.evicted_rows.slice(first, count);
  return part;
}

void note_heuristic(TableCore& core, const Heuristic& heuristic) {
  const std::scoped_lock lock(core.live_config_mutex);
  core.live_config.heuristic = heuristic;
}

}  // namespace

Context::Context(std::shared_ptr<TableCore> core, Stream stream)
    : core_(std::move(core)),
      engine_(core_->usable_engine().make_context(stream)),
      stream_(stream) {}

Context::Context(Context&& other) noexcept = default;

Context::~Context() {
  if (core_) core_->dispose(engine_);
}

Context& Context::operator=(Context&& other) noexcept {
  Context taken(std::move(other));
  std::swap(core_, taken.core_);
  std::swap(engine_, taken.engine_);
  std::swap(stream_, taken.stream_);
  return *this;
}

EngineContext& Context::engine() const {
  core_->require_usable();
  return *engine_;
}

EngineContext& Context::ready_engine() {
  throw_if_any(engine().take_fault(), *core_, true);
  return *engine_;
}

void Context::find(Keys keys, Rows rows, HitMask hits) {
  HOTROW_PROFILER_RANGE();
  const Lookup lookup = checked(Lookup{OperationKind::find, keys, rows, hits}, *core_);
  run(ready_engine(), lookup);
}

void Context::find_and_pool(Keys keys, const Pooling& pooling, Rows pooled) {
  HOTROW_PROFILER_RANGE();
  const Lookup lookup =
      checked(Lookup{OperationKind::find_and_pool, keys, pooled, {}, pooling}, *core_);
  run(ready_engine(), lookup);
}

Ticket Context::start(Keys keys) {
  HOTROW_PROFILER_RANGE();
  keys = checked_lookup_keys(keys, *core_);
  Ticket ticket(core_, keys);
  ticket.engine_ = ready_engine().start(keys);
  return ticket;
}

void Context::commit(Ticket& ticket, Lookup lookup) {
  require(ticket.core_ == core_, "the ticket is not one of this table");
  require(!ticket.is_committed_, "the ticket has already been committed");
  lookup.keys = {ticket.keys_, ticket.table_ends_};
  lookup = checked(lookup, *core_);
  EngineContext& engine = ready_engine();
  if (has_work(lookup)) engine.commit(lookup, *ticket.engine_);
  ticket.is_committed_ = true;
}

void Context::commit_find(Ticket& ticket, Rows rows, HitMask hits) {
  HOTROW_PROFILER_RANGE();
  commit(ticket, {OperationKind::find, {}, rows, hits});
}

void Context::commit_find_and_pool(Ticket& ticket, const Pooling& pooling, Rows pooled) {
  HOTROW_PROFILER_RANGE();
  commit(ticket, {OperationKind::find_and_pool, {}, pooled, {}, pooling});
}

void Context::peek(Keys keys, Rows rows, HitMask hits) {
  HOTROW_PROFILER_RANGE();
  const Lookup lookup = checked(Lookup{OperationKind::peek, keys, rows, hits}, *core_);
  run(ready_engine(), lookup);
}

void Context::write(const Write& operation) {
  const Write whole = checked(operation, *core_);
  EngineContext& engine = ready_engine();
  const std::size_t part_size = std::min(core_->setup.config.max_modify_size, kMaxBatchKeys);
  Aliases* const aliases = is_update(whole.kind) ? core_->aliases.get() : nullptr;
  std::array<std::size_t, kMaxTables> ends;
  for (std::size_t first = 0, end = 0; first < whole.keys.size(); first = end) {
    end = std::min(first + part_size, whole.keys.size());
    if (aliases == nullptr) {
      engine.write(part_of(whole, first, end - first, ends));
      continue;
    }
    // One operation must not write the same memory under two names.
    if (aliases->overlaps_itself()) {
      end = std::min(end, *std::ranges::upper_bound(whole.keys.table_ends, first));
    }
    aliases->write(engine, stream_, part_of(whole, first, end - first, ends));
  }
}

void Context::insert(Keys keys, ConstRows rows, const InsertOptions& options) {
  HOTROW_PROFILER_RANGE();
  write({.kind = OperationKind::insert, .keys = keys, .rows = rows, .options = options});
}

void Context::insert_from_uvm(Keys keys, const InsertOptions& options) {
  HOTROW_PROFILER_RANGE();
  write({.kind = OperationKind::insert_from_uvm, .keys = keys, .options = options});
}

void Context::update(Keys keys, ConstRows rows) {
  HOTROW_PROFILER_RANGE();
  write({OperationKind::update, keys, rows});
}

void Context::update_accumulate(Keys keys, ConstRows deltas, Dtype delta_dtype) {
  HOTROW_PROFILER_RANGE();
  write({OperationKind::update_accumulate, keys, deltas, delta_dtype});
}

void Context::refresh() {
  HOTROW_PROFILER_RANGE();
  require(core_->fills_misses(), "refresh needs a backing table or a source");
  ready_engine().refresh();
}

void Context::erase(Keys keys) {
  HOTROW_PROFILER_RANGE();
  write({OperationKind::erase, keys});
}

void Context::clear() {
  HOTROW_PROFILER_RANGE();
  ready_engine().clear();
}

void Context::set_heuristic(const Heuristic& heuristic) {
  HOTROW_PROFILER_RANGE();
  validate(heuristic);
  ready_engine().set_heuristic(heuristic);
  note_heuristic(*core_, heuristic);
}

std::vector<RowId> Context::keys() {
  std::vector<RowId> ids;
  for (const ScoredRow& row : resident_rows(image(ImageScope::resident))) ids.push_back(row.id);
  return ids;
}

CacheImage Context::image(ImageScope scope) {
  HOTROW_PROFILER_RANGE();
  return ready_engine().image(scope);
}

void Context::load_image(const CacheImage& image, ConstRows slot_rows) {
  HOTROW_PROFILER_RANGE();
  const EngineSetup& setup = core_->setup;
  validate(image, setup.geometry, setup.config.uvm_num_rows);
  if (core_->fills_misses()) {
    require(slot_rows.count == 0, "slot_rows are given, but the rows come from the ",
            core_->source ? "source" : "backing table");
  } else {
    check_rows("slot_rows", slot_rows, image.ids.size(), setup.config.row_size_in_bytes);
    require_on_host("slot_rows", slot_rows.space, core_->kind);
    slot_rows.count = image.ids.size();
  }
  if (!setup.backed()) {
    for (const ScoredRow& row : resident_rows(image)) {
      require(row.id != setup.padding_id(), "the image holds invalid_key");
    }
  }
  ready_engine().load_image(image, slot_rows);
  note_heuristic(*core_, image.heuristic);
}

CacheImage Context::start_journal(std::size_t bytes, ImageScope scope) {
  require(bytes >= kLeastJournalBytes, "a journal needs at least ", kLeastJournalBytes, " bytes");
  return ready_engine().restart_journal(bytes, scope);
}

void Context::stop_journal() { ready_engine().restart_journal(0, ImageScope::nothing); }

void Context::wait() {
  HOTROW_PROFILER_RANGE();
  engine().wait();
  throw_if_any(engine_->take_fault(), *core_, false);
}

Counters Context::counters() const { return engine().counters(); }

void Context::reserve(std::size_t keys) { engine().reserve(std::min(keys, kMaxBatchKeys)); }

void Context::set_stream(Stream stream) {
  engine().set_stream(stream);
  stream_ = stream;
}

}  // namespace hotrow
