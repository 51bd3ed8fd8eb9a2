#include "hostsim/sweep/sample.hpp"

#include <cmath>

#include "hotrow/spec/error.hpp"
#include "hotrow/spec/geometry.hpp"

namespace hotrow::sweep {
namespace {

class SampledTrace final : public Trace {
 public:
  /// Sets `whole` at the end.
  SampledTrace(std::unique_ptr<Trace> trace, double share, Totals& whole)
      : trace_(std::move(trace)),
        bound_(static_cast<std::uint64_t>(std::ldexp(share, 64))),
        whole_(whole) {}

  const TraceInfo& info() const override { return trace_->info(); }
  double progress() const override { return trace_->progress(); }

  bool read(Batch& batch) override {
    while (trace_->read(batch)) {
      if (!is_lookup(batch.kind)) continue;
      thin_out(batch);
      if (!batch.ids.empty()) return kept_any_ = true;
    }
    require(kept_any_, "--sample leaves no key of this trace; take a larger share");
    whole_ = seen_;
    return false;
  }

 private:
  void thin_out(Batch& batch) {
    // Not the hash that places rows, or the sample would crowd some sets.
    constexpr std::uint64_t kSalt = 0x5A3D1E;
    const std::optional<RowId> padding = info().padding;
    const bool has_tables = !batch.tables.empty();
    std::size_t kept = 0;
    for (std::size_t i = 0; i < batch.ids.size(); ++i) {
      const RowId id = batch.ids[i];
      if (id == padding) continue;
      ++seen_.keys;
      if (random_bits(mix64(id), kSalt + (has_tables ? batch.tables[i] : 0)) >= bound_) continue;
      if (has_tables) batch.tables[kept] = batch.tables[i];
      batch.ids[kept++] = id;
    }
    ++seen_.batches;
    batch.ids.resize(kept);
    if (has_tables) batch.tables.resize(kept);
    batch.table_ends.clear();
  }

  std::unique_ptr<Trace> trace_;
  std::uint64_t bound_;
  Totals& whole_;
  Totals seen_;
  bool kept_any_ = false;
};

}  // namespace

Sample::Sample(std::vector<std::string> paths, TraceOptions options, double share, bool rereads,
               const OnProgress& on_progress)
    : share_(share) {
  require(share >= 1e-6 && share <= 1, "--sample must be from 0.0001% to 100%");
  options.flatten_bags = true;
  const bool from_pipe = has_pipe(paths);
  const auto opener = [this, paths = std::move(paths), options]() -> std::unique_ptr<Trace> {
    std::unique_ptr<Trace> trace = open_trace(paths, options);
    if (share_ == 1) return trace;
    return std::make_unique<SampledTrace>(std::move(trace), share_, whole_);
  };
  if (rereads) {
    playable_.emplace(opener, from_pipe, on_progress);
  } else {
    only_read_ = opener();
    if (!from_pipe) reopen_ = opener;
  }
  info_ = rereads ? playable_->info() : only_read_->info();
  rows_ = rereads && playable_->was_sparse() ? scaled_up(info_.rows()) : info_.rows();
}

std::unique_ptr<Trace> Sample::open() {
  return playable_ ? playable_->open() : std::move(only_read_);
}

std::unique_ptr<Trace> Sample::preview() {
  if (playable_) return playable_->open();
  return reopen_ ? reopen_() : nullptr;
}

std::uint64_t Sample::scaled_up(std::uint64_t count) const {
  return share_ == 1 ? count : std::llround(static_cast<double>(count) / share_);
}

Totals Sample::scaled_up(const Totals& sampled) const {
  if (share_ == 1) return sampled;
  return {whole_.batches, whole_.keys, std::min(whole_.keys, scaled_up(sampled.distinct))};
}

std::size_t Sample::least_capacity() const {
  constexpr std::size_t kLeastSampledRows = 256;
  return share_ == 1 ? 1 : scaled_up(kLeastSampledRows);
}

Run Sample::scaled_down(Run run) const {
  if (share_ == 1) return run;
  require(run.capacity >= least_capacity(), "this --sample is too small for a capacity of ",
          run.capacity, " rows; take a larger share, or at least ", least_capacity(), " rows");
  const double rows = static_cast<double>(run.capacity) * share_;
  run.capacity = run.policy.family == Policy::Family::hotrow ? std::llround(rows / kWays) * kWays
                                                             : std::llround(rows);
  return run;
}

}  // namespace hotrow::sweep
