#include "tiers/change_log.hpp"

#include <tuple>
#include <utility>

namespace hotrow::tiers {

ChangeLog::Read::Read(ChangeLog& log) : log_(log) {
  log_.poll();
  const std::scoped_lock lock(log_.mutex_);
  since_start_.everything = !log_.on_track_;
  log_.reads_.push_back(&since_start_);
}

ChangeLog::Read::~Read() {
  const std::scoped_lock lock(log_.mutex_);
  std::erase(log_.reads_, &since_start_);
}

Changes ChangeLog::Read::changes() const {
  log_.poll();
  const std::scoped_lock lock(log_.mutex_);
  return since_start_;
}

void ChangeLog::Read::admit(const Use& insert) {
  const std::scoped_lock turn(log_.turn_);
  {
    const std::scoped_lock lock(log_.mutex_);
    std::erase(log_.reads_, &since_start_);
  }
  insert(since_start_);
}

ChangeLog::ChangeLog(RowSource& source, std::size_t most_keys)
    : source_(source), most_keys_(most_keys), watch_(source.watch(*this)) {}

void ChangeLog::forget_parent() {
  std::ignore = watch_.release();  // Its destructor would wait for a thread that is not here.
  forked_ = true;
  everything_changed();
  reads_.clear();  // They belong to the parent's threads.
}

void ChangeLog::poll() {
  if (!forked_ && !(watch_ && watch_->is_due())) return;
  const std::scoped_lock turn(turn_);
  if (forked_) {
    on_track_ = true;
    watch_ = source_.watch(*this);
    forked_ = false;
  }
  if (watch_ && watch_->is_due()) watch_->poll();
}

void ChangeLog::note(std::span<const std::int64_t> keys, bool everything) {
  const auto add_to = [&](Changes& changes) {
    if (changes.everything || everything || changes.keys.size() + keys.size() > most_keys_) {
      changes = {.everything = true};
    } else {
      changes.keys.insert(changes.keys.end(), keys.begin(), keys.end());
    }
  };
  const std::scoped_lock lock(mutex_);
  add_to(pending_);
  for (Changes* read : reads_) add_to(*read);
  ++reported_;
}

void ChangeLog::changed(std::span<const std::int64_t> keys) {
  if (!keys.empty()) note(keys, false);
}

void ChangeLog::everything_changed() { note({}, true); }

void ChangeLog::lost_track() {
  if (on_track_.exchange(false)) everything_changed();
}

void ChangeLog::on_track() { on_track_ = true; }

void ChangeLog::catch_up(const Use& erase) {
  poll();
  const std::uint64_t due = reported_;
  if (erased_ >= due) return;
  const std::scoped_lock turn(turn_);
  if (erased_ >= due) return;
  std::unique_lock lock(mutex_);
  const Changes changes = std::exchange(pending_, {});
  const std::uint64_t taken = reported_;
  lock.unlock();
  try {
    erase(changes);
  } catch (...) {
    everything_changed();
    throw;
  }
  erased_ = taken;
}

}  // namespace hotrow::tiers
