#include "hotrow/memory/cores.hpp"

#include <sched.h>
#include <unistd.h>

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

/// The folders of the process's groups (v1 or v2) for a controller, and of their ancestors.
std::vector<std::filesystem::path> cgroups_of(const std::string& controller,
                                              const std::filesystem::path& root) {
  std::vector<std::filesystem::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string name;
  while (std::getline(memberships, hierarchy, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, name)) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos)
      continue;
    // A container often mounts its own group as the root.
    std::filesystem::path group = root / "sys/fs/cgroup" / (unified ? "" : controller);
    groups.push_back(group);
    for (const auto& part : std::filesystem::path(name).relative_path())
      groups.push_back(group /= part);
  }
  return groups;
}

}  // namespace

std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  for (const std::filesystem::path& group : cgroups_of("cpu", root)) {
    const auto quota = quota_of(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

std::size_t memory_limit(const std::filesystem::path& root) {
  std::size_t tightest = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : cgroups_of("memory", root)) {
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      std::size_t bytes = 0;
      if (std::ifstream(group / file) >> bytes) tightest = std::min(tightest, bytes);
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
