#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/workspace.hpp"

namespace hotrow::gpu {

/// Places in pinned memory to which the commits of tickets report their faults.
class ReceiptPool {
 public:
  struct Receipt {
    Fault* fault;
    /// After the commit, unless that was captured in `graph`.
    OwnedEvent committed;
    std::weak_ptr<void> graph;
  };

  explicit ReceiptPool(const EngineSetup& setup) : setup_(setup) {}

  /// One that shows no fault, and to which no kernel will write.
  std::unique_ptr<Receipt> take();
  void give_back(std::unique_ptr<Receipt> receipt);

 private:
  const EngineSetup& setup_;
  std::mutex mutex_;
  std::vector<Buffer<Fault>> slabs_;
  std::size_t made_ = 0;
  std::deque<std::unique_ptr<Receipt>> returned_;
};

/// A fetch that awaits its commit, and then that commit's outcome.
class GpuTicket final : public EngineTicket {
 public:
  GpuTicket(const DeviceCache& cache, ReceiptPool& receipts) : cache_(cache), receipts_(receipts) {}
  GpuTicket(const GpuTicket&) = delete;
  GpuTicket& operator=(const GpuTicket&) = delete;
  ~GpuTicket() override;

  Fault await_fault() override;

  /// Once the commit is enqueued on `stream`: lets go of the fetch, and marks the commit's end.
  void note_commit(Stream stream, bool is_captured);
  /// Gives up the fetch, if there is one.
  void drop_fetch();

  /// Null if there is no fetch.
  WorkspacePool::Lease fetch;
  Route route;
  /// Null unless the commit reports there.
  std::unique_ptr<ReceiptPool::Receipt> receipt;

 private:
  const DeviceCache& cache_;
  ReceiptPool& receipts_;
};

/// Returns the fault that a kernel has reported, if any.
Fault read_fault(Fault& reported);

}  // namespace hotrow::gpu
