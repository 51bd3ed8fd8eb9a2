#include "hostsim/fuzz/fuzz.hpp"

#include <algorithm>
#include <future>
#include <map>
#include <mutex>

#include "hostsim/fuzz/recycling_allocator.hpp"
#include "hostsim/fuzz/tiers_case.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

using Clock = std::chrono::steady_clock;

/// How a seed's case is run, and how its mismatch becomes a failure to report.
struct CaseKind {
  std::function<CaseOutcome(std::uint64_t seed, const FuzzTarget&)> run;
  std::function<FuzzFailure(std::uint64_t seed, const Mismatch&, const FuzzTarget&)> failure;
};

class Campaign {
 public:
  Campaign(const FuzzOptions& options, const CaseKind& kind) : options_(options), kind_(kind) {}

  void work() {
    const auto allocator = std::make_shared<RecyclingAllocator>();
    FuzzTarget target = options_.target;
    if (!target.allocator) target.allocator = allocator;
    while (const auto seed = take_seed()) {
      try {
        CaseOutcome outcome = run(*seed, target);
        if (!outcome.mismatch && allocator->bytes_in_use() != 0) {
          outcome.mismatch = {outcome.steps,
                              concat(allocator->bytes_in_use(), " bytes were never freed")};
        }
        count(*seed, outcome);
        if (outcome.mismatch) add_failure(kind_.failure(*seed, *outcome.mismatch, target));
      } catch (const std::exception& error) {
        const std::scoped_lock lock(mutex_);
        aborted_ = true;
        refuse("the case of seed ", *seed, " cannot run: ", error.what());
      }
    }
  }

  void report() {
    const std::scoped_lock lock(mutex_);
    if (options_.on_progress) options_.on_progress(result_.cases);
    for (const auto& [seed, start] : running_) {
      if (options_.on_stall && Clock::now() - start > options_.patience) options_.on_stall(seed);
    }
  }

  FuzzResult result() && {
    std::ranges::sort(result_.failures, {},
                      [](const FuzzFailure& each) { return each.fuzz_case.seed; });
    return std::move(result_);
  }

 private:
  CaseOutcome run(std::uint64_t seed, const FuzzTarget& target) const {
    try {
      return kind_.run(seed, target);
    } catch (const GpuError& error) {
      return {.mismatch = Mismatch{0, concat("making the table: ", error.what())}};
    }
  }

  std::optional<std::uint64_t> take_seed() {
    const std::scoped_lock lock(mutex_);
    if (aborted_ || started_ == options_.cases || failed_ >= options_.most_failures)
      return std::nullopt;
    const std::uint64_t seed = options_.first_seed + started_++;
    running_[seed] = Clock::now();
    return seed;
  }

  void count(std::uint64_t seed, const CaseOutcome& outcome) {
    const std::scoped_lock lock(mutex_);
    ++result_.cases;
    result_.steps += outcome.steps;
    result_.keys += outcome.keys;
    if (!outcome.mismatch) running_.erase(seed);
    failed_ += outcome.mismatch ? 1 : 0;
  }

  void add_failure(FuzzFailure failure) {
    const std::scoped_lock lock(mutex_);
    running_.erase(failure.fuzz_case.seed);
    result_.failures.push_back(std::move(failure));
  }

  const FuzzOptions& options_;
  const CaseKind& kind_;
  std::mutex mutex_;
  std::uint64_t started_ = 0;
  std::size_t failed_ = 0;
  bool aborted_ = false;
  std::map<std::uint64_t, Clock::time_point> running_;
  FuzzResult result_;
};

FuzzResult run_campaign(const FuzzOptions& options, const CaseKind& kind) {
  if (options.target.engine == EngineKind::gpu) require_gpu(0);
  Campaign campaign(options, kind);
  std::vector<std::future<void>> workers(options.jobs);
  for (auto& worker : workers) worker = std::async(std::launch::async, [&] { campaign.work(); });
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready)
      campaign.report();
    worker.get();
  }
  return std::move(campaign).result();
}

}  // namespace

FuzzResult fuzz_cache(const FuzzOptions& options) {
  const auto run = [&](std::uint64_t seed, const FuzzTarget& target) {
    const FuzzCase fuzz_case = generate_fuzz_case(seed, options.override_config);
    CaseOutcome outcome{.steps = fuzz_case.steps.size(),
                        .mismatch = run_fuzz_case(fuzz_case, target)};
    for (const FuzzStep& planned : fuzz_case.steps) outcome.keys += planned.step.keys.size();
    return outcome;
  };
  const auto shrunk = [&](std::uint64_t seed, const Mismatch& mismatch, const FuzzTarget& target) {
    return shrink({generate_fuzz_case(seed, options.override_config), mismatch}, target);
  };
  return run_campaign(options, {run, shrunk});
}

FuzzResult fuzz_tiers(const FuzzOptions& options) {
  const auto by_seed = [](std::uint64_t seed, const Mismatch& mismatch, const FuzzTarget&) {
    return FuzzFailure{{.seed = seed}, mismatch};
  };
  return run_campaign(options, {run_tiers_case, by_seed});
}

}  // namespace hotrow
