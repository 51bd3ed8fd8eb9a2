#include <doctest/doctest.h>

#include <atomic>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "gpu/host_threads.hpp"
#include "gpu/layout.hpp"
#include "gpu/turnout.hpp"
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

  explicit PostOffice(bool sparing = false) {
    std::iota(table_.begin(), table_.end(), 0);
    std::memset(memory_.data(), 0, memory_.size());
    threads_.set_count(2, sparing);
  }

  /// No thread starts before the first round that `calls_threads`.
  void open(std::uint64_t round, bool calls_threads = true) {
    round_ = round;
    if (calls_threads) threads_.expect_operation();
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

  gpu::HostThreads& threads() { return threads_; }
  gpu::ChunkMover mover() const { return {setup_, mailbox_}; }
  gpu::Parcel parcel(std::uint32_t chunk) const {
    return gpu::Parcel::from(gpu::read(mailbox_.done[chunk]));
  }

  /// Waits for a chunk's first `rows` rows.
  std::vector<std::uint64_t> receive(std::uint32_t chunk, std::uint32_t rows) const {
    while (parcel(chunk).round != round_) std::this_thread::yield();
    const auto* first = reinterpret_cast<std::uint64_t*>(mailbox_.inbox) +
                        std::size_t{parcel(chunk).box} * kChunkRows;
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

TEST_CASE("a thread returns to its own boxes, and a late one gets none of a later round") {
  const PostOffice office;
  gpu::ChunkMover mover = office.mover();
  const auto box_for = [&](std::uint64_t round, std::uint32_t chunk, gpu::BoxCursor& boxes) {
    mover.move(round, Job::read, chunk, 1, boxes);
    REQUIRE(office.parcel(chunk).round == round);
    return office.parcel(chunk).box;
  };
  gpu::BoxCursor first{.home = 7};
  gpu::BoxCursor second{.home = 8};
  for (const std::uint64_t round : {5, 6}) {
    CHECK(box_for(round, round, second) == 8);
    CHECK(box_for(round, 0, first) == 7);
    CHECK(box_for(round, 1, first) == 9);
  }
  gpu::BoxCursor late{.home = 7};
  CHECK(box_for(5, 2, late) == 10);
  mover.move(5, Job::read, 0, 1, late);
  CHECK(office.parcel(0).word() == gpu::Parcel{6, 7}.word());
}

TEST_CASE("a waiting caller serves chunks, and returns though the kernel never ends its round") {
  PostOffice office(true);
  office.open(1, false);
  for (std::uint32_t place = 0; place < 6; ++place) office.post(place, 20 + place);
  office.count(8);
  office.threads().help(1, [] { return true; });
  CHECK(office.receive(0, 4) == Numbers{20, 21, 22, 23});
  CHECK(office.parcel(1).round == 0);
}

TEST_CASE("copies that host threads share arrive whole, also from two callers at once") {
  PostOffice office;
  office.open(1);
  const auto count_wrong_copies = [&](std::uint64_t seed) {
    int wrong = 0;
    for (std::size_t round = 0; round < 100; ++round) {
      Numbers from(mix64(seed + round) % gpu::SharedCopy::kPieceBytes);
      std::iota(from.begin(), from.end(), seed + round);
      Numbers to(from.size() + 1);
      office.threads().copy(std::as_bytes(std::span(from)),
                            reinterpret_cast<std::byte*>(to.data()));
      from.push_back(0);
      wrong += to != from ? 1 : 0;
    }
    return wrong;
  };
  auto other = std::async(std::launch::async, count_wrong_copies, 1000);
  CHECK(count_wrong_copies(1) == 0);
  CHECK(other.get() == 0);
  office.close();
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

TEST_CASE("the turnout ignores threads that wake late, and follows a lasting change both ways") {
  gpu::Turnout turnout;
  const auto is_poor_after = [&](int operations, std::uint32_t moved_of_10000) {
    while (operations-- > 0) turnout = turnout.after(moved_of_10000, 10'000);
    return turnout.is_poor();
  };
  CHECK_FALSE(is_poor_after(100, 8000));
  CHECK_FALSE(is_poor_after(3, 0));
  CHECK(is_poor_after(1000, 2500));
  CHECK(is_poor_after(3, 8000));
  CHECK_FALSE(is_poor_after(10, 6000));
}

}  // namespace
}  // namespace hotrow::test
