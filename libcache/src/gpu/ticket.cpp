#include "gpu/ticket.hpp"

#include <atomic>

#include "hotrow/spec/error.hpp"

namespace hotrow::gpu {

std::unique_ptr<ReceiptPool::Receipt> ReceiptPool::take() {
  constexpr std::size_t kSlabFaults = 256;
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Receipt> receipt;
  if (!returned_.empty() && !returned_.front()->graph.expired()) {
    returned_.push_back(std::move(returned_.front()));
    returned_.pop_front();
  } else if (!returned_.empty() && returned_.front()->committed.has_passed()) {
    receipt = std::move(returned_.front());
    returned_.pop_front();
  }
  if (!receipt) {
    if (made_ == slabs_.size() * kSlabFaults)
      slabs_.emplace_back(kSlabFaults, MemorySpace::pinned, setup_.allocator);
    receipt = std::make_unique<Receipt>();
    receipt->fault = slabs_.back().data() + made_++ % kSlabFaults;
  }
  *receipt->fault = {};
  return receipt;
}

void ReceiptPool::give_back(std::unique_ptr<Receipt> receipt) {
  const std::scoped_lock lock(mutex_);
  returned_.push_back(std::move(receipt));
}

GpuTicket::~GpuTicket() {
  if (receipt) receipts_.give_back(std::move(receipt));
  try {
    drop_fetch();
  } catch (const GpuError&) {  // NOLINT(bugprone-empty-catch): the next call reports a lost GPU.
  }
}

void GpuTicket::note_commit(Stream stream, bool is_captured) {
  if (const WorkspacePool::Lease spent = std::move(fetch)) {
    spent->stream = stream;
    if (is_captured) return spent->used.hold_back(stream);
    // Each event delays the caller's stream, so it gets one, and the fetch's stream the others.
    spent->handover.record(stream);
    stream = spent->fetch_stream->get();
    spent->handover.hold_back(stream);
    spent->used.record(stream);
  }
  if (receipt && !is_captured) receipt->committed.record(stream);
}

void GpuTicket::drop_fetch() {
  const WorkspacePool::Lease dropped = std::move(fetch);
  if (!dropped || dropped->capture == 0 || dropped->graph.expired() ||
      Capture(dropped->stream).id() != dropped->capture)
    return;
  // A capture can end only once the fetch has rejoined it, and each replay must start clean.
  dropped->used.hold_back(dropped->stream);
  dropped->workspace.clean(dropped->stream);
}

Fault GpuTicket::await_fault() {
  if (!receipt) return fault;
  const RelaxedCapture relaxed;
  try {
    receipt->committed.wait();
  } catch (const GpuError&) {
    cache_.check_deadlines();
    throw;
  }
  return read_fault(*receipt->fault);
}

Fault read_fault(Fault& reported) {
  const bool is_there =
      std::atomic_ref(reported.kind).load(std::memory_order_acquire) != Fault::Kind::none;
  return is_there ? reported : Fault{};
}

}  // namespace hotrow::gpu
