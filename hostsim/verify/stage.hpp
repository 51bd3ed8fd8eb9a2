#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hostsim/verify/step.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/table.hpp"

namespace hotrow {

/// One buffer of a step, as a place in the stage.
struct Region {
  MemorySpace space = MemorySpace::host;
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t row_bytes = 0;
  std::size_t stride = 0;

  auto operator<=>(const Region&) const = default;
};

enum class Role : std::uint8_t {
  keys,
  values,
  offsets,
  output,
  mask,
  evicted_ids,
  evicted_rows,
};

/// A step's buffers, by `Role`. One that it lacks has no rows.
using Regions = std::array<Region, 7>;

enum class Side : std::uint8_t { engine, reference };

/// The buffers of a few steps, between guard bytes, once for each side. They share one block in
/// each memory space, so that a single copy moves them all and a single comparison checks them.
class Stage {
 public:
  /// Unless `on_gpu`, everything lies in host memory.
  Stage(bool on_gpu, std::shared_ptr<Allocator> allocator);

  void clear();
  /// `values` stands in for the step's own.
  Regions add(const Step& step, std::span<const std::byte> values, const Table& table);

  /// The engine's side is usable between these two.
  void upload(Stream stream);
  void download(Stream stream);

  Rows rows(const Region& region, Side side);
  Keys keys(const Step& step, const Regions& regions, Side side);
  /// Makes the step's call. Given a ticket of the step's keys, a lookup commits that.
  void call(Context& context, const Step& step, const Regions& regions, Side side,
            Ticket* ticket = nullptr);

  /// After `download`: where the sides differ in or around a step's buffers, or nothing.
  std::string difference(const Step& step, const Regions& regions) const;

 private:
  struct Block {
    std::vector<std::byte> expected;
    /// What the engine starts from and, after `download`, what it left.
    std::vector<std::byte> actual;
    /// Where the engine works, unless that is `actual`.
    Buffer<std::byte> memory;
  };

  Block& block(MemorySpace space) { return blocks_[static_cast<std::size_t>(space)]; }
  Region place(MemorySpace space, std::size_t count, std::size_t row_bytes, std::size_t shift,
               std::size_t gap, std::span<const std::byte> contents = {});
  Region place_indices(MemorySpace space, std::span<const std::int64_t> indices, bool int32,
                       std::size_t shift);

  bool on_gpu_;
  std::shared_ptr<Allocator> allocator_;
  std::array<Block, 3> blocks_;
};

inline const Region& region_of(const Regions& regions, Role role) {
  return regions[static_cast<std::size_t>(role)];
}

}  // namespace hotrow
