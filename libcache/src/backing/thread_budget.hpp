#pragma once

#include <atomic>
#include <filesystem>
#include <string_view>
#include <vector>

namespace hotrow::backing {

/// How many of the pool's threads work for one cache.
class ThreadBudget {
 public:
  static constexpr int kRoundsBeforeShrinking = 16;

  /// If it `adapts`, only as many of them work as keep ahead of the link.
  void set(int most, bool adapts);
  int most() const { return most_.load(std::memory_order_relaxed); }
  int working() const { return working_.load(std::memory_order_relaxed); }

  /// `load` is the share of a round's time for which the threads had chunks left. One thread goes
  /// after a long run of rounds that would not have missed it, and two return as soon as they fall
  /// behind. For one caller at a time.
  void observe_round(double load);

 private:
  std::atomic<int> most_ = 0;
  std::atomic<int> working_ = 0;
  std::atomic<bool> adapts_ = false;
  int easy_rounds_ = 0;
};

/// One GPU's share of the machine's `machine_cores`, within the `usable_cores` of this process,
/// less one for the application. `proc` is looked for under `root`.
int automatic_threads(int usable_cores, int machine_cores, const std::filesystem::path& root = "/");

/// The cores of the NUMA node of a PCI device, such as "0000:3B:00.0"; none if that is unknown.
std::vector<int> cores_near(std::string_view pci_address, const std::filesystem::path& root = "/");

}  // namespace hotrow::backing
