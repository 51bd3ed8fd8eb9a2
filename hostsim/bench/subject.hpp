#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "hostsim/bench/rig.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::bench {

enum class Backing : std::uint8_t { none, tables };

/// The cache that a case measures. Its contexts take the lookups in turn.
class Subject {
 public:
  Subject(Rig& rig, const Layout& layout, Backing backing = Backing::tables);

  const Table& table() const { return table_; }
  Context& context() { return lanes_.front().context; }

  /// Enqueues a lookup of every batch, and waits once. The second waits for each, and returns how
  /// long each took.
  void look_up(const KeyBatches& keys);
  Latencies look_up_waiting_for_each(const KeyBatches& keys);
  /// Looks up the layout's workload from batch `first` up to `end`.
  void play(std::size_t first, std::size_t end);
  /// Gives the cache the contents that `steady` has near its end, and returns their batch.
  std::size_t start_warm();

  /// Allocates and clears what lookups of `keys` need, then times `work` and checks its last rows.
  Result time_lookups(const KeyBatches& keys, const std::function<void()>& work);
  /// Adds to `result` the time that `work` takes, and what the cache counts meanwhile.
  void time(Result& result, const std::function<void()>& work);

 private:
  struct Lane {
    OwnedStream stream;
    RowBuffer output;
    Context context;
  };

  void prepare(const KeyBatches& keys);
  Rows output(Lane& lane, std::size_t keys) const;
  Lane& lane_of(std::size_t batch) { return lanes_[batch % lanes_.size()]; }
  /// Commits the batch's ticket, if it is given one.
  Lane& enqueue(const KeyBatches& keys, std::size_t batch, Ticket* ticket = nullptr);
  std::uint64_t wrong_rows(const KeyBatches& keys);

  Rig& rig_;
  Layout layout_;
  Table table_;
  /// A hit mask for each batch, where no table backs the cache.
  RowBuffer mask_memory_;
  HitMask masks_;
  std::vector<Lane> lanes_;
};

/// The rig's, which is made if no case has yet.
const CacheImage& steady_image(Rig& rig);

/// A context on the cpu engine that reads and writes `rows` in place, to tell what is right.
Context model_of(Rows rows, Dtype dtype);

}  // namespace hotrow::bench
