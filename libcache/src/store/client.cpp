#include "store/client.hpp"

#include <algorithm>
#include <optional>
#include <thread>
#include <tuple>

namespace hotrow::store {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kCommandBytes = 64 << 10;
constexpr std::size_t kWindowBytes = 2 << 20;
constexpr unsigned kMostRedirects = 24;

/// The server has not run the command, and expects to be able to soon.
bool is_passing(std::string_view error) {
  return error.starts_with("CLUSTERDOWN ") || error.starts_with("LOADING ") ||
         error.starts_with("MASTERDOWN ") || error.starts_with("BUSY ") ||
         error.starts_with("NOREPLICAS ");
}

/// A write has reached a replica, and changed nothing. Redis 6 wraps the error of a script.
bool is_read_only(std::string_view error) {
  return error.starts_with("READONLY ") || error.find(" -READONLY ") != std::string_view::npos;
}

bool can_join(const Item& first, const Item& next) {
  return !first.alone && !next.alone && !first.is_query && !next.is_query &&
         first.slot == next.slot;
}

/// From `MOVED SLOT HOST:PORT` or its like. An empty host is the sender's.
Address redirect_target(std::string_view error, const Address& sender) {
  const std::string_view target = error.substr(error.rfind(' ') + 1);
  const std::size_t colon = target.rfind(':');
  if (colon == std::string_view::npos) fail_at(sender, error);
  Address address{colon == 0 ? sender.host : std::string(target.substr(0, colon))};
  std::from_chars(target.begin() + colon + 1, target.end(), address.port);
  return address;
}

/// Sends each item once, to all nodes at a time, and sorts out what must be sent again.
class Round {
 public:
  Round(const KeyedCommand& command, std::vector<Address>& detours)
      : command_(command),
        detours_(detours),
        keys_in_command_(
            std::clamp<std::size_t>(kCommandBytes / command.bytes_per_key, 1, command.most_keys)) {}

  void run(std::vector<Item>& items, const SlotMap& map, Session& session) {
    plan(items, map);
    const std::size_t mean_bytes = command_.bytes_per_key * items.size() / request_count_;
    session.exchange(lanes_, {[&](std::size_t lane, std::string& out) { write(lane, out); },
                              [&](std::size_t lane, Reply reply) { return read(lane, *reply); },
                              std::max<std::size_t>(kWindowBytes / mean_bytes, 2)});
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      if (lanes_[lane].answered < lanes_[lane].requests) give_up(lane);
    }
  }

  std::vector<Item> again;
  /// The last node that failed, and how.
  std::optional<std::pair<Address, std::string>> failure;
  /// A node that has said that a slot moved, and so has a newer map.
  std::optional<Address> informed;
  std::vector<Address> replicas;

 private:
  struct Queue {
    std::vector<Items> requests;
    bool asking_answered = false;
  };

  void plan(std::vector<Item>& items, const SlotMap& map) {
    if (!map.owners.empty()) std::ranges::sort(items, {}, &Item::slot);
    std::vector<Address> nodes = map.nodes;
    for (auto first = items.begin(); first != items.end(); ++request_count_) {
      auto end = first + 1;
      while (end != items.end() && can_join(*first, *end) &&
             static_cast<std::size_t>(end - first) < keys_in_command_) {
        ++end;
      }
      std::size_t lane = map.owners.empty() ? 0 : map.owners[first->slot];
      if (first->detour != Item::kOwner) lane = index_in(nodes, detours_[first->detour]);
      queues_.resize(nodes.size());
      queues_[lane].requests.emplace_back(first, end);
      first = end;
    }
    for (std::size_t lane = 0; lane < nodes.size(); ++lane) {
      lanes_.push_back({nodes[lane], queues_[lane].requests.size()});
    }
  }

  const Query* query_of(Items items) const {
    return items.front().is_query ? &command_.queries[items.front().position] : nullptr;
  }

  void write(std::size_t lane, std::string& out) const {
    const Items items = queues_[lane].requests[lanes_[lane].sent];
    if (items.front().asking) append_command(out, {"ASKING"});
    if (const Query* query = query_of(items)) {
      out += query->command;
    } else {
      command_.write(items, out);
    }
  }

  bool read(std::size_t lane, const redisReply& reply) {
    Queue& queue = queues_[lane];
    const Items items = queue.requests[lanes_[lane].answered];
    const Address& node = lanes_[lane].address;
    queue.asking_answered = items.front().asking && !queue.asking_answered;
    if (queue.asking_answered) return false;
    const Query* query = query_of(items);
    const bool optional = query != nullptr ? query->optional : command_.optional;
    if (reply.type != REDIS_REPLY_ERROR || (optional && is_refusal(reply))) {
      query != nullptr ? query->read(reply) : command_.read(items, reply);
      return true;
    }
    const std::string_view error = text_of(reply);
    if (error.starts_with("MOVED ") || error.starts_with("ASK ")) {
      const bool asking = error.starts_with("ASK ");
      if (!asking) informed = node;
      resend(items, {.detour = index_in(detours_, redirect_target(error, node)),
                     .asking = asking,
                     .alone = true});
    } else if (error.starts_with("TRYAGAIN ")) {
      resend(items, {.alone = true});
    } else if (is_passing(error) || is_read_only(error)) {
      if (is_read_only(error)) index_in(replicas, node);
      failure = {node, error_of(reply)};
      resend(items, {});
    } else {
      fail_at(node, error_of(reply));
    }
    return true;
  }

  void give_up(std::size_t index) {
    const Lane& lane = lanes_[index];
    if (!command_.repeatable && lane.sent > lane.answered) {
      fail_at(lane.address, lane.error +
                                "; some of the rows may have been changed, so the command "
                                "is not sent again");
    }
    failure = {lane.address, lane.error};
    for (const Items items : std::span(queues_[index].requests).subspan(lane.answered)) {
      resend(items, {});
    }
  }

  void resend(Items items, Item how) {
    for (const Item& item : items) {
      how.position = item.position;
      how.slot = item.slot;
      how.is_query = item.is_query;
      again.push_back(how);
    }
  }

  const KeyedCommand& command_;
  std::vector<Address>& detours_;
  std::size_t keys_in_command_;
  std::size_t request_count_ = 0;
  std::vector<Queue> queues_;
  std::vector<Lane> lanes_;
};

StoreOptions checked(StoreOptions options) {
  require(options.timeout > 0ms && options.timeout <= 1h, "timeout must be from 1 ms to an hour");
  require(!options.max_age || (*options.max_age > 0ms && *options.max_age <= 1'000'000s),
          "max_age must be from 1 ms to a million seconds");
  return options;
}

}  // namespace

Client::Client(const StoreOptions& options)
    : options_(checked(options)),
      layout_(options.table),
      tls_(make_tls_context(options)),
      topology_({options.host, options.port}, *idle_.emplace_back(new_session())) {}

std::unique_ptr<Session> Client::new_session(Session::OnPush on_push) const {
  return std::make_unique<Session>(options_, tls_, std::move(on_push));
}

std::unique_ptr<Session> Client::take_session() {
  const std::scoped_lock lock(idle_mutex_);
  if (idle_.empty()) return new_session();
  std::unique_ptr<Session> session = std::move(idle_.back());
  idle_.pop_back();
  return session;
}

std::vector<Item> Client::items_of(std::span<const std::int64_t> keys, HitMask skipped) const {
  const bool is_cluster = !topology_.map()->owners.empty();
  std::vector<Item> items;
  items.reserve(keys.size() + 1);  // And a query.
  for (std::uint32_t position = 0; position < keys.size(); ++position) {
    if (!skipped.empty() && mask_bit(skipped.data, position)) continue;
    items.push_back({position, is_cluster ? layout_.slot_of(keys[position]) : std::uint16_t{0}});
  }
  return items;
}

void Client::run(std::vector<Item> items, const KeyedCommand& command) {
  for (std::uint32_t i = 0; i < command.queries.size(); ++i) {
    items.push_back({.position = i, .slot = command.queries[i].slot, .is_query = true});
  }
  std::unique_ptr<Session> session = take_session();
  std::vector<Address> detours;
  for (unsigned failures = 0, redirects = 0; !items.empty();) {
    Round round(command, detours);
    round.run(items, *topology_.map(), *session);
    items = std::move(round.again);
    if (items.empty()) break;
    for (const Address& node : detours) topology_.note_detour(node);
    for (const Address& node : round.replicas) session->close(node);
    topology_.failovers += round.replicas.size();
    if (round.failure) {
      if (!command.retries || failures == options_.retries) {
        fail_at(round.failure->first, round.failure->second);
      }
      std::this_thread::sleep_for(std::min(50ms * (1 << std::min(failures++, 5U)), 1000ms));
    } else if (++redirects > kMostRedirects) {
      throw SourceError("the store's nodes keep redirecting; they disagree on who owns a slot");
    } else if (redirects > 2) {
      std::this_thread::sleep_for(5ms * redirects);  // Lets the nodes come to agree.
    }
    if (!round.failure && !round.informed) continue;
    try {
      topology_.refresh(*session, round.informed ? &*round.informed : nullptr);
    } catch (const SourceError&) {
      session = new_session();  // The old map serves the next round, which reports what is wrong.
    }
  }
  const std::scoped_lock lock(idle_mutex_);
  idle_.push_back(std::move(session));
}

}  // namespace hotrow::store
