#include "store/watcher.hpp"

#include <algorithm>
#include <utility>

namespace hotrow::store {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
/// A silent node, a new slot map or header and a swap of databases are noticed at a heartbeat.
constexpr unsigned kTicksInHeartbeat = 10;

/// From a line like `cmdstat_swapdb:calls=2,usec=9`.
std::string swap_count_in(std::string_view statistics) {
  statistics.remove_prefix(std::min(statistics.find("cmdstat_swapdb:"), statistics.size()));
  return std::string(statistics.substr(0, statistics.find(',')));
}

}  // namespace

Watcher::Watcher(std::shared_ptr<Client> client, std::shared_ptr<Freshness> freshness,
                 ChangeListener& listener)
    : client_(std::move(client)), freshness_(std::move(freshness)), listener_(listener) {
  subscribe();
  subscription_.emplace(*freshness_);
  thread_ = std::thread([this] { run(); });
}

Watcher::~Watcher() {
  stopping_ = true;
  thread_.join();
}

void Watcher::subscribe() {
  session_ = client_->new_session([this](const redisReply& push) { take_push(push); });
  nodes_ = client_->topology().nodes_in_use();
  failovers_ = client_->topology().failovers;
  const std::vector<Reply> replies = session_->call(
      nodes_, {"CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", client_->layout().prefix()}, true);
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!is_refusal(*replies[i]) || client_->options().max_age) continue;
    fail_at(nodes_[i], concat("it refuses CLIENT TRACKING, by which changes are reported (",
                              error_of(*replies[i]),
                              "); add max_age_ms to the URL to bound a cached row's age instead"));
  }
  may_ask_info_ = true;
  read_statistics();
}

bool Watcher::read_statistics() {
  if (!may_ask_info_) return false;
  for (const Reply& info : session_->call(nodes_, {"INFO", "keyspace"}, true)) {
    freshness_->note_keyspace(*info);
    if (is_refusal(*info)) may_ask_info_ = false;
  }
  // A cluster cannot swap.
  if (!may_ask_info_ || session_->is_cluster(nodes_.front())) return false;
  const std::string count =
      swap_count_in(text_of(*session_->call(nodes_, {"INFO", "commandstats"}, true).front()));
  return std::exchange(swap_count_, count) != count;
}

void Watcher::take_push(const redisReply& push) {
  if (text_of(element(push, 0)) != "invalidate") return;
  const redisReply& names = element(push, 1);
  if (names.type == REDIS_REPLY_NIL) throw SourceError("the store was flushed");
  keys_.clear();
  for (std::size_t i = 0; i < names.elements; ++i) {
    if (const auto key = client_->layout().key_of(text_of(element(names, i))))
      keys_.push_back(*key);
  }
  listener_.changed(keys_);
}

void Watcher::follow() {
  Topology& topology = client_->topology();
  std::vector<Lane> lanes;
  lanes.reserve(nodes_.size());
  for (const Address& node : nodes_) lanes.push_back({node});
  for (std::size_t tick = 1; !stopping_; ++tick) {
    session_->exchange(lanes, {}, kTick);
    for (const Lane& lane : lanes) {
      if (!lane.error.empty()) fail_at(lane.address, lane.error);
    }
    if (tick % kTicksInHeartbeat == 0) {
      session_->call(nodes_, {"PING"});
      topology.refresh(*session_, &nodes_[tick / kTicksInHeartbeat % nodes_.size()]);
      freshness_->poll_header();
      if (read_statistics()) return;
    }
    if (topology.failovers != failovers_) return;
    if (!std::ranges::includes(nodes_, topology.nodes_in_use())) return;
  }
}

void Watcher::run() {
  for (bool on_track = true; !stopping_; on_track = false) {
    try {
      if (!on_track) {
        client_->topology().refresh(*client_->new_session());
        subscribe();
        listener_.on_track();
      }
      follow();
      if (!stopping_) listener_.lost_track();
    } catch (const std::exception&) {
      // Lookups report what is wrong with the store; until it is right, nothing is cached.
      listener_.lost_track();
      session_.reset();
      client_->topology().forget_detours();
      std::this_thread::sleep_for(kTick);
    }
  }
}

}  // namespace hotrow::store
