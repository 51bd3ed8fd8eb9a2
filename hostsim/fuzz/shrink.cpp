#include <algorithm>
#include <chrono>

#include "hostsim/fuzz/fuzz.hpp"

namespace hotrow {
namespace {

void remove_keys(Step& step, std::size_t first, std::size_t last) {
  const auto close_gap = [&](auto& position) {
    using Position = std::remove_reference_t<decltype(position)>;
    position -= std::clamp<Position>(position, first, last) - static_cast<Position>(first);
  };
  std::ranges::for_each(step.table_ends, close_gap);
  std::ranges::for_each(step.offsets, close_gap);
  step.offsets.erase(std::ranges::unique(step.offsets).begin(), step.offsets.end());
  if (step.hotness == step.keys.size()) step.hotness -= last - first;

  std::vector<std::uint64_t> mask(step.mask.size());
  for (std::size_t from = 0, to = 0; from < 64 * mask.size(); ++from) {
    if (from >= first && from < last) continue;
    mask[to / 64] |= std::uint64_t{mask_bit(step.mask.data(), from)} << (to % 64);
    ++to;
  }
  step.keys.erase(step.keys.begin() + first, step.keys.begin() + last);
  mask.resize(std::min(mask.size(), mask_words(step.keys.size())));
  step.mask = mask;
}

class Shrinker {
 public:
  Shrinker(FuzzFailure failure, const FuzzTarget& target)
      : best_(std::move(failure)), target_(target) {}

  FuzzFailure run() && {
    attempt([](FuzzCase&) {});
    for (int round = 0; round < 2; ++round) {
      remove_pieces([&] { return steps().size(); },
                    [](FuzzCase& smaller, std::size_t first, std::size_t last) {
                      smaller.steps.erase(smaller.steps.begin() + first,
                                          smaller.steps.begin() + last);
                    });
      if (round == 0) simplify_setup();
      for (std::size_t i = 0; i < steps().size(); ++i) simplify_step(i);
    }
    return std::move(best_);
  }

 private:
  const std::vector<FuzzStep>& steps() const { return best_.fuzz_case.steps; }

  /// Keeps the change if the case still fails.
  bool attempt(const std::function<void(FuzzCase&)>& change) {
    if (std::chrono::steady_clock::now() > deadline_) return false;
    FuzzCase candidate = best_.fuzz_case;
    change(candidate);
    try {
      const std::optional<Mismatch> mismatch = run_fuzz_case(candidate, target_);
      if (mismatch) best_ = {std::move(candidate), *mismatch};
      return mismatch.has_value();
    } catch (const std::exception&) {
      return false;  // The change made the case invalid, or an earlier run broke the device.
    }
  }

  /// Tries to remove halves, then quarters and so on, from the end backwards.
  void remove_pieces(const std::function<std::size_t()>& size,
                     const std::function<void(FuzzCase&, std::size_t, std::size_t)>& remove) {
    constexpr std::size_t kMostPieces = 64;
    for (std::size_t piece = std::bit_floor(size()); piece > 0 && size() <= kMostPieces * piece;
         piece /= 2) {
      for (std::size_t last = size(); last > 0; last -= std::min(piece, last)) {
        attempt([&](FuzzCase& smaller) { remove(smaller, last - std::min(piece, last), last); });
      }
    }
  }

  void simplify_setup() {
    const auto reset = [&](auto... fields) {
      (attempt([&](FuzzCase& plainer) { plainer.config.*fields = Config{}.*fields; }), ...);
    };
    reset(&Config::max_modify_size, &Config::count_misses, &Config::disable_uvm_update,
          &Config::uvm_cpu_accumulate, &Config::data_storage_on_host, &Config::modify_on_gpu,
          &Config::kernel_mode_type, &Config::kernel_mode_value, &Config::heuristic,
          &Config::max_batch, &Config::out_of_range);
    attempt([](FuzzCase& plainer) { plainer.config.host_threads = 0; });
    attempt([](FuzzCase& plainer) { plainer.private_stream = false; });
    attempt([](FuzzCase& plainer) { plainer.slow_random_reads = false; });
    attempt([](FuzzCase& plainer) {
      for (FuzzTable& table : plainer.tables) table.shift = table.gap = 0;
    });
    attempt([](FuzzCase& plainer) {
      for (FuzzTable& table : plainer.tables) table.space = MemorySpace::pinned;
    });
  }

  void simplify_step(std::size_t index) {
    const auto change = [&](void (*apply)(FuzzStep&)) {
      attempt([&](FuzzCase& plainer) { apply(plainer.steps[index]); });
    };
    change([](FuzzStep& planned) { planned.joins_next = false; });
    change([](FuzzStep& planned) {
      planned = {planned.step, planned.data_seed, 0, planned.joins_next};
    });
    change([](FuzzStep& planned) { planned.step.captured = false; });
    change([](FuzzStep& planned) { planned.step.ticket = TicketUse::none; });
    change([](FuzzStep& planned) { planned.step.placement = {}; });
    change([](FuzzStep& planned) { planned.step.mask.clear(); });
    const auto remove_in_units = [&](std::size_t unit) {
      remove_pieces([&] { return steps()[index].step.keys.size() / unit; },
                    [&](FuzzCase& smaller, std::size_t first, std::size_t last) {
                      remove_keys(smaller.steps[index].step, first * unit, last * unit);
                    });
    };
    if (steps()[index].step.hotness > 1) remove_in_units(steps()[index].step.hotness);
    remove_in_units(1);
  }

  FuzzFailure best_;
  const FuzzTarget& target_;
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(3);
};

}  // namespace

FuzzFailure shrink(FuzzFailure failure, const FuzzTarget& target) {
  return Shrinker(std::move(failure), target).run();
}

}  // namespace hotrow
