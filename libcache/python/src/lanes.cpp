#include "lanes.hpp"

#include <algorithm>
#include <vector>

#include "hotrow/spec/error.hpp"

#if HOTROW_CUDA
#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow::python {
namespace {

/// Further streams share a context, which orders their calls. PyTorch's pool has as many.
constexpr std::ptrdiff_t kMaxStreams = 32;

#if HOTROW_CUDA

struct Capture {
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;

  explicit Capture(Stream stream) {
    if (stream == nullptr) return;
    cudaStreamCaptureStatus status{};
    check_cuda(cudaStreamGetCaptureInfo(stream, &status, &id, &graph), "asking about a capture");
    if (status != cudaStreamCaptureStatusActive) id = 0;
  }

  /// Returns a pointer that expires once the graph can no longer run.
  std::weak_ptr<void> watch() const {
    using Token = std::shared_ptr<char>;
    auto token = std::make_unique<Token>(std::make_shared<char>());
    cudaUserObject_t object = nullptr;
    check_cuda(cudaUserObjectCreate(
                   &object, token.get(), [](void* held) { delete static_cast<Token*>(held); }, 1,
                   cudaUserObjectNoDestructorSync),
               "watching a graph");
    const std::weak_ptr<void> watcher = *token.release();
    check_cuda(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
               "watching a graph");
    return watcher;
  }
};

/// Also true of the default stream while a stream that it waits for is being captured.
bool is_captured(Stream stream) {
  cudaStreamCaptureStatus status{};
  const cudaError_t result = cudaStreamIsCapturing(stream, &status);
  if (result == cudaErrorStreamCaptureImplicit) {
    cudaGetLastError();
    return true;
  }
  check_cuda(result, "asking about a capture");
  return status != cudaStreamCaptureStatusNone;
}

constexpr int kRelaxedCapture = cudaStreamCaptureModeRelaxed;

int exchange_capture_mode(int mode) {
  auto exchanged = static_cast<cudaStreamCaptureMode>(mode);
  cudaThreadExchangeStreamCaptureMode(&exchanged);
  return exchanged;
}

#else

struct Capture {
  std::uint64_t id = 0;

  explicit Capture(Stream /*stream*/) {}
  std::weak_ptr<void> watch() const { return {}; }
};

bool is_captured(Stream /*stream*/) { return false; }

constexpr int kRelaxedCapture = 0;

int exchange_capture_mode(int mode) { return mode; }

#endif

}  // namespace

Lanes::MayWait::MayWait(bool needed) {
  if (needed) mode_to_restore_ = exchange_capture_mode(kRelaxedCapture);
}

Lanes::MayWait::~MayWait() {
  if (mode_to_restore_) exchange_capture_mode(*mode_to_restore_);
}

void wait_for_stream(int device_id, Stream stream) {
  require_gpu(device_id);
  const DeviceScope device(device_id);
  const Lanes::MayWait may_wait(true);
  if (!is_captured(stream)) synchronize(stream);
}

Lanes::Lanes(const Table& table) : state_(new State(table)) { state_->add_lane(); }

Lanes::Lane& Lanes::State::add_lane() {
  if (table.engine() != EngineKind::gpu) return lanes.emplace_back(table);
  const DeviceScope device(device_id);
  return lanes.emplace_back(table);
}

Lanes::Lane& Lanes::State::lane_for(Stream stream) {
  const Capture capture(stream);
  const std::scoped_lock lock(mutex);
  for (Lane& lane : lanes) {
    if (lane.stream == stream && lane.capture == capture.id) return lane;
  }
  if (capture.id == 0) {
    if (std::ranges::count(lanes, 0U, &Lane::capture) >= kMaxStreams) return lanes.front();
    Lane& lane = add_lane();
    lane.stream = stream;
    return lane;
  }
  const auto abandoned = std::ranges::find_if(
      lanes, [](const Lane& lane) { return lane.capture != 0 && lane.graph.expired(); });
  Lane& lane = abandoned == lanes.end() ? add_lane() : *abandoned;
  lane.graph = capture.watch();
  lane.capture = capture.id;
  lane.stream = stream;
  return lane;
}

Lanes::Visit::Visit(State& state, CallerStream caller, std::size_t keys, bool waits)
    : lane(state.lane_for(caller.stream)), lock(lane.context_mutex), may_wait(waits && lane.home) {
  if (lane.capture != 0) lane.context.reserve(keys);
  lane.context.set_stream(caller.stream);
  lane.away = caller.lasts && lane.capture == 0 ? std::optional(caller.stream) : std::nullopt;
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
    lane->context.wait();
  }
}

bool Lanes::has_graphs() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ranges::any_of(state_->lanes, [](const Lane& lane) { return !lane.graph.expired(); });
}

}  // namespace hotrow::python
