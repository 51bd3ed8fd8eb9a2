#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "hotrow/spec/operations.hpp"

namespace hotrow {

class EngineTicket;
struct TableCore;

/// A lookup whose missed rows are fetched ahead. `Context::start` makes it, and
/// `Context::commit_find` or `commit_find_and_pool` ends it. One that is destroyed before that has
/// no effect. It keeps its table alive, and is for one thread at a time.
class Ticket {
 public:
  Ticket(Ticket&& other) noexcept;
  Ticket& operator=(Ticket&& other) noexcept;
  ~Ticket();

  /// Waits for the commit, and throws DataError if it met a key out of range or broken offsets. For
  /// a captured commit it does not wait, and speaks of the replays that have finished.
  void check() const;

 private:
  friend class Context;
  Ticket(std::shared_ptr<TableCore> core, const Keys& keys);

  std::shared_ptr<TableCore> core_;
  Indices keys_;
  std::vector<std::size_t> table_ends_;
  std::unique_ptr<EngineTicket> engine_;
  bool is_committed_ = false;
};

}  // namespace hotrow
