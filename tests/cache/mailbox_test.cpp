#include <doctest/doctest.h>

#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

#include "gpu/host_threads.hpp"
#include "gpu/layout.hpp"
#include "hotrow/memory/buffer.hpp"

namespace hotrow::test {
namespace {

using gpu::Announcement;
using gpu::Job;
using gpu::PostedId;

/// Host threads, with this thread in the kernel's part. Row `i` of the table is the number `i`.
class PostOffice {
 public:
  static constexpr std::uint32_t kChunkRows = 4;

  PostOffice() {
    std::iota(table_.begin(), table_.end(), 0);
    std::memset(memory_.data(), 0, memory_.size());
    threads_.set_count(2, false);
  }

  void open(std::uint64_t round) {
    round_ = round;
    threads_.expect_operation();
    count(Announcement::kUncounted);
  }
  void post(std::uint32_t place, RowId id) const {
    std::atomic_ref(mailbox_.ids[place].word) = PostedId::of(round_, id).word;
  }
  void count(std::uint32_t rows) const {
    std::atomic_ref(mailbox_.header->announcement.word) =
        Announcement{round_, Job::read, rows}.word();
  }
  void close() const {
    count(0);
    ++std::atomic_ref(mailbox_.header->finished.word);
  }

  /// Waits for a chunk's first `rows` rows.
  std::vector<std::uint64_t> receive(std::uint32_t chunk, std::uint32_t rows) const {
    while (gpu::read(mailbox_.done[chunk]) != round_) std::this_thread::yield();
    const auto* first =
        reinterpret_cast<std::uint64_t*>(mailbox_.inbox) + std::size_t{chunk} * kChunkRows;
    return {first, first + rows};
  }

 private:
  std::vector<std::uint64_t> table_ = std::vector<std::uint64_t>(100);
  EngineSetup setup_{.config = {.row_size_in_bytes = sizeof(std::uint64_t),
                                .uvm_num_rows = table_.size(),
                                .kernel_mode_type = KernelMode::pipelined,
                                .kernel_mode_value = kChunkRows},
                     .backing = {{.rows = rows_of(host_span(table_), 1)}}};
  Buffer<std::byte> memory_{gpu::mailbox_layout(setup_).bytes, MemorySpace::host};
  gpu::MailboxRef mailbox_ = gpu::mailbox_layout(setup_, memory_.data()).ref;
  gpu::HostThreads threads_{setup_, mailbox_};
  std::uint64_t round_ = 0;
};

using Numbers = std::vector<std::uint64_t>;

TEST_CASE("host threads serve a full chunk before the round is counted, and the rest after") {
  PostOffice office;
  office.open(1);
  for (const std::uint32_t place : {5, 3, 1, 4, 0, 2}) office.post(place, 10 + place);
  CHECK(office.receive(0, 4) == Numbers{10, 11, 12, 13});
  office.count(6);
  CHECK(office.receive(1, 2) == Numbers{14, 15});
  office.close();
}

TEST_CASE("host threads take no id of an earlier round, also when the round's bits wrap") {
  constexpr std::uint64_t kWrap = std::uint64_t{1} << (64 - PostedId::kIdBits);
  PostOffice office;
  for (std::uint64_t round = kWrap - 20; round < kWrap + 20; ++round) {
    office.open(round);
    office.count(3);
    for (std::uint32_t place = 0; place < 3; ++place) {
      std::this_thread::yield();
      office.post(place, round % 90 + place);
    }
    CHECK(office.receive(0, 3) == Numbers{round % 90, round % 90 + 1, round % 90 + 2});
    office.close();
  }
}

/// The threads that work after many rounds, if the link needs `needed` of the 15.
int settled_headcount(double needed, int working) {
  gpu::Headcount headcount;
  for (int round = 0; round < 20 * gpu::Headcount::kRoundsBeforeDismissal; ++round)
    working = headcount.after_round(needed / working, working, 15);
  return working;
}

TEST_CASE("the headcount settles just above what the link needs") {
  CHECK(settled_headcount(9.2, 15) == 10);
  CHECK(settled_headcount(9.2, 3) == 10);
  CHECK(settled_headcount(0.1, 15) == 1);
  CHECK(settled_headcount(40, 1) == 15);
}

}  // namespace
}  // namespace hotrow::test
