#include "gpu/launcher.hpp"

#include <algorithm>

#include "gpu/kernels.hpp"
#include "gpu/shape.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/spec/error.hpp"
#include "steps/image.hpp"

namespace hotrow::gpu {

Launcher::Launcher(DeviceCache& cache, Stream stream, Fault* fault)
    : cache_(cache),
      setup_(cache.setup()),
      stream_(stream),
      fault_(fault),
      stager_(MemorySpace::host, MemorySpace::device, setup_.allocator),
      state_(1, MemorySpace::device, setup_.allocator) {
  refuse_capture("make_context");
  reserve(setup_.config.max_batch, false);
  zero(state_.span(), stream_);
  wait();
}

Launcher::~Launcher() {
  const DeviceScope device(setup_.config.device_id);
  if (cudaStreamSynchronize(stream_) != cudaSuccess) cudaGetLastError();
}

void Launcher::wait() const {
  cache_.router().help(stream_, ticket_);
  synchronize(stream_);
}

void Launcher::refuse_capture(std::string_view what) const {
  require(!is_capturing(stream_), what, " waits for the GPU, so it cannot be captured in a graph");
}

void Launcher::order(Stream leader, Stream follower) {
  event_.record(leader);
  event_.hold_back(follower);
}

void Launcher::reserve(std::size_t keys, bool captured) {
  if (keys > scratch_.keys) {
    require(!captured, "a captured batch of ", keys,
            " keys needs max_batch of at least that; it is ", setup_.config.max_batch);
    keys = std::max(keys, std::min(scratch_.keys + scratch_.keys / 2, kMaxBatchKeys));
    const RelaxedCapture relaxed;
    Buffer<std::byte> grown(scratch_layout(setup_, keys).bytes, MemorySpace::device,
                            setup_.allocator);
    wait();
    if (scratch_captured_) captured_scratch_.push_back(std::move(scratch_memory_));
    scratch_captured_ = false;
    scratch_memory_ = std::move(grown);
    scratch_ = scratch_layout(setup_, keys, scratch_memory_.data()).ref;
    fill_bytes(rows_of(device_span(scratch_.cells, entry_cells(keys)), 1), std::byte{0xFF},
               stream_);
    fill_bytes(rows_of(device_span(scratch_.entries, keys), 1), std::byte{0xFF}, stream_);
    zero(device_span(scratch_.buckets, kSortBuckets), stream_);
  }
  scratch_captured_ = scratch_captured_ || captured;
}

void Launcher::prepare(Operation& operation, OperationKind kind, const Keys& keys, bool captured) {
  reserve(keys.size(), captured);
  stager_.begin(stream_, captured);
  cache_.describe(operation);
  operation.kind = kind;
  operation.captured = captured;
  operation.context = state_.data();
  operation.fault = fault_;
  operation.scratch = scratch_;
  operation.route = cache_.router().route(kind, keys.size(), captured);
  operation.keys = keys.indices;
  operation.key_count = static_cast<std::uint32_t>(keys.size());
  operation.cell_mask = static_cast<std::uint32_t>(entry_cells(keys.size()) - 1);
  operation.table_end_count = static_cast<std::uint32_t>(keys.table_ends.size());
  std::ranges::copy(keys.table_ends, operation.table_ends);
  stage_keys(operation);
}

void Launcher::stage_keys(Operation& operation) {
  Indices& keys = operation.keys;
  // Host threads copy many keys several times as fast as the driver does. A write reads its keys
  // again at random, so those belong in device memory.
  if (is_lookup(operation.kind) && operation.route.has_threads() &&
      keys.space == MemorySpace::host && keys.size * keys.width >= SharedCopy::kLeastBytes) {
    stager_.pin(keys, [this](auto from, auto to) { cache_.router().copy_with_threads(from, to); });
  } else {
    stager_.stage(keys);
  }
}

template <class Launch>
void Launcher::enqueue(const Operation& operation, Launch launch) {
  const Route& route = operation.route;
  // A graph must not draw in a stream that other contexts use; the table's lock orders its replays.
  if (!setup_.private_stream || operation.captured || *setup_.private_stream == stream_) {
    ticket_ = cache_.router().follow(route, [&] { launch(stream_); });
  } else {
    const std::scoped_lock lock(cache_.private_stream_mutex());
    order(stream_, *setup_.private_stream);
    ticket_ = cache_.router().follow(route, [&] { launch(*setup_.private_stream); });
    order(*setup_.private_stream, stream_);
  }
  if (stager_.has_staged()) cache_.router().help(stream_, ticket_);
  stager_.finish();
}

void Launcher::lookup(Lookup lookup, const Decide& decide) {
  const bool captured = is_capturing(stream_);
  LookupOperation operation;
  prepare(operation, lookup.kind, lookup.keys, captured);
  const bool fills_all = lookup.pools() || (setup_.backed() && lookup.hits.empty());
  stager_.stage(lookup.output, fills_all ? Stager::Use::written : Stager::Use::both);
  stager_.stage(lookup.hits, Stager::Use::both);
  stager_.stage(lookup.pooling.offsets);
  stager_.stage(lookup.pooling.weights);
  operation.output = lookup.output;
  operation.hits = reinterpret_cast<std::uint8_t*>(lookup.hits.data);
  operation.pooling = lookup.pooling;

  if (!lookup.pools())
    operation.access_bytes = narrow_access(operation.access_bytes, lookup.output);
  if (const std::uint32_t blocks = shape_small_lookup(operation, cache_))
    return enqueue(operation,
                   [&](Stream stream) { launch_small_lookup(operation, blocks, stream); });
  const std::uint32_t blocks = shape_lookup(operation, cache_);

  if (decide) operation.placements = decide();
  enqueue(operation, [&](Stream stream) { launch_lookup(operation, blocks, stream); });
}

void Launcher::write(Write write, const Decide& decide) {
  const bool captured = is_capturing(stream_);
  WriteOperation operation;
  prepare(operation, write.kind, write.keys, captured);
  stager_.stage(write.rows);
  stager_.stage(write.options.evicted_ids, Stager::Use::written);
  stager_.stage(write.options.evicted_rows, Stager::Use::both);
  operation.first_position = write.first_position;
  operation.rows = write.rows;
  operation.delta_dtype = write.delta_dtype;
  operation.options = write.options;
  if (write.cache_only) operation.cache.writes_through = false;

  if (write.kind != OperationKind::update_accumulate) {
    operation.access_bytes = narrow_access(narrow_access(operation.access_bytes, write.rows),
                                           write.options.evicted_rows);
  }
  const std::uint32_t blocks = shape_write(operation, cache_);

  if (decide) operation.placements = decide();
  const auto launch = write.kind == OperationKind::erase ? launch_erase : launch_write;
  enqueue(operation, [&](Stream stream) { launch(operation, blocks, stream); });
}

void Launcher::control(ControlOperation& operation, std::size_t threads) {
  stager_.begin(stream_, false);
  stager_.stage(operation.slot_rows);
  cache_.describe(operation);
  operation.context = state_.data();
  operation.access_bytes = narrow_access(operation.access_bytes, operation.slot_rows);
  operation.captured = is_capturing(stream_);
  enqueue(operation,
          [&](Stream stream) { launch_control(operation, cache_.blocks_for(threads), stream); });
}

void Launcher::clear() {
  ControlOperation operation;
  operation.kind = OperationKind::clear;
  operation.block_bytes = cache_.image_bytes(ImageScope::everything);
  control(operation, operation.block_bytes / sizeof(Ways));
}

void Launcher::refresh() {
  ControlOperation operation;
  operation.kind = OperationKind::refresh;
  control(operation, setup_.geometry.capacity());
}

void Launcher::set_heuristic(const Heuristic& heuristic) {
  ControlOperation operation;
  operation.kind = OperationKind::set_heuristic;
  operation.heuristic = heuristic;
  control(operation, 1);
}

CacheImage Launcher::take_image(ImageScope scope, ControlOperation operation,
                                const std::function<void()>& on_done) {
  refuse_capture("reading the contents");
  const RelaxedCapture relaxed;
  // The table is held only for a copy within device memory.
  const Buffer<std::byte> on_device(cache_.image_bytes(scope), MemorySpace::device,
                                    setup_.allocator);
  const Buffer<std::byte> on_host(on_device.size(), MemorySpace::host, setup_.allocator);
  operation.kind = OperationKind::peek;
  operation.block = on_device.data();
  operation.block_bytes = on_device.size();
  control(operation, operation.block_bytes / sizeof(Ways));
  wait();
  if (on_done) on_done();
  Books books;
  copy(on_device.span(), on_host.span(), stream_);
  copy(device_span(&state_.data()->seen, 1), host_span(&books, 1), stream_);
  return steps::read_image(
      directory_in(on_host.data(), setup_.geometry, scope == ImageScope::everything), books.learner,
      scope);
}

void Launcher::load_image(const CacheImage& image, ConstRows slot_rows) {
  refuse_capture("load_image");
  const RelaxedCapture relaxed;
  const Buffer<std::byte> on_host(metadata_bytes(setup_.geometry), MemorySpace::host,
                                  setup_.allocator);
  const Buffer<std::byte> on_device(cache_.image_bytes(ImageScope::everything), MemorySpace::device,
                                    setup_.allocator);

  Books books;
  books.resident_rows =
      steps::write_image(image, directory_in(on_host.data(), setup_.geometry, true));
  books.learner = {cache_.heuristic_on_device(image.heuristic), image.policy};
  copy(on_host.span().slice(0, on_device.size()), on_device.span(), stream_);
  copy(host_span(&books, 1), device_span(&state_.data()->seen, 1), stream_);

  ControlOperation operation;
  operation.kind = OperationKind::load_image;
  operation.block = on_device.data();
  operation.block_bytes = on_device.size();
  operation.loaded = &state_.data()->seen;
  operation.slot_rows = slot_rows;
  control(operation, setup_.geometry.capacity());
  wait();
}

Counters Launcher::counters() const {
  Counters counters;
  cache_.read_now(&state_.data()->counters, &counters);
  return counters;
}

void Launcher::set_stream(Stream stream) {
  if (stream == stream_) return;
  if (!is_capturing(stream) && !is_capturing(stream_)) order(stream_, stream);
  stream_ = stream;
}

}  // namespace hotrow::gpu
