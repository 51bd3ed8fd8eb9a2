#include "tickets.hpp"

#include "capture.hpp"

namespace hotrow::python {

void StreamMark::move_to(int device_id, std::optional<Stream> stream) {
  if (!stream) return;
  const DeviceScope device(device_id);
  if (!event_) event_.emplace();
  stream_ = *stream;
  capture_ = capture_id(stream_);
  event_->record(stream_);
}

bool StreamMark::hold_back(int device_id, std::optional<Stream> stream) const {
  if (!stream || !event_) return false;
  if (capture_id(*stream) != capture_) return true;
  if (*stream == stream_) return false;
  const DeviceScope device(device_id);
  event_->hold_back(*stream);
  return true;
}

void StreamMark::follow_graph() {
  if (capture_ != 0) graph_ = watch_graph(stream_);
}

bool StreamMark::has_passed() const {
  if (capture_ != 0) return graph_.expired();
  const MayWait may_wait;
  return !event_ || event_->has_passed();
}

TicketList::~TicketList() {
  detach();
  for (BoundTicket* ticket : tickets_) ticket->list_ = nullptr;
}

void TicketList::detach() {
  for (BoundTicket* ticket : tickets_) ticket->detach();
}

BoundTicket::BoundTicket(TicketList& list, int device_id) : list_(&list), device_id_(device_id) {
  list.tickets_.insert(this);
}

BoundTicket::~BoundTicket() {
  if (list_ != nullptr) list_->tickets_.erase(this);
}

void BoundTicket::start(Context& context, std::optional<Stream> stream, const Keys& keys) {
  started_ = context.start(keys);
  mark_->move_to(device_id_, stream);
}

void BoundTicket::join(std::optional<Stream> stream) {
  const std::scoped_lock lock(mutex_);
  mark_->hold_back(device_id_, stream);
}

void BoundTicket::check() {
  const std::scoped_lock lock(mutex_);
  if (committed_) return committed_->check();
  if (outcome_) std::rethrow_exception(outcome_);
}

void BoundTicket::detach() {
  try {
    if (committed_) committed_->check();
  } catch (const std::exception&) {
    outcome_ = std::current_exception();
  }
  started_.reset();
  committed_.reset();
}

void HeldArrays::hold(nb::object arrays, std::shared_ptr<const StreamMark> until) {
  held_.emplace_back(std::move(arrays), std::move(until));
}

void HeldArrays::release_finished() {
  decltype(held_) finished;  // Dropping an array may let another thread in.
  for (auto next = held_.begin(); next != held_.end();) {
    const auto entry = next++;
    if (entry->second->has_passed()) finished.splice(finished.end(), held_, entry);
  }
}

}  // namespace hotrow::python
