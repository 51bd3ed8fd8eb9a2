#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "hotrow/memory/buffer.hpp"
#include "hotrow/table.hpp"

namespace hotrow::tiers {

/// Holds the rows that one operation has collected from the tiers, as the backing table of a cache
/// that admits nothing. An ordinary lookup of their numbers then copies or pools them.
class StagingTable {
 public:
  /// Besides row numbers, a lookup takes these.
  static constexpr std::int32_t kPadding = -1;
  static constexpr std::int32_t kZeros = -2;

  StagingTable(const EngineSetup& setup, bool on_gpu, Stream stream)
      : setup_(setup), on_gpu_(on_gpu), stream_(stream) {}

  /// The first `count` rows, in the engine's memory. Growing discards all rows.
  Rows rows(std::size_t count);
  /// Only after `rows`.
  Context& context() { return *context_; }
  void set_stream(Stream stream);

 private:
  const EngineSetup& setup_;
  bool on_gpu_;
  Stream stream_;
  Buffer<std::byte> memory_;
  std::optional<Context> context_;
};

}  // namespace hotrow::tiers
