#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "hotrow/memory/row_buffer.hpp"

namespace hotrow {

/// Gives the buffers of one call a stand-in in another memory space, where they need one. The
/// stand-ins' memory is kept for the next call.
class Stager {
 public:
  enum class Use : std::uint8_t { read, written, both };
  using HostCopy = std::function<void(std::span<const std::byte> from, std::byte* to)>;

  /// Buffers in space `unreachable` get stand-ins in `space`.
  Stager(MemorySpace unreachable, MemorySpace space, std::shared_ptr<Allocator> allocator)
      : unreachable_(unreachable),
        space_(space),
        allocator_(std::move(allocator)),
        pinned_(MemorySpace::pinned, allocator_) {}

  /// Before any call: makes `count` stand-ins of `bytes` each.
  void reserve(std::size_t count, std::size_t bytes);

  void begin(Stream stream, bool captured);

  /// Each replaces its argument by the stand-in, if it needs one.
  void stage(Rows& rows, Use use);
  void stage(ConstRows& rows);
  void stage(Indices& indices);
  void stage(Span<std::uint64_t>& words, Use use);

  /// Likewise with a stand-in in pinned memory, which `host_copy` fills. Once a call, for indices
  /// in ordinary memory.
  void pin(Indices& indices, const HostCopy& host_copy);

  bool has_staged() const { return used_ != 0 || uses_pinned_; }

  /// Copies back what was written, and waits, if anything was staged.
  void finish();

 private:
  struct StandIn {
    RowBuffer memory;
    Rows rows;
    /// Where the rows go back to; empty if nowhere.
    Rows origin;
  };

  StandIn& stand_in(std::size_t index);
  /// Waits until the stream has no more use for the stand-ins.
  void free_stand_ins();

  MemorySpace unreachable_;
  MemorySpace space_;
  std::shared_ptr<Allocator> allocator_;
  std::vector<StandIn> stand_ins_;
  std::size_t used_ = 0;
  RowBuffer pinned_;
  bool uses_pinned_ = false;
  Stream stream_ = nullptr;
  bool captured_ = false;
};

}  // namespace hotrow
