#include "hotrow/memory/cores.hpp"

#include <doctest/doctest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace hotrow {
namespace {

struct FakeRoot {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("hotrow-cores-" + std::to_string(getpid()));

  ~FakeRoot() { std::filesystem::remove_all(path); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((path / file).parent_path());
    std::ofstream(path / file) << text << '\n';
  }
};

TEST_CASE_FIXTURE(FakeRoot, "the tightest cgroup v2 quota on the way to the root counts") {
  CHECK_FALSE(cgroup_cpu_quota(path));
  write("proc/self/cgroup", "0::/pod/server");
  write("sys/fs/cgroup/pod/server/cpu.max", "max 100000");
  CHECK_FALSE(cgroup_cpu_quota(path));
  write("sys/fs/cgroup/cpu.max", "800000 100000");
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000");
  CHECK(cgroup_cpu_quota(path) == 2.5);
}

TEST_CASE_FIXTURE(FakeRoot, "a cgroup v1 quota is found where a container mounts it") {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f");
  write("sys/fs/cgroup/cpu/other/cpu.max", "100 1000");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  CHECK_FALSE(cgroup_cpu_quota(path));
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000");
  CHECK(cgroup_cpu_quota(path) == 3.0);
}

TEST_CASE_FIXTURE(FakeRoot, "the memory limit is the tightest of the machine and the cgroups") {
  const auto limit_with = [&](const std::string& file, const std::string& text) {
    write(file, text);
    return memory_limit(path);
  };
  const std::size_t machine = limit_with("proc/self/cgroup", "4:memory:/docker/1f\n0::/pod/server");
  CHECK(machine > 1 << 20);
  CHECK(limit_with("sys/fs/cgroup/pod/server/memory.max", "max") == machine);
  CHECK(limit_with("sys/fs/cgroup/other/memory.max", "1") == machine);
  CHECK(limit_with("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712") == machine);
  CHECK(limit_with("sys/fs/cgroup/pod/memory.max", "9000") == 9000);
  CHECK(limit_with("sys/fs/cgroup/pod/server/memory.high", "8000") == 8000);
  CHECK(limit_with("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000") == 7000);
}

TEST_CASE("usable cores follow the affinity") {
  int cores = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) cores = usable_cores();
  }).join();
  CHECK(cores == 1);
}

TEST_CASE("work that is shared among cores is done once, and its errors come back") {
  for (const std::size_t count : {0, 1, 7, 1001}) {
    std::vector<int> visits(count);
    share_among_cores(count, 3, [&](std::size_t first, std::size_t end) {
      for (std::size_t item = first; item < end; ++item) ++visits.at(item);
    });
    CHECK(visits == std::vector<int>(count, 1));
  }
  const auto fail_last = [](std::size_t, std::size_t end) {
    if (end == 100) throw std::range_error("last");
  };
  CHECK_THROWS_AS(share_among_cores(100, 1, fail_last), std::range_error);
}

}  // namespace
}  // namespace hotrow
