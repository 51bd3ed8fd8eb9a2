#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "hotrow/memory/device.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/table.hpp"

namespace hotrow::python {

struct CallerStream {
  Stream stream = nullptr;
  /// PyTorch never destroys its streams. CuPy does, so a context must not stay on one.
  bool lasts = true;
};

/// Waits for a caller's stream without ruining a graph capture. A stream that is being captured
/// cannot be waited for, and is left alone.
void wait_for_stream(int device_id, Stream stream);

/// Python callers have streams but no contexts. This keeps a context for each stream, and one for
/// each stream of a captured graph, which may be replayed while anything else runs.
///
/// A forked child must make its own. It may drop its parent's, which are then left untouched.
class Lanes {
 public:
  Lanes() = default;
  explicit Lanes(const Table& table);

  /// Calls `operation(context)` with a context on `caller`'s stream that has room for `keys`. A
  /// call that `waits` has finished when it returns, and so reports its own bad key.
  template <class Operation>
  void run(CallerStream caller, std::size_t keys, bool waits, Operation operation) {
    const Visit visit(*state_, caller, keys, waits);
    operation(visit.lane.context);
    if (waits) visit.lane.context.wait();
  }

  template <class Operation>
  void run_after_all(Operation operation) {
    wait();
    run({}, 0, true, operation);
  }

  /// Waits for every call so far, and throws the first DataError among them and finished replays.
  void wait();

  /// Whether a captured graph may still use the table.
  bool has_graphs() const;

 private:
  struct Lane {
    explicit Lane(const Table& table)
        : home(table.engine() == EngineKind::gpu ? std::make_optional<OwnedStream>()
                                                 : std::nullopt),
          context(table.make_context(home ? home->get() : nullptr)) {}

    /// Where the context stays while it cannot stay on its caller's stream. The other engines have
    /// none, so that they leave the GPU alone.
    std::optional<OwnedStream> home;
    Context context;
    std::mutex context_mutex;
    /// The caller's stream, if the context has stayed on it.
    std::optional<Stream> away;
    /// Whether a call has come since the last wait.
    bool used = false;

    Stream stream = nullptr;
    /// 0 outside graphs.
    std::uint64_t capture = 0;
    /// Expires with the graph and its executable copies.
    std::weak_ptr<void> graph;
  };

  struct State {
    explicit State(const Table& table) : table(table), device_id(table.config().device_id) {}

    Lane& lane_for(Stream stream);
    Lane& add_lane();

    Table table;
    int device_id;
    HomeProcess process;
    std::mutex mutex;
    std::list<Lane> lanes;
  };

  /// After a fork, threads that are gone may hold the mutexes and be halfway through a call.
  struct DeleteUnlessInherited {
    void operator()(State* state) const {
      if (state->process.is_current()) delete state;
    }
  };

  /// Lets this thread wait for the GPU while it, or another thread, captures a graph.
  class MayWait {
   public:
    explicit MayWait(bool needed);
    MayWait(const MayWait&) = delete;
    MayWait& operator=(const MayWait&) = delete;
    ~MayWait();

   private:
    std::optional<int> mode_to_restore_;
  };

  struct Visit {
    Visit(State& state, CallerStream caller, std::size_t keys, bool waits);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    Lane& lane;
    std::scoped_lock<std::mutex> lock;
    MayWait may_wait;
  };

  friend void wait_for_stream(int device_id, Stream stream);

  std::unique_ptr<State, DeleteUnlessInherited> state_;
};

}  // namespace hotrow::python
