#include "hotrow/memory/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "hotrow/spec/portable.hpp"

namespace hotrow {
namespace {

/// No limit reads as `max` in v2 and as -1 in v1.
std::optional<double> quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string name;
  while (std::getline(memberships, hierarchy, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, name)) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const auto mount = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container often mounts its own group as the root, which the walk upwards also reaches.
    for (auto group = std::filesystem::path(name).relative_path();; group = group.parent_path()) {
      const auto quota = quota_of(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  cpu_set_t allowed;
  double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : static_cast<int>(std::thread::hardware_concurrency());
  cores = std::min(cores, cgroup_cpu_quota().value_or(cores));
  return std::max(1, static_cast<int>(cores));
}

void share_among_cores(std::size_t count, std::size_t least_share,
                       const std::function<void(std::size_t, std::size_t)>& work) {
  if (count <= least_share) return work(0, count);
  const std::size_t share =
      std::max(least_share, divide_rounding_up<std::size_t>(count, usable_cores()));
  std::vector<std::future<void>> others;
  for (std::size_t first = share; first < count; first += share)
    others.push_back(
        std::async(std::launch::async, std::cref(work), first, std::min(first + share, count)));
  work(0, share);
  for (std::future<void>& other : others) other.get();
}

}  // namespace hotrow
