#include "gpu/workspace.hpp"

#include <bit>
#include <cstring>

#include "gpu/kernels.hpp"
#include "hotrow/memory/copy.hpp"

namespace hotrow::gpu {

Workspace::Workspace(DeviceCache& cache, std::size_t keys)
    : cache_(cache),
      memory_(workspace_layout(cache.setup(), keys).bytes, MemorySpace::device,
              cache.setup().allocator),
      memory_ref_(workspace_layout(cache.setup(), keys, memory_.data()).ref),
      mailbox_memory_(mailbox_layout(cache.setup(), keys).bytes, MemorySpace::pinned,
                      cache.setup().allocator),
      mailbox_ref_(mailbox_layout(cache.setup(), keys, mailbox_memory_.data()).ref) {
  if (mailbox_memory_.size() == 0) return;
  std::memset(mailbox_memory_.data(), 0, mailbox_ref_.inbox - mailbox_memory_.data());
  server_.emplace(cache.setup(), mailbox_ref_, cache.router().pool(), cache.router().budget());
}

void Workspace::clean(Stream stream) {
  if (is_clean_) return;
  if (is_new_) zero(device_span(state(), 1), stream);
  is_new_ = false;
  Operation operation;
  cache_.describe(operation);
  describe(operation);
  operation.hash_size = static_cast<std::uint32_t>(lookup_entries(keys()));
  operation.blocks = cache_.blocks_for(operation.hash_size);
  launch_reset(operation, write_cells(keys()), stream);
  is_clean_ = true;
}

void Workspace::begin(Stream stream, bool is_captured) {
  clean(stream);
  is_clean_ = false;
  // Each replay takes the same turn.
  if (is_captured)
    zero(device_span(state()->progress + turns_ % WorkspaceState::kTurns, 1), stream);
}

void Workspace::describe(Operation& operation) const {
  operation.take_turn(state(), turns_);
  operation.scratch = memory_ref_.scratch;
  operation.route.mailbox = mailbox_ref_;
}

void Workspace::end() {
  ++turns_;
  is_clean_ = true;
}

WorkspacePool::~WorkspacePool() {
  for (const Item& item : items_) {
    if (item.fetch_stream) finish_quietly(item.fetch_stream->get());
  }
}

void WorkspacePool::GiveBack::operator()(Item* item) const {
  const std::scoped_lock lock(pool->mutex_);
  item->is_leased = false;
}

WorkspacePool::Item* WorkspacePool::find_free(std::size_t keys, Stream stream,
                                              const Capture& capture) {
  Item* smallest = nullptr;
  for (Item& item : items_) {
    const std::size_t size = item.workspace.keys();
    if (item.is_leased || size < keys || (smallest && smallest->workspace.keys() <= size)) continue;
    const bool follows = item.stream == stream && item.capture == capture.id();
    const auto is_idle = [&] {
      return item.capture != 0 ? item.graph.expired() : item.used.has_passed();
    };
    // A graph keeps what it takes, so it takes no more than it needs.
    if (follows || ((!capture || size < 2 * keys) && is_idle())) smallest = &item;
  }
  return smallest;
}

WorkspacePool::Lease WorkspacePool::lease(std::size_t keys, Stream stream, const Capture& capture) {
  keys = std::max<std::size_t>(keys, 1);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  Item* item = find_free(keys, stream, capture);
  // Sizes are rounded, or each slightly larger batch would leave one behind.
  if (item == nullptr) item = &items_.emplace_back(cache_, std::bit_ceil(keys));
  if (item->capture != capture.id()) {
    // What a graph has left in the `Progress` is not what the next turn expects.
    if (item->capture != 0) item->workspace.mark_unclean();
    if (capture) {
      item->workspace.clean(cache_.service_stream());
      synchronize(cache_.service_stream());
      item->graph = capture.watch();
    } else {
      item->used.record(stream);
    }
  } else if (!capture) {
    item->used.hold_back(stream);
  }
  item->stream = stream;
  item->capture = capture.id();
  item->is_leased = true;
  return {item, {this}};
}

}  // namespace hotrow::gpu
