#include "tiers/tiered_context.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/bags.hpp"
#include "hotrow/memory/copy.hpp"

#if HOTROW_CUDA
#include "gpu/runtime.hpp"
#endif

namespace hotrow::tiers {

using Use = Stager::Use;

void TieredContext::enter_device(std::optional<DeviceScope>& device) const {
  if (!on_gpu_) return;
  device.emplace(setup_.config.device_id);
#if HOTROW_CUDA
  require(!gpu::is_capturing(stream_),
          "a table with a source waits for it, so its calls cannot be captured in a graph");
#endif
}

TieredContext::Call::Call(TieredContext& context) : context_(context) {
  if (!context.on_gpu_) return;
  context.enter_device(device_);
  // Other contexts are then never held up by this stream's earlier work.
  context.wait();
  context.to_engine_.begin(context.stream_, false);
  context.to_host_.begin(context.stream_, false);
}

void TieredContext::Call::finish() const {
  context_.to_engine_.finish();
  context_.to_host_.finish();
  context_.wait();
}

TieredContext::TieredContext(const EngineSetup& setup, bool on_gpu,
                             std::unique_ptr<EngineContext> top, LowerTiers& lower,
                             Prefetcher& prefetcher, Stream stream)
    : setup_(setup),
      on_gpu_(on_gpu),
      lower_(lower),
      prefetcher_(prefetcher),
      stream_(stream),
      host_(lower.make_host_context()),
      // The other engines get no buffers in device memory, so nothing is staged for them.
      to_engine_(engine_space(!on_gpu), MemorySpace::device, setup.allocator),
      to_host_(MemorySpace::device, MemorySpace::pinned, setup.allocator),
      mask_(engine_space(on_gpu), setup.allocator),
      fetched_(on_gpu ? MemorySpace::pinned : MemorySpace::host, setup.allocator),
      staging_(setup, on_gpu, stream),
      top_(std::move(top)) {}

void TieredContext::catch_up() {
  lower_.changes().catch_up([&](const Changes& changes) {
    if (changes.everything) {
      if (host_) host_->clear();
      top_->clear();
    }
    const Span<const std::int64_t> keys = host_span(changes.keys);
    if (host_) host_->erase(keys);
    const std::size_t part = setup_.config.max_batch;
    for (std::size_t first = 0; first < keys.size; first += part) {
      top_->write({OperationKind::erase, keys.slice(first, std::min(part, keys.size - first))});
    }
    wait();
    lower_.count(&TierStatus::invalidations, keys.size);
    lower_.count(&TierStatus::flushes, changes.everything ? 1 : 0);
  });
}

void TieredContext::report(const Fault& fault) {
  if (fault_.kind == Fault::Kind::none) fault_ = fault;
}

void TieredContext::report_absent(OperationKind kind, Indices keys, std::size_t first_position) {
  if (setup_.config.out_of_range == OutOfRange::zero) return;
  const auto absent = std::ranges::find_if(
      moves_, [&](const Move& move) { return !mask_bit(found_.data(), move.from); });
  if (absent == moves_.end()) return;
  report({Fault::Kind::key_not_in_source, first_position + absent->to, keys[absent->to], kind});
}

void TieredContext::list_keys(Indices keys, HitMask skipped) {
  moves_.clear();
  for (std::uint32_t position = 0; position < keys.size; ++position) {
    if (!skipped.empty() && mask_bit(skipped.data, position)) continue;
    if (keys[position] != setup_.config.invalid_key) moves_.push_back({0, position});
  }
  distinct_.reset(moves_.size());
  for (Move& move : moves_) move.from = distinct_.add(keys[move.to]);
  found_.assign(mask_words(distinct_.size()), 0);
}

void TieredContext::fetch_distinct(ChangeLog::Read& read, bool follow_heuristic,
                                   std::size_t first_row, Prefetcher::Fetch* ahead) {
  const std::span<const std::int64_t> keys = distinct_.keys();
  if (keys.empty()) return;
  const Rows staged = staging_.rows(first_row + keys.size()).slice(first_row, keys.size());
  const Rows rows = on_gpu_ ? fetched_.rows(keys.size(), row_bytes()) : staged;
  if (host_) host_->find(host_span(keys), rows, host_span(found_));
  in_host_ = found_;
  lower_.fetch(keys, rows, host_span(found_), [&] {
    if (ahead != nullptr) ahead->take(keys, rows, host_span(found_));
  });
  if (on_gpu_) hotrow::copy(rows, staged, stream_);
  admit(read, staged, rows, follow_heuristic);
}

void TieredContext::admit(ChangeLog::Read& read, ConstRows rows, ConstRows on_host,
                          bool follow_heuristic) {
  const std::int64_t padding = setup_.config.invalid_key;
  const std::size_t cap = follow_heuristic ? lower_.max_admissions.load() : 0;
  const std::size_t count = cap == 0 ? rows.count : std::min(cap, rows.count);
  offered_.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    offered_[i] = mask_bit(found_.data(), i) ? distinct_.keys()[i] : padding;
  }
  read.admit([&](const Changes& changes) {
    if (changes.everything) return;
    for (const std::int64_t key : changes.keys) {
      if (const std::size_t i = distinct_.find(key); i < count) offered_[i] = padding;
    }
    const InsertOptions options{.follow_heuristic = follow_heuristic};
    top_->write({.keys = host_span(offered_), .rows = rows.slice(0, count), .options = options});
    wait();
    if (!host_) return;
    for (std::size_t i = 0; i < count; ++i) {
      if (mask_bit(in_host_.data(), i)) offered_[i] = padding;
    }
    host_->insert(host_span(offered_), on_host.slice(0, count), options);
  });
}

void TieredContext::copy_mask(HitMask from, HitMask to) const {
  if (on_gpu_) return from.empty() ? zero(to, stream_) : hotrow::copy(from, to, stream_);
  std::fill(std::ranges::copy(from, to.begin()).out, to.end(), 0);
}

HitMask TieredContext::find_in_top(Indices keys, Rows rows, HitMask on_entry) {
  HitMask hits = mask_.values<std::uint64_t>(mask_words(keys.size));
  copy_mask(on_entry, hits);
  if (keys.size != 0) top_->lookup({OperationKind::find, keys, rows, hits});
  to_host_.stage(hits, Use::read);
  wait();
  return hits;
}

void TieredContext::fill_misses(Rows output, bool zeroes_absent) {
  if (moves_.empty()) return;
  staged_rows_.assign(output.count, StagingTable::kZeros);
  left_alone_.assign(mask_words(output.count), ~std::uint64_t{0});
  for (const Move& move : moves_) {
    const bool is_found = mask_bit(found_.data(), move.from);
    if (is_found) staged_rows_[move.to] = static_cast<std::int32_t>(move.from);
    if (is_found || zeroes_absent) clear_mask_bit(host_span(left_alone_), move.to);
  }
  staging_.context().find(host_span(staged_rows_), output, host_span(left_alone_));
}

// The top cache's hits are staged at their positions, and the fetched rows after those.
void TieredContext::pool(const Lookup& lookup, Indices keys) {
  staged_rows_.resize(keys.size);
  for (std::size_t i = 0; i < keys.size; ++i) {
    const bool is_padding = keys[i] == setup_.config.invalid_key;
    staged_rows_[i] = is_padding ? StagingTable::kPadding : static_cast<std::int32_t>(i);
  }
  for (const Move& move : moves_) {
    staged_rows_[move.to] = mask_bit(found_.data(), move.from)
                                ? static_cast<std::int32_t>(keys.size + move.from)
                                : StagingTable::kZeros;
  }
  staging_.context().find_and_pool(host_span(staged_rows_), lookup.pooling, lookup.output);
  try {
    staging_.context().wait();
  } catch (const DataError& broken_offsets) {
    report(broken_offsets);
  }
}

std::unique_ptr<EngineTicket> TieredContext::start(const Keys& keys) {
  std::optional<DeviceScope> device;
  enter_device(device);
  return prefetcher_.start(keys.indices, stream_);
}

void TieredContext::commit(const Lookup& lookup, EngineTicket& ticket) {
  auto& ahead = dynamic_cast<Prefetcher::Fetch&>(ticket);
  look_up(lookup, &ahead);
  ahead.release();
  ticket.fault = take_fault();
}

void TieredContext::look_up(const Lookup& lookup, Prefetcher::Fetch* ahead) {
  const Call call(*this);
  ChangeLog::Read read(lower_.changes());
  catch_up();
  if (lookup.kind == OperationKind::peek) {
    top_->lookup(lookup);
    return call.finish();
  }

  const bool has_mask = !lookup.hits.empty();
  Indices keys = lookup.keys.indices;
  to_host_.stage(keys);
  Rows rows = lookup.output;
  if (lookup.pools()) {
    rows = staging_.rows(2 * keys.size).slice(0, keys.size);
  } else {
    to_engine_.stage(rows, has_mask ? Use::both : Use::written);
  }
  const HitMask hits = find_in_top(lookup.keys.indices, rows, lookup.hits);

  list_keys(keys, hits);
  fetch_distinct(read, true, lookup.pools() ? keys.size : 0, ahead);
  if (setup_.config.count_misses) {
    fetched_rows_ += distinct_.size();
    lower_.fetched_rows += distinct_.size();
  }

  lookup.pools() ? pool(lookup, keys) : fill_misses(rows, !has_mask);
  if (has_mask) {
    for (const Move& move : moves_) {
      if (mask_bit(found_.data(), move.from)) set_mask_bit(hits, move.to);
    }
    copy_mask(hits, lookup.hits);
  } else {
    report_absent(lookup.kind, keys, 0);
  }
  call.finish();
}

void TieredContext::update(ConstRows rows) {
  if (distinct_.size() != rows.count) {
    const Rows last = fetched_.rows(distinct_.size(), row_bytes());
    for (const Move& move : moves_) std::memcpy(last[move.from], rows[move.to], row_bytes());
    rows = last;
  }
  lower_.write(distinct_.keys(), rows);
}

void TieredContext::accumulate(ConstRows deltas, Dtype delta_dtype) {
  const Dtype dtype = setup_.config.value_dtype;
  const std::uint32_t elements = steps::row_format(dtype, row_bytes()).elements;
  const Rows sums = fetched_.rows(distinct_.size(), bytes_in_row(Dtype::float32, elements));
  std::vector<Move> by_key = moves_;
  std::ranges::stable_sort(by_key, {}, &Move::from);
  std::vector<steps::Term> terms;
  for (auto move = by_key.begin(); move != by_key.end();) {
    const std::uint32_t key = move->from;
    for (terms.clear(); move != by_key.end() && move->from == key; ++move) {
      terms.push_back({deltas[move->to], 1, false});
    }
    cpu::sum_bag({delta_dtype, elements}, terms, [&](std::uint32_t quad, const steps::Sum& sum) {
      steps::store_quad({Dtype::float32, elements}, sums[key], quad, sum.values);
    });
  }
  lower_.accumulate(distinct_.keys(), sums, dtype, host_span(found_));
}

void TieredContext::write(const Write& write) {
  const Call call(*this);
  Indices keys = write.keys.indices;
  ConstRows rows = write.rows;
  to_host_.stage(keys);
  to_host_.stage(rows);
  wait();
  list_keys(keys, {});
  if (distinct_.size() == 0) return call.finish();

  if (write.kind == OperationKind::insert_from_uvm) {
    ChangeLog::Read read(lower_.changes());
    catch_up();
    fetch_distinct(read, write.options.follow_heuristic);
    report_absent(write.kind, keys, write.first_position);
  } else if (write.kind == OperationKind::update_accumulate) {
    accumulate(rows, write.delta_dtype);
    report_absent(write.kind, keys, write.first_position);
  } else if (write.kind == OperationKind::update) {
    update(rows);
  } else {
    lower_.changes().changed(distinct_.keys());
  }
  catch_up();
  call.finish();
}

void TieredContext::clear() {
  const Call call(*this);
  lower_.changes().everything_changed();
  catch_up();
}

void TieredContext::set_heuristic(const Heuristic& heuristic) {
  const Call call(*this);
  top_->set_heuristic(heuristic);
  if (host_) host_->set_heuristic(heuristic);
  lower_.max_admissions = heuristic.max_admissions;
}

CacheImage TieredContext::image(ImageScope scope) {
  const Call call(*this);
  catch_up();
  return top_->image(scope);
}

void TieredContext::load_image(const CacheImage& image, ConstRows /*slot_rows*/) {
  const Call call(*this);
  ChangeLog::Read read(lower_.changes());
  catch_up();
  const std::size_t slots = image.ids.size();
  const std::span keys(reinterpret_cast<const std::int64_t*>(image.ids.data()), slots);
  std::vector<std::uint64_t> settled(mask_words(slots));
  for (std::size_t slot = 0; slot < slots; ++slot) {
    if (image.resident[slot / kWays].tags.of[slot % kWays] != 0) continue;
    set_mask_bit(host_span(settled), slot);
  }
  RowBuffer memory(MemorySpace::host, setup_.allocator);
  const Rows rows = memory.rows(slots, row_bytes());
  lower_.fetch(keys, rows, host_span(settled));

  CacheImage kept = image;
  read.admit([&](const Changes& changes) {
    distinct_.reset(changes.keys.size());
    for (const std::int64_t key : changes.keys) distinct_.add(key);
    for (std::size_t slot = 0; slot < slots; ++slot) {
      const bool changed =
          changes.everything || distinct_.find(keys[slot]) != DistinctKeys::kAbsent;
      if (mask_bit(settled.data(), slot) && !changed) continue;
      Ways& ways = kept.resident[slot / kWays];
      ways.tags.of[slot % kWays] = ways.stamps.of[slot % kWays] = 0;
      kept.ids[slot] = 0;
    }
    top_->load_image(kept, rows);
  });
  if (host_) host_->set_heuristic(image.heuristic);
  lower_.max_admissions = image.heuristic.max_admissions;
}

CacheImage TieredContext::restart_journal(std::size_t bytes, ImageScope scope) {
  return top_->restart_journal(bytes, scope);
}

Counters TieredContext::counters() const {
  Counters counters = top_->counters();
  counters.fetched_rows = fetched_rows_;
  return counters;
}

Fault TieredContext::take_fault() { return std::exchange(fault_, {}); }

void TieredContext::set_stream(Stream stream) {
  top_->set_stream(stream);
  staging_.set_stream(stream);
  stream_ = stream;
}

}  // namespace hotrow::tiers
