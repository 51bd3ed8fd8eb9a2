#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "backing/mailbox_server.hpp"
#include "gpu/device_cache.hpp"
#include "gpu/runtime.hpp"

// Members that make CUDA calls expect the table's device to be current.
namespace hotrow::gpu {

/// The scratch memory and the mailbox for one operation at a time, of up to `keys()` keys. Work
/// that uses it must finish before it is destroyed.
class Workspace {
 public:
  Workspace(DeviceCache& cache, std::size_t keys);

  std::size_t keys() const { return memory_ref_.scratch.keys; }
  WorkspaceState* state() const { return memory_ref_.state; }

  /// Enqueues what must precede an operation's first kernel.
  void begin(Stream stream, bool is_captured);
  /// Points the next operation, which has its route, at this memory.
  void describe(Operation& operation) const;
  /// Once its commit is enqueued. Otherwise the next `begin` cleans up after it.
  void end();

  /// Enqueues that cleaning now, if it is due.
  void clean(Stream stream);
  void mark_unclean() { is_clean_ = false; }

 private:
  DeviceCache& cache_;
  Buffer<std::byte> memory_;
  WorkspaceMemory memory_ref_;
  Buffer<std::byte> mailbox_memory_;
  MailboxRef mailbox_ref_;
  std::optional<backing::MailboxServer> server_;
  std::uint64_t turns_ = 0;
  bool is_new_ = true;
  bool is_clean_ = false;
};

/// A table's workspaces for tickets and for captured calls. A graph has its own for as long as it
/// lives, so that it can be replayed beside anything.
class WorkspacePool {
 public:
  struct Item {
    Item(DeviceCache& cache, std::size_t keys) : workspace(cache, keys) {}

    Workspace workspace;
    /// After the latest work on it.
    OwnedEvent used;
    /// On the caller's stream: after a ticket's keys have been listed, and later after its commit.
    OwnedEvent handover;
    /// On which a ticket's fetch runs.
    std::optional<OwnedStream> fetch_stream;
    /// Of its latest holder.
    Stream stream = nullptr;
    std::uint64_t capture = 0;
    std::weak_ptr<void> graph;
    bool is_leased = false;
  };

  struct GiveBack {
    WorkspacePool* pool;
    void operator()(Item* item) const;
  };
  using Lease = std::unique_ptr<Item, GiveBack>;

  explicit WorkspacePool(DeviceCache& cache) : cache_(cache) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool();

  /// One that later work of `stream` may use. Outside a capture, its holder records `used`.
  Lease lease(std::size_t keys, Stream stream, const Capture& capture);

 private:
  Item* find_free(std::size_t keys, Stream stream, const Capture& capture);

  DeviceCache& cache_;
  std::mutex mutex_;
  std::list<Item> items_;
};

}  // namespace hotrow::gpu
