#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "hotrow/memory/fork.hpp"
#include "store/session.hpp"

namespace hotrow::store {

struct SlotMap {
  /// The primaries.
  std::vector<Address> nodes;
  /// For each slot, an index into `nodes`. Empty unless the store is a cluster.
  std::vector<std::uint16_t> owners;
};

/// What is known of the store's nodes, shared by all threads.
class Topology {
 public:
  /// Asks `seed`.
  Topology(Address seed, Session& session);

  std::shared_ptr<const SlotMap> map() const;
  /// Asks one node for the map: `node`, or else each known one in its turn. Throws if that fails.
  void refresh(Session& session, const Address* node = nullptr);

  /// A redirect has named it. One that is importing its first slot is in no map.
  void note_detour(const Address& node);
  void forget_detours();
  /// In order: every node that rows may have been read from.
  std::vector<Address> nodes_in_use() const;

  /// How often a node turned out to be a replica. Its name may then lead to another server.
  std::atomic<std::uint64_t> failovers = 0;

 private:
  void read_map(Session& session, const Address& node);

  Address seed_;
  mutable ForkSafeMutex<> mutex_;
  std::shared_ptr<const SlotMap> map_;
  /// With replicas, which may be all that is left of the nodes in `map_`.
  std::vector<Address> members_;
  std::set<Address> detours_;
  std::size_t turn_ = 0;
};

/// Where `nodes` has `node`; it is appended if it is new.
std::uint16_t index_in(std::vector<Address>& nodes, const Address& node);

}  // namespace hotrow::store
