#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gpu/layout.hpp"
#include "gpu/router.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/residency.hpp"

namespace hotrow::gpu {

/// What all contexts of a table share on the GPU. Members that make CUDA calls expect the table's
/// device to be current.
class DeviceCache {
 public:
  explicit DeviceCache(const EngineSetup& setup);

  const EngineSetup& setup() const { return setup_; }
  Router& router() { return *router_; }
  const Router& router() const { return *router_; }
  /// Held while enqueuing on the private stream.
  std::mutex& private_stream_mutex() { return private_stream_mutex_; }

  /// Fills in what does not depend on the context or the batch.
  void describe(Operation& operation) const;

  /// With the metadata on the host, the device does not learn.
  Heuristic heuristic_on_device(const Heuristic& heuristic) const {
    return setup_.config.modify_on_gpu ? heuristic : Heuristic{HeuristicKind::never};
  }

  /// Enough blocks for `threads`, up to those that usually fit on the device together.
  std::uint32_t blocks_for(std::size_t threads) const;
  std::uint32_t multiprocessors() const { return multiprocessors_; }
  std::uint32_t most_blocks() const { return most_blocks_; }
  std::uint32_t tiles_per_block() const { return tiles_per_block_; }

  /// Bytes of metadata that an image of this scope needs, from the start of the block.
  std::size_t image_bytes(ImageScope scope) const;

  /// Reads device memory without waiting for any context's work.
  template <class T>
  void read_now(const T* from, T* to, std::size_t count = 1) const {
    read_bytes(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
               count * sizeof(T));
  }

  TableStatus status() const;

  /// Runs an operation of the table's own, waits for it, and returns the state. One at a time.
  CacheState run_now(ControlOperation operation);

  /// For work that must not wait for any context's.
  Stream service_stream() const { return stream_.get(); }

  /// Throws GpuError if a kernel has given up waiting, which is then why CUDA calls fail.
  void check_deadlines() const;

 private:
  void load_kernels();
  void map_tables();
  void read_bytes(const std::byte* from, std::byte* to, std::size_t bytes) const;

  const EngineSetup& setup_;
  OwnedStream stream_;
  std::uint32_t multiprocessors_ = 0;
  std::uint32_t most_blocks_ = 0;
  std::uint32_t tiles_per_block_ = 0;
  bool can_start_early_ = false;
  std::uint64_t service_turns_ = 0;
  std::vector<HostMapping> mappings_;
  std::vector<std::unique_ptr<IdMap>> sparse_maps_;
  Buffer<std::byte> rows_;
  Buffer<std::byte> metadata_;
  Buffer<std::byte> table_memory_;
  Buffer<Feedback> feedback_;
  TableMemory table_;
  CacheRef ref_;
  std::uint32_t access_bytes_ = 0;
  std::optional<Router> router_;
  std::mutex private_stream_mutex_;
};

}  // namespace hotrow::gpu
