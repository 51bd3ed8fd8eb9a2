#include "store/session.hpp"

#include <poll.h>

#include <algorithm>

namespace hotrow::store {
namespace {

/// Small, so that the server starts early and all nodes get their turn.
constexpr std::size_t kOutboxBytes = 32 << 10;

}  // namespace

/// A lane while it runs.
struct Session::Flow {
  std::size_t index;
  Lane& lane;
  /// Null once it has failed.
  Connection* connection = nullptr;
  Clock::time_point deadline;

  bool is_owed() const { return connection != nullptr && lane.answered < lane.requests; }
  bool can_write(const Pipeline& pipeline) const {
    return connection->is_logged_in() &&
           lane.sent < std::min(lane.requests, lane.answered + pipeline.window);
  }
};

Connection& Session::open(const Address& address) {
  // A listener must learn of a lost connection; for others, one that closed while idle is no fault.
  if (const auto known = connections_.find(address); known != connections_.end() && !on_push_) {
    pollfd idle{known->second.socket(), POLLIN, 0};
    if (idle.fd < 0 || poll(&idle, 1, 0) != 0) connections_.erase(known);
  }
  return connections_.try_emplace(address, address, options_, tls_).first->second;
}

void Session::fail(Flow& flow, const std::string& cause) {
  flow.lane.error = cause;
  flow.connection = nullptr;
  connections_.erase(flow.lane.address);
}

void Session::feed(Flow& flow, const Pipeline& pipeline) {
  std::string& outbox = flow.connection->outbox();
  for (; outbox.size() < kOutboxBytes && flow.can_write(pipeline); ++flow.lane.sent) {
    pipeline.write(flow.index, outbox);
  }
  try {
    if (flow.connection->send()) flow.deadline = Clock::now() + options_.timeout;
  } catch (const SourceError& error) {
    fail(flow, error.what());
  }
}

void Session::drain(Flow& flow, const Pipeline& pipeline) {
  for (bool has_read = false;; has_read = true) {
    Reply reply;
    try {
      if (!has_read && flow.connection->receive()) flow.deadline = Clock::now() + options_.timeout;
      reply = flow.connection->next_reply();
    } catch (const SourceError& error) {
      return fail(flow, error.what());
    }
    if (!reply) return;
    if (reply->type == REDIS_REPLY_PUSH) {
      if (on_push_) on_push_(*reply);
    } else if (flow.lane.answered == flow.lane.sent) {
      return fail(flow, "it answered a command that was not sent");
    } else if (pipeline.read(flow.index, std::move(reply))) {
      ++flow.lane.answered;
    }
  }
}

void Session::exchange(std::span<Lane> lanes, const Pipeline& pipeline,
                       std::chrono::milliseconds listen) {
  std::vector<Flow> flows;
  for (Lane& lane : lanes) {
    Flow& flow = flows.emplace_back(Flow{flows.size(), lane});
    try {
      if (lane.requests != 0 || on_push_) flow.connection = &open(lane.address);
    } catch (const SourceError& error) {
      fail(flow, error.what());
    }
    flow.deadline = Clock::now() + options_.timeout;
  }

  const Clock::time_point listen_until = Clock::now() + listen;
  std::vector<pollfd> sockets(flows.size());
  for (;;) {
    Clock::time_point wake = Clock::now() < listen_until ? listen_until : Clock::time_point::max();
    for (Flow& flow : flows) {
      if (flow.is_owed()) feed(flow, pipeline);
      sockets[flow.index] = {flow.connection != nullptr ? flow.connection->socket() : -1, POLLIN,
                             0};
      if (on_push_ && flow.connection == nullptr) return;
      if (!flow.is_owed()) continue;
      wake = std::min(wake, flow.deadline);
      if (flow.connection->is_sending() || flow.can_write(pipeline) ||
          (flow.connection->is_logged_in() && !flow.connection->outbox().empty())) {
        sockets[flow.index].events |= POLLOUT;
      }
    }
    if (wake == Clock::time_point::max()) return;

    // From before the poll, so that a pause of this process is not blamed on a node.
    const Clock::time_point polled = Clock::now();
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(wake - polled).count();
    if (poll(sockets.data(), sockets.size(), std::max<int>(wait, 0)) < 0) continue;
    for (Flow& flow : flows) {
      const int events = sockets[flow.index].revents;
      if ((events & ~POLLOUT) != 0) {
        drain(flow, pipeline);
      } else if (events == 0 && flow.is_owed() && polled >= flow.deadline) {
        fail(flow, concat("no answer within ", options_.timeout.count(), " ms"));
      }
    }
  }
}

std::vector<Reply> Session::call(std::span<const Address> nodes, Words command, bool optional) {
  std::vector<Lane> lanes;
  for (const Address& node : nodes) lanes.push_back({node, 1});
  std::vector<Reply> replies(nodes.size());
  exchange(lanes, {[&](std::size_t, std::string& out) { append_command(out, command); },
                   [&](std::size_t lane, Reply reply) {
                     replies[lane] = std::move(reply);
                     return true;
                   }});
  for (const Lane& lane : lanes) {
    if (!lane.error.empty()) fail_at(lane.address, lane.error);
  }
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    if (optional && is_refusal(*replies[lane])) continue;
    if (replies[lane]->type == REDIS_REPLY_ERROR) fail_at(nodes[lane], error_of(*replies[lane]));
  }
  return replies;
}

}  // namespace hotrow::store
