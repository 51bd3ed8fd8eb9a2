#include <doctest/doctest.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "backing/mailbox_server.hpp"
#include "gpu/layout.hpp"
#include "hotrow/memory/buffer.hpp"
#include "support/temporary_folder.hpp"

namespace hotrow::test {
namespace {

using backing::Announcement;
using backing::Delivery;
using backing::Job;
using backing::ThreadBudget;
using backing::ThreadPool;
using Numbers = std::vector<std::uint64_t>;

/// A mailbox, with this thread in the kernel's part. Row `i` of the table is the number `i`.
class Mailbox {
 public:
  static constexpr std::uint32_t kChunkRows = 4;

  explicit Mailbox(ThreadPool& pool) {
    std::iota(table.begin(), table.end(), 0);
    std::memset(memory_.data(), 0, memory_.size());
    budget.set(2, false);
    server.emplace(setup_, ref_, pool, budget);
  }

  void open(std::uint64_t round, Job job, const Numbers& ids, std::uint32_t first = 0) {
    round_ = round;
    for (std::size_t i = 0; i < ids.size(); ++i) std::atomic_ref(ref_.ids[first + i]) = ids[i];
    std::atomic_ref(ref_.header->job) = job;
    std::atomic_ref(ref_.header->first) = first;
    std::atomic_ref(ref_.header->announcement) =
        Announcement{round, static_cast<std::uint32_t>(ids.size())}.word();
  }

  Delivery done(std::uint32_t chunk) const {
    return Delivery::from(std::atomic_ref(ref_.done[chunk].word).load());
  }

  Numbers receive(std::uint32_t chunk) const {
    while (done(chunk).round != round_) std::this_thread::yield();
    const auto* first =
        reinterpret_cast<std::uint64_t*>(ref_.inbox) + std::size_t{done(chunk).box} * kChunkRows;
    return {first, first + done(chunk).rows};
  }

  void send(std::uint32_t chunk, std::uint32_t box, const Numbers& rows) const {
    std::ranges::copy(rows,
                      reinterpret_cast<std::uint64_t*>(ref_.outboxes + box * ref_.outbox_bytes));
    std::atomic_ref(ref_.sent[chunk].word) =
        Delivery{round_, box, static_cast<std::uint32_t>(rows.size())}.word();
  }

  Numbers table = Numbers(100);
  ThreadBudget budget;

 private:
  EngineSetup setup_{.config = {.row_size_in_bytes = sizeof(std::uint64_t),
                                .uvm_num_rows = table.size(),
                                .kernel_mode_type = KernelMode::pipelined,
                                .kernel_mode_value = kChunkRows},
                     .backing = {writable_table(rows_of(host_span(table), 1))}};
  Buffer<std::byte> memory_{gpu::mailbox_layout(setup_, 40).bytes, MemorySpace::host};
  backing::MailboxRef ref_ = gpu::mailbox_layout(setup_, 40, memory_.data()).ref;
  std::uint64_t round_ = 0;

 public:
  std::optional<backing::MailboxServer> server;
};

TEST_CASE("the pool serves several mailboxes, and finds a round of which nobody told it") {
  ThreadPool pool;
  Mailbox first(pool);
  Mailbox second(pool);
  pool.wake(2);
  for (std::uint64_t round = 1; round < 6; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(round));
    first.open(round, Job::read, {10, 11, 12, 13, round, 15});
    second.open(round, Job::read, {20 + round}, 30);
    CHECK(first.receive(0) == Numbers{10, 11, 12, 13});
    CHECK(first.receive(1) == Numbers{round, 15});
    CHECK(second.receive(0) == Numbers{20 + round});
  }
}

TEST_CASE("a thread writes only the rows that were sent, even if the budget has become 0") {
  ThreadPool pool;
  Mailbox mailbox(pool);
  mailbox.budget.set(0, false);
  mailbox.open(1, Job::write, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  CHECK(mailbox.server->serve(0) == 0);
  mailbox.send(0, 3, {91, 92, 93, 94});
  mailbox.send(1, 0, {95});
  CHECK(mailbox.server->serve(1) == 0);
  while (mailbox.server->serve(0) != 0) {
  }
  CHECK(Numbers(mailbox.table.begin(), mailbox.table.begin() + 7) ==
        Numbers{0, 91, 92, 93, 94, 95, 6});
  CHECK(mailbox.done(1).round == 1);
  CHECK(mailbox.done(2).round == 0);
}

TEST_CASE("a thread returns to its own boxes") {
  ThreadPool pool;
  Mailbox mailbox(pool);
  for (const std::uint64_t round : {5, 6}) {
    mailbox.open(round, Job::read, Numbers(12, 1));
    for (const int thread : {1, 0, 1}) CHECK(mailbox.server->serve(thread) == 2);
    CHECK(Numbers{mailbox.done(0).box, mailbox.done(1).box, mailbox.done(2).box} ==
          Numbers{5, 0, 6});
  }
}

TEST_CASE("each part of a shared job runs once, also with two callers at once") {
  ThreadPool pool;
  const auto count_wrong_jobs = [&] {
    int wrong = 0;
    for (std::uint32_t parts = 0; parts < 100; ++parts) {
      std::vector<int> runs(parts);
      pool.share(parts, 3, [&](std::uint32_t part) { ++runs[part]; });
      wrong += runs != std::vector<int>(parts, 1) ? 1 : 0;
    }
    return wrong;
  };
  auto other = std::async(std::launch::async, count_wrong_jobs);
  CHECK(count_wrong_jobs() == 0);
  CHECK(other.get() == 0);
}

TEST_CASE("the budget settles just above what the link needs, and follows a change") {
  ThreadBudget budget;
  const auto settled = [&](double needed) {
    for (int round = 0; round < 20 * ThreadBudget::kRoundsBeforeShrinking; ++round)
      budget.observe_round(needed / budget.working());
    return budget.working();
  };
  budget.set(15, true);
  CHECK(settled(9.2) == 10);
  CHECK(settled(0.1) == 1);
  CHECK(settled(9.2) == 10);
  CHECK(settled(40) == 15);
  budget.set(15, false);
  CHECK(settled(0.1) == 15);
}

TEST_CASE("automatic threads leave room for other GPUs and the application, and find their node") {
  const TemporaryFolder folder;
  const std::filesystem::path root = folder.path("root");
  CHECK(backing::automatic_threads(16, 16, root) == 15);
  CHECK(backing::automatic_threads(1, 64, root) == 0);
  CHECK(backing::automatic_threads(96, 96, root) == 16);
  for (int gpu = 0; gpu < 8; ++gpu)
    std::filesystem::create_directories(root / "proc/driver/nvidia/gpus" / std::to_string(gpu));
  CHECK(backing::automatic_threads(96, 96, root) == 11);
  CHECK(backing::automatic_threads(4, 96, root) == 3);

  const std::filesystem::path device = root / "sys/bus/pci/devices/0000:3b:00.0";
  std::filesystem::create_directories(device);
  std::ofstream(device / "local_cpulist") << "0-2,7,64-65\n";
  CHECK(backing::cores_near("0000:3B:00.0", root) == std::vector{0, 1, 2, 7, 64, 65});
  CHECK(backing::cores_near("0000:00:00.0", root).empty());
}

}  // namespace
}  // namespace hotrow::test
