#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>

namespace hotrow {

/// Cores that this process can keep busy, given its CPU affinity and cgroup quota. At least 1.
int usable_cores();

/// Cuts [0, count) into a share for each usable core, of at least `least_share`, and calls
/// `work(first, end)` for all at once. Throws what the first share to fail threw.
void share_among_cores(std::size_t count, std::size_t least_share,
                       const std::function<void(std::size_t, std::size_t)>& work);

/// The tightest CPU quota, in cores, of the process's cgroups (v1 or v2) and their ancestors.
/// `proc` and `sys` are looked for under `root`.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

/// The machine's memory in bytes or, if less, the tightest limit of those cgroups.
std::size_t memory_limit(const std::filesystem::path& root = "/");

}  // namespace hotrow
