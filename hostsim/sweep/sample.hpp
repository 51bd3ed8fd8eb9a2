#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hostsim/replay/playable_trace.hpp"
#include "hostsim/sweep/sweep.hpp"

namespace hotrow::sweep {

/// All uses of a share of a trace's keys, chosen by hash, in their own batches. A cache of that
/// share of the capacity misses about that share of the rows (Waldspurger and others, "Efficient
/// MRC Construction with SHARDS", FAST 2015).
class Sample {
 public:
  /// A `share` of 1 is the trace itself. Unless `rereads`, it can be opened once, and `rows` is 0
  /// for a sparse trace.
  Sample(std::vector<std::string> paths, TraceOptions options, double share, bool rereads,
         const OnProgress& on_progress = nullptr);
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;

  const TraceInfo& info() const { return info_; }
  double share() const { return share_; }
  std::unique_ptr<Trace> open();
  /// Opens it without using up `open`. Null for a pipe that is read only once.
  std::unique_ptr<Trace> preview();

  /// Of the whole trace: its table's rows and, once a sample has been read to the end, its lookups.
  std::uint64_t rows() const { return rows_; }
  Totals scaled_up(const Totals& sampled) const;
  std::uint64_t scaled_up(std::uint64_t count) const;
  /// Below this, the sample's cache is too small to tell much. 1 if nothing is left out.
  std::size_t least_capacity() const;
  /// The run that stands for `run` on the sample.
  Run scaled_down(Run run) const;

 private:
  double share_;
  Totals whole_;
  std::optional<PlayableTrace> playable_;
  std::unique_ptr<Trace> only_read_;
  PlayableTrace::Opener reopen_;
  TraceInfo info_;
  std::uint64_t rows_ = 0;
};

}  // namespace hotrow::sweep
