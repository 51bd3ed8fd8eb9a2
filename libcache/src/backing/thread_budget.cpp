#include "backing/thread_budget.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <string>

namespace hotrow::backing {

void ThreadBudget::set(int most, bool adapts) {
  most_ = most;
  adapts_ = adapts;
  working_ = most;
}

void ThreadBudget::observe_round(double load) {
  constexpr double kSafeLoad = 0.97;
  if (!adapts_) return;
  int before = working();
  easy_rounds_ = load * before < kSafeLoad * (before - 1) ? easy_rounds_ + 1 : 0;
  if (load >= 1) {
    working_.compare_exchange_strong(before, std::min(before + 2, most()));
  } else if (easy_rounds_ == kRoundsBeforeShrinking) {
    easy_rounds_ = 0;
    working_.compare_exchange_strong(before, before - 1);
  }
}

int automatic_threads(int usable_cores, int machine_cores, const std::filesystem::path& root) {
  constexpr int kMostForOneLink = 16;
  // The driver lists the GPUs whatever CUDA_VISIBLE_DEVICES says.
  std::error_code unlisted;
  const std::filesystem::directory_iterator gpus(root / "proc/driver/nvidia/gpus", unlisted);
  const int share = machine_cores / std::max(static_cast<int>(std::distance(gpus, {})), 1);
  return std::clamp(std::min(usable_cores, share) - 1, 0, kMostForOneLink);
}

std::vector<int> cores_near(std::string_view pci_address, const std::filesystem::path& root) {
  std::string name(pci_address);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  std::ifstream list(root / "sys/bus/pci/devices" / name / "local_cpulist");
  std::vector<int> cores;
  for (int first = 0; list >> first;) {  // Such as "0-7,16".
    int last = first;
    if (list.get() == '-') (list >> last).get();
    while (first <= last) cores.push_back(first++);
  }
  return cores;
}

}  // namespace hotrow::backing
