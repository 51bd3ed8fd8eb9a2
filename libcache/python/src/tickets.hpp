#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <utility>

#include "hotrow/context.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow::python {

namespace nb = nanobind;

/// A point in the work of a caller's stream.
class StreamMark {
 public:
  /// Null stands for a call whose arrays are all on the host, which needs no ordering.
  void move_to(int device_id, std::optional<Stream> stream);
  /// Puts the later work of `stream` after it, unless the start or end of a capture lies between.
  /// Returns whether the two differ in stream or capture.
  bool hold_back(int device_id, std::optional<Stream> stream) const;
  /// From now on, a mark in a capture has passed only once the graph is gone.
  void follow_graph();
  bool has_passed() const;

 private:
  std::optional<OwnedEvent> event_;
  Stream stream_ = nullptr;
  std::uint64_t capture_ = 0;
  std::weak_ptr<void> graph_;
};

class BoundTicket;

/// The tickets of one table. The GIL guards it.
class TicketList {
 public:
  TicketList() = default;
  TicketList(const TicketList&) = delete;
  TicketList& operator=(const TicketList&) = delete;
  ~TicketList();

  /// Has each let go of the cache, which is about to end. No call may be running.
  void detach();

 private:
  friend class BoundTicket;
  std::unordered_set<BoundTicket*> tickets_;
};

/// `hotrow._core.Ticket`: one lookup's fetch and outcome. Python holds its arrays. It outlasts a
/// cache that is made anew, and is then a plain lookup, as it is if it was never started.
class BoundTicket {
 public:
  /// These two need the GIL.
  BoundTicket(TicketList& list, int device_id);
  ~BoundTicket();
  BoundTicket(const BoundTicket&) = delete;
  BoundTicket& operator=(const BoundTicket&) = delete;

  void start(Context& context, std::optional<Stream> stream, const Keys& keys);

  /// Calls `commit(ticket)`. Returns the commit's place if that is not on the stream of the start,
  /// where the arrays were allocated, and otherwise null.
  template <class Commit>
  std::shared_ptr<const StreamMark> commit(Context& context, std::optional<Stream> stream,
                                           const Keys& keys, Commit commit) {
    const std::scoped_lock lock(mutex_);
    const bool has_moved = mark_->hold_back(device_id_, stream);
    Ticket ticket = started_ ? *std::exchange(started_, std::nullopt) : context.start(keys);
    commit(ticket);
    committed_ = std::move(ticket);
    mark_->move_to(device_id_, stream);
    if (!has_moved) return nullptr;
    mark_->follow_graph();
    return mark_;
  }

  /// Puts the later work of `stream` after the commit.
  void join(std::optional<Stream> stream);
  /// Waits for the commit, and throws its DataError.
  void check();

 private:
  friend class TicketList;
  void detach();

  TicketList* list_;
  int device_id_;
  std::mutex mutex_;
  std::optional<Ticket> started_;
  std::optional<Ticket> committed_;
  /// After the start, and then after the commit.
  std::shared_ptr<StreamMark> mark_ = std::make_shared<StreamMark>();
  /// What `check` threw as the cache ended.
  std::exception_ptr outcome_;
};

/// Arrays that are in use on another stream than their own, or in a graph. PyTorch and CuPy would
/// reuse their memory as soon as they were dropped. The GIL guards it.
class HeldArrays {
 public:
  void hold(nb::object arrays, std::shared_ptr<const StreamMark> until);
  /// Drops those whose work has finished.
  void release_finished();

 private:
  std::list<std::pair<nb::object, std::shared_ptr<const StreamMark>>> held_;
};

}  // namespace hotrow::python
