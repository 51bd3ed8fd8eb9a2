#include "lanes.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "hotrow/spec/error.hpp"

namespace hotrow::python {
namespace {

/// Further streams share a context, which orders their calls. PyTorch's pool has as many.
constexpr std::size_t kMaxStreams = 32;

}  // namespace

Lanes::Lanes(const Table& table) : state_(new State(table)) { state_->add_lane(nullptr); }

Lanes::Lane& Lanes::State::add_lane(std::optional<Stream> stream) {
  if (table.engine() != EngineKind::gpu) return lanes.emplace_back(table, stream);
  const DeviceScope device(device_id);
  return lanes.emplace_back(table, stream);
}

Lanes::Lane& Lanes::State::lane_for(Stream stream) {
  const std::uint64_t capture = capture_id(stream);
  const std::optional<Stream> wanted = capture == 0 ? std::optional(stream) : std::nullopt;
  const std::scoped_lock lock(mutex);
  if (capture != 0 && !graphs.contains(capture)) {
    std::erase_if(graphs, [](const auto& graph) { return graph.second.expired(); });
    graphs.emplace(capture, watch_graph(stream));
  }
  const auto found = std::ranges::find(lanes, wanted, &Lane::stream);
  if (found != lanes.end()) return *found;
  return wanted && lanes.size() > kMaxStreams ? lanes.front() : add_lane(wanted);
}

Lanes::Visit::Visit(State& state, CallerStream caller, bool waits)
    : lane(state.lane_for(caller.stream)),
      lock(lane.context_mutex),
      may_wait(lane.home && (waits || !lane.stream)) {
  if (!lane.stream) {
    try {
      lane.context.wait();
    } catch (const DataError&) {  // An earlier graph's, which must not end this capture.
      if (!lane.unreported) lane.unreported = std::current_exception();
    }
  }
  lane.context.set_stream(caller.stream);
  lane.away = caller.lasts && lane.stream ? std::optional(caller.stream) : std::nullopt;
  lane.used = true;
}

Lanes::Visit::~Visit() {
  try {
    if (lane.home && !lane.away) lane.context.set_stream(lane.home->get());
  } catch (const GpuError&) {  // NOLINT(bugprone-empty-catch): the next call reports a lost GPU.
  }
}

void Lanes::wait() {
  std::vector<Lane*> lanes;
  {
    const std::scoped_lock lock(state_->mutex);
    for (Lane& lane : state_->lanes) lanes.push_back(&lane);
  }
  const bool on_gpu = state_->table.engine() == EngineKind::gpu;
  const MayWait may_wait(on_gpu);
  for (Lane* lane : lanes) {
    const std::scoped_lock lock(lane->context_mutex);
    if (on_gpu && lane->away) {
      // The caller may start to capture its stream at any time, so touch it only for a reason.
      if (!lane->used) continue;
      const DeviceScope device(state_->device_id);
      if (is_captured(*lane->away)) continue;
    }
    lane->used = false;
    if (lane->unreported) std::rethrow_exception(std::exchange(lane->unreported, nullptr));
    lane->context.wait();
  }
}

bool Lanes::has_graphs() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ranges::any_of(state_->graphs,
                             [](const auto& graph) { return !graph.second.expired(); });
}

}  // namespace hotrow::python
