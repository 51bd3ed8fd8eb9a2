#include "hotrow/ticket.hpp"

#include <utility>

#include "table/faults.hpp"

namespace hotrow {

Ticket::Ticket(std::shared_ptr<TableCore> core, const Keys& keys)
    : core_(std::move(core)),
      keys_(keys.indices),
      table_ends_(keys.table_ends.begin(), keys.table_ends.end()) {}

Ticket::Ticket(Ticket&& other) noexcept = default;

Ticket& Ticket::operator=(Ticket&& other) noexcept {
  Ticket taken(std::move(other));
  std::swap(core_, taken.core_);
  std::swap(engine_, taken.engine_);
  keys_ = taken.keys_;
  table_ends_ = std::move(taken.table_ends_);
  is_committed_ = taken.is_committed_;
  return *this;
}

Ticket::~Ticket() {
  if (core_) core_->dispose(engine_);
}

void Ticket::check() const {
  require(core_ && is_committed_, "a ticket can be checked only once it is committed");
  core_->require_usable();
  throw_if_any(engine_->await_fault(), *core_, false);
}

}  // namespace hotrow
