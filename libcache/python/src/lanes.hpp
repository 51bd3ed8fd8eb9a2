#pragma once

#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "capture.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/table.hpp"

namespace hotrow::python {

struct CallerStream {
  Stream stream = nullptr;
  /// PyTorch never destroys its streams. CuPy does, so a context must not stay on one.
  bool lasts = true;
};

/// Python callers have streams but no contexts. This keeps a context for each stream, and one for
/// all captured calls, so that a replay's bad key is raised by `wait` and by no other call.
///
/// A forked child must make its own. It may drop its parent's, which are then left untouched.
class Lanes {
 public:
  Lanes() = default;
  explicit Lanes(const Table& table);

  /// Calls `operation(context)` with a context on `caller`'s stream. A call that `waits` has
  /// finished when it returns, and so reports its own bad key.
  template <class Operation>
  void run(CallerStream caller, bool waits, Operation operation) {
    const Visit visit(*state_, caller, waits);
    operation(visit.lane.context);
    if (waits) visit.lane.context.wait();
  }

  template <class Operation>
  void run_after_all(Operation operation) {
    wait();
    run({}, true, operation);
  }

  /// Waits for every call so far, and throws the first DataError among them and finished replays.
  void wait();

  /// Whether a captured graph may still use the table.
  bool has_graphs() const;

 private:
  struct Lane {
    Lane(const Table& table, std::optional<Stream> stream)
        : home(table.engine() == EngineKind::gpu ? std::make_optional<OwnedStream>()
                                                 : std::nullopt),
          context(table.make_context(home ? home->get() : nullptr)),
          stream(stream) {}

    /// Where the context stays while it cannot stay on its caller's stream. The other engines have
    /// none, so that they leave the GPU alone.
    std::optional<OwnedStream> home;
    Context context;
    std::mutex context_mutex;
    /// The caller's stream, if the context has stayed on it.
    std::optional<Stream> away;
    /// Whether a call has come since the last wait.
    bool used = false;
    /// A replay's DataError, kept for `wait`.
    std::exception_ptr unreported;
    /// Whose calls it takes. Null for the captured ones.
    const std::optional<Stream> stream;
  };

  struct State {
    explicit State(const Table& table) : table(table), device_id(table.config().device_id) {}

    Lane& lane_for(Stream stream);
    Lane& add_lane(std::optional<Stream> stream);

    Table table;
    int device_id;
    HomeProcess process;
    std::mutex mutex;
    std::list<Lane> lanes;
    /// By capture. Each expires with its graph and that one's executable copies.
    std::map<std::uint64_t, std::weak_ptr<void>> graphs;
  };

  /// After a fork, threads that are gone may hold the mutexes and be halfway through a call.
  struct DeleteUnlessInherited {
    void operator()(State* state) const {
      if (state->process.is_current()) delete state;
    }
  };

  struct Visit {
    Visit(State& state, CallerStream caller, bool waits);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    Lane& lane;
    std::scoped_lock<std::mutex> lock;
    MayWait may_wait;
  };

  std::unique_ptr<State, DeleteUnlessInherited> state_;
};

}  // namespace hotrow::python
