#pragma once

#include "cache/rig.hpp"

namespace hotrow::test {

/// A ticket with its buffers.
struct Request {
  Request(Session& session, const KeyList& batch)
      : keys(session.array(batch)),
        rows(session.row_array(Values(batch.size(), kUntouched))),
        ticket(session.context().start(keys.span())) {}

  Values commit(Session& on) {
    on.context().commit_find(ticket, on.rows_in(rows));
    on.context().wait();
    return on.read_rows(rows);
  }

  Array<std::int64_t> keys;
  Array<float> rows;
  Ticket ticket;
};

}  // namespace hotrow::test
