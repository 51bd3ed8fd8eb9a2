#include "gpu/launcher.hpp"

#include <algorithm>
#include <cstring>

#include "gpu/kernels.hpp"
#include "gpu/shape.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/spec/error.hpp"
#include "steps/image.hpp"

namespace hotrow::gpu {

Launcher::Launcher(Shared& shared, Stream stream, Fault* fault)
    : shared_(shared),
      cache_(shared.cache),
      setup_(cache_.setup()),
      stream_(stream),
      fault_(fault),
      stager_(MemorySpace::host, MemorySpace::device, setup_.allocator),
      counters_(1, MemorySpace::device, setup_.allocator) {
  const Stream service = cache_.service_stream();
  if (!setup_.scratch_on_demand) reserve(setup_.config.max_batch).clean(service);
  zero(counters_.span(), service);
  synchronize(service);
}

Launcher::~Launcher() { finish_quietly(stream_); }

void Launcher::wait() const {
  const RelaxedCapture relaxed;
  try {
    synchronize(stream_);
  } catch (const GpuError&) {
    cache_.check_deadlines();
    throw;
  }
}

void Launcher::refuse_capture(std::string_view what) const {
  require(!is_capturing(stream_), what, " waits for the GPU, so it cannot be captured in a graph");
}

void Launcher::order(Stream leader, Stream follower) {
  event_.record(leader);
  event_.hold_back(follower);
}

Workspace& Launcher::reserve(std::size_t keys) {
  const std::size_t now = workspaces_.empty() ? 0 : workspaces_.back()->keys();
  if (keys > now || now == 0) {
    const RelaxedCapture relaxed;
    workspaces_.push_back(std::make_unique<Workspace>(
        cache_, std::max({keys, std::min(2 * now, kMaxBatchKeys), std::size_t{1}})));
  }
  return *workspaces_.back();
}

Workspace& Launcher::workspace_for(std::size_t keys, const Capture& capture,
                                   WorkspacePool::Lease& lease) {
  if (!capture) return reserve(keys);
  lease = shared_.workspaces.lease(keys, stream_, capture);
  return lease->workspace;
}

void Launcher::describe(Operation& operation, OperationKind kind, const Keys& keys,
                        const Capture& capture) {
  cache_.check_deadlines();
  stager_.begin(stream_, static_cast<bool>(capture));
  cache_.describe(operation);
  operation.kind = kind;
  operation.starts_early = !capture;
  operation.counters = counters_.data();
  operation.fault = fault_;
  operation.keys = keys.indices;
  operation.key_count = static_cast<std::uint32_t>(keys.size());
  const bool looks_up = is_lookup(kind) || kind == OperationKind::peek;
  operation.hash_size =
      static_cast<std::uint32_t>(looks_up ? lookup_entries(keys.size()) : write_cells(keys.size()));
  operation.table_end_count = static_cast<std::uint32_t>(keys.table_ends.size());
  std::ranges::copy(keys.table_ends, operation.table_ends);
}

void Launcher::stage_keys(Operation& operation) {
  Indices& keys = operation.keys;
  // A write reads its keys again at random, so those belong in device memory.
  if (!is_lookup(operation.kind) || !operation.route.has_threads() ||
      keys.space != MemorySpace::host || keys.size * keys.width < kLeastSharedKeyBytes) {
    return stager_.stage(keys);
  }
  stager_.pin(keys, [this](std::span<const std::byte> from, std::byte* to) {
    Router& router = cache_.router();
    router.pool().share(
        static_cast<std::uint32_t>(divide_rounding_up(from.size(), kKeyCopyPieceBytes)),
        router.budget().working(), [&](std::uint32_t piece) {
          const std::size_t at = piece * kKeyCopyPieceBytes;
          std::memcpy(to + at, from.data() + at, std::min(kKeyCopyPieceBytes, from.size() - at));
        });
  });
}

void Launcher::stage_results(LookupOperation& operation, Lookup lookup) {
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
}

template <class Launch>
void Launcher::enqueue(const Capture& capture, Launch launch) {
  // A graph must not draw in a stream that other contexts use; the cache's lock orders its replays.
  if (!setup_.private_stream || capture || *setup_.private_stream == stream_) {
    launch(stream_);
  } else {
    const std::scoped_lock lock(cache_.private_stream_mutex());
    order(stream_, *setup_.private_stream);
    launch(*setup_.private_stream);
    order(*setup_.private_stream, stream_);
  }
}

// The keys are listed on the context's stream, in some 10 us. They may so be changed at once, and
// the listing need not wait for room beside the stream's next kernels.
std::unique_ptr<GpuTicket> Launcher::start(const Keys& keys) {
  auto ticket = std::make_unique<GpuTicket>(cache_, shared_.receipts);
  const Capture capture(stream_);
  const Call call{.is_ticket = true, .is_captured = static_cast<bool>(capture)};
  LookupOperation operation;
  describe(operation, OperationKind::find, keys, capture);
  ticket->route = operation.route = cache_.router().route(operation, call);
  if (!operation.route.fetches()) return ticket;
  stage_keys(operation);

  ticket->fetch = shared_.workspaces.lease(keys.size(), stream_, capture);
  WorkspacePool::Item& fetch = *ticket->fetch;
  if (!fetch.fetch_stream) fetch.fetch_stream.emplace(OwnedStream::Priority::highest);
  const Stream fetch_stream = fetch.fetch_stream->get();
  fetch.workspace.describe(operation);
  fetch.workspace.begin(stream_, call.is_captured);
  cache_.router().expect(operation.route);
  launch_listing(operation, stream_);
  fetch.handover.record(stream_);
  fetch.handover.hold_back(fetch_stream);
  operation.starts_early = false;
  operation.route.blocks = kTicketFetchBlocks;
  operation.route.is_compact = true;
  launch_fetch(operation, fetch_stream);
  fetch.used.record(fetch_stream);
  stager_.finish();
  return ticket;
}

void Launcher::lookup(Lookup lookup, GpuTicket* ticket, const Decide& decide) {
  const Capture capture(stream_);
  const Call call{.is_captured = static_cast<bool>(capture)};
  // What was fetched once is of no use to a graph's replays, nor the reverse.
  if (ticket != nullptr && ticket->fetch && ticket->fetch->capture != capture.id())
    ticket->drop_fetch();
  const bool is_fetched = ticket != nullptr && ticket->fetch;

  LookupOperation operation;
  describe(operation, lookup.kind, lookup.keys, capture);
  operation.route = is_fetched ? ticket->route : cache_.router().route(operation, call);
  const bool lists = operation.route.fetches() && !is_fetched;
  WorkspacePool::Lease lease;
  Workspace& workspace =
      is_fetched ? ticket->fetch->workspace : workspace_for(lookup.keys.size(), capture, lease);
  workspace.describe(operation);
  if (ticket != nullptr && fault_ != nullptr) {
    if (!ticket->receipt) ticket->receipt = shared_.receipts.take();
    operation.fault = ticket->receipt->fault;
    if (capture) ticket->receipt->graph = capture.watch();
  }
  stage_keys(operation);
  stage_results(operation, lookup);
  operation.fetch_saves_keys = lists && operation.keys.space != MemorySpace::device;
  const bool is_small = shape_small_lookup(operation, cache_);
  if (!is_small) shape_lookup(operation, cache_);
  if (is_fetched && operation.blocks == cache_.most_blocks())
    operation.first_vacated = cache_.multiprocessors() - kTicketFetchBlocks;

  enqueue(capture, [&](Stream stream) {
    // A ticket tells of its latest replay alone.
    if (capture && operation.fault != fault_) zero(device_span(operation.fault, 1), stream);
    if (is_fetched) {
      ticket->fetch->handover.hold_back(stream);
    } else {
      workspace.begin(stream, call.is_captured);
    }
    if (lists) {
      cache_.router().expect(operation.route);
      launch_listing(operation, stream);
      operation.starts_early = true;
    }
    if (operation.route.fetches()) {
      launch_fetch(operation, stream);
      operation.starts_early = operation.overlaps_fetch = true;
    }
    if (operation.fetch_saves_keys)
      operation.keys = device_span(operation.scratch.saved_keys, operation.key_count);
    if (decide) operation.placements = decide();
    (is_small ? launch_small_lookup : launch_lookup)(operation, stream);
    workspace.end();
  });
  if (ticket != nullptr) ticket->note_commit(stream_, call.is_captured);
  stager_.finish();
}

void Launcher::write(Write write, const Decide& decide) {
  const Capture capture(stream_);
  const Call call{.is_captured = static_cast<bool>(capture)};
  WriteOperation operation;
  describe(operation, write.kind, write.keys, capture);
  if (write.cache_only) operation.cache.writes_through = false;
  operation.route = cache_.router().route(operation, call);
  WorkspacePool::Lease lease;
  Workspace& workspace = workspace_for(write.keys.size(), capture, lease);
  workspace.describe(operation);
  stage_keys(operation);
  stager_.stage(write.rows);
  stager_.stage(write.options.evicted_ids, Stager::Use::written);
  stager_.stage(write.options.evicted_rows, Stager::Use::both);
  operation.first_position = write.first_position;
  operation.rows = write.rows;
  operation.delta_dtype = write.delta_dtype;
  operation.options = write.options;
  if (write.kind != OperationKind::update_accumulate) {
    operation.access_bytes = narrow_access(narrow_access(operation.access_bytes, write.rows),
                                           write.options.evicted_rows);
  }
  shape_write(operation, cache_);

  const bool erases = write.kind == OperationKind::erase;
  enqueue(capture, [&](Stream stream) {
    workspace.begin(stream, call.is_captured);
    cache_.router().expect(operation.route);
    if (!erases) launch_listing(operation, stream);
    if (operation.route.fetches()) launch_fetch(operation, stream);
    if (decide) operation.placements = decide();
    (erases ? launch_erase : launch_write)(operation, stream);
    workspace.end();
  });
  stager_.finish();
}

void Launcher::control(ControlOperation& operation, std::size_t threads) {
  const Capture capture(stream_);
  describe(operation, operation.kind, {}, capture);
  WorkspacePool::Lease lease;
  Workspace& workspace = workspace_for(0, capture, lease);
  workspace.describe(operation);
  stager_.stage(operation.slot_rows);
  operation.access_bytes = narrow_access(operation.access_bytes, operation.slot_rows);
  operation.blocks = cache_.blocks_for(threads);
  enqueue(capture, [&](Stream stream) {
    workspace.begin(stream, static_cast<bool>(capture));
    launch_control(operation, stream);
    workspace.end();
  });
  stager_.finish();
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
  operation.fills_slots = true;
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
  // The lock is held only for a copy within device memory.
  const Buffer<std::byte> on_device(cache_.image_bytes(scope), MemorySpace::device,
                                    setup_.allocator);
  const Buffer<std::byte> on_host(on_device.size(), MemorySpace::host, setup_.allocator);
  operation.kind = OperationKind::peek;
  operation.block = on_device.data();
  operation.block_bytes = on_device.size();
  control(operation, operation.block_bytes / sizeof(Ways));
  wait();
  if (on_done) on_done();
  CacheState state;
  copy(on_device.span(), on_host.span(), stream_);
  copy(device_span(&operation.workspace->seen, 1), host_span(&state, 1), stream_);
  return steps::read_image(
      directory_in(on_host.data(), setup_.geometry, scope == ImageScope::everything), state.learner,
      scope);
}

void Launcher::load_image(const CacheImage& image, ConstRows slot_rows) {
  refuse_capture("load_image");
  const RelaxedCapture relaxed;
  const Buffer<std::byte> on_host(metadata_bytes(setup_.geometry), MemorySpace::host,
                                  setup_.allocator);
  const Buffer<std::byte> on_device(cache_.image_bytes(ImageScope::everything), MemorySpace::device,
                                    setup_.allocator);
  Workspace& workspace = reserve(0);
  workspace.clean(stream_);

  CacheState state;
  state.resident_rows =
      steps::write_image(image, directory_in(on_host.data(), setup_.geometry, true));
  state.learner = {cache_.heuristic_on_device(image.heuristic), image.policy};
  copy(on_host.span().slice(0, on_device.size()), on_device.span(), stream_);
  copy(host_span(&state, 1), device_span(&workspace.state()->seen, 1), stream_);

  ControlOperation operation;
  operation.kind = OperationKind::load_image;
  operation.block = on_device.data();
  operation.block_bytes = on_device.size();
  operation.loaded = &workspace.state()->seen;
  operation.slot_rows = slot_rows;
  operation.fills_slots = true;
  control(operation, setup_.geometry.capacity());
  wait();
}

Counters Launcher::counters() const {
  Counters counters;
  cache_.read_now(counters_.data(), &counters);
  return counters;
}

void Launcher::set_stream(Stream stream) {
  if (stream == stream_) return;
  if (!is_capturing(stream) && !is_capturing(stream_)) order(stream_, stream);
  stream_ = stream;
}

}  // namespace hotrow::gpu
