#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "hostsim/fuzz/dice.hpp"
#include "hostsim/soak/soak.hpp"
#include "hostsim/soak/version_oracle.hpp"
#include "hostsim/workload/key_generator.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::soak {

/// A context with buffers of its own, which allocates nothing that lasts once it is made. All draw
/// from one skewed distribution, so they meet on its hot keys.
class Worker {
 public:
  /// The first `settings.writers` numbers write; of the others, every second reads large batches.
  Worker(const Settings& settings, const Table& table, VersionOracle& oracle, std::size_t number);

  /// Makes one call, waits for it and sets `work` to it. Returns what was wrong with its rows.
  std::optional<std::string> step(Work& work);

 private:
  bool writes() const { return number_ < writers_; }
  /// From 1 to `most`, each power of two as likely as the next.
  std::size_t any_size(std::size_t most);
  Rows rows_in(const Buffer<float>& buffer, std::size_t count) const;

  std::optional<std::string> look_up(std::uint64_t batch, Work& work);
  void write(std::uint64_t batch, Work& work);

  VersionOracle& oracle_;
  std::size_t number_;
  std::size_t writers_;
  bool large_;
  std::size_t most_keys_;
  std::size_t row_floats_;
  KeyGenerator generator_;
  Dice dice_;

  /// In the engine's memory.
  Buffer<std::int64_t> keys_;
  Buffer<float> rows_;
  /// What the host makes or checks: a write's keys and rows, or a sample's places and rows.
  Buffer<std::int64_t> host_indices_;
  Buffer<float> host_rows_;
  OwnedStream stream_;
  Context context_;
};

}  // namespace hotrow::soak
