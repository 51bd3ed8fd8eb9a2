#include <algorithm>
#include <numeric>

#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Sorts units, which are bags if the trace has any and otherwise keys.
class Sorted final : public Source {
 public:
  Sorted(std::unique_ptr<Source> source, const OrderScale& scale) {
    info_ = source->info();
    std::vector<OrderValue> values;
    for (Batch chunk; source->read(chunk);) {
      if (source->order().empty()) continue;
      require(values.empty() || chunk.kind == all_.kind,
              "--order-by cannot join files that hold lists with files that do not");
      all_.kind = chunk.kind;
      for (std::size_t bag = 1; bag < chunk.offsets.size(); ++bag) {
        bag_ends_.push_back(all_.ids.size() + chunk.offsets[bag]);
      }
      append_keys(all_, chunk, 0, chunk.ids.size());
      values.insert(values.end(), source->order().begin(), source->order().end());
    }
    scale.settle(values);
    units_.resize(values.size());
    std::iota(units_.begin(), units_.end(), 0);
    std::ranges::stable_sort(units_, {}, [&](std::size_t unit) { return values[unit]; });
  }

  double progress() const override {
    return static_cast<double>(next_) / static_cast<double>(units_.size());
  }

  bool read(Batch& chunk) override {
    if (next_ == units_.size()) return false;
    start_lookup(chunk, all_.kind);
    if (!bag_ends_.empty()) chunk.offsets.push_back(0);
    for (const std::size_t end = std::min(next_ + kChunkKeys, units_.size()); next_ < end;) {
      const std::size_t unit = units_[next_++];
      if (bag_ends_.empty()) {
        append_keys(chunk, all_, unit, unit + 1);
      } else {
        append_keys(chunk, all_, unit == 0 ? 0 : bag_ends_[unit - 1], bag_ends_[unit]);
        chunk.offsets.push_back(static_cast<std::int64_t>(chunk.ids.size()));
      }
    }
    return true;
  }

 private:
  Batch all_;
  std::vector<std::size_t> bag_ends_;
  std::vector<std::size_t> units_;
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Source> sort_by_order(std::unique_ptr<Source> source, const OrderScale& scale) {
  return std::make_unique<Sorted>(std::move(source), scale);
}

}  // namespace hotrow
