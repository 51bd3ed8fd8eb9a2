#include "capture.hpp"

#include "hotrow/memory/device.hpp"

#if HOTROW_CUDA
#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow::python {

#if HOTROW_CUDA

std::uint64_t capture_id(Stream stream) {
  if (stream == nullptr) return 0;
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  check_cuda(cudaStreamGetCaptureInfo(stream, &status, &id), "asking about a capture");
  return status == cudaStreamCaptureStatusActive ? id : 0;
}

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

std::weak_ptr<void> watch_graph(Stream stream) {
  constexpr const char* kDoing = "watching a graph";
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph), kDoing);
  using Token = std::shared_ptr<char>;
  auto token = std::make_unique<Token>(std::make_shared<char>());
  const auto release = [](void* held) { delete static_cast<Token*>(held); };
  cudaUserObject_t object = nullptr;
  check_cuda(cudaUserObjectCreate(&object, token.get(), release, 1, cudaUserObjectNoDestructorSync),
             kDoing);
  const std::weak_ptr<void> watcher = *token.release();
  check_cuda(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), kDoing);
  return watcher;
}

void MayWait::exchange_modes() {
  static_assert(cudaStreamCaptureModeRelaxed == 2);
  if (!needed_) return;
  auto mode = static_cast<cudaStreamCaptureMode>(other_mode_);
  cudaThreadExchangeStreamCaptureMode(&mode);
  other_mode_ = mode;
}

#else

std::uint64_t capture_id(Stream /*stream*/) { return 0; }
bool is_captured(Stream /*stream*/) { return false; }
std::weak_ptr<void> watch_graph(Stream /*stream*/) { return {}; }
void MayWait::exchange_modes() {}

#endif

void wait_for_stream(int device_id, Stream stream) {
  require_gpu(device_id);
  const DeviceScope device(device_id);
  const MayWait may_wait;
  if (!is_captured(stream)) synchronize(stream);
}

}  // namespace hotrow::python
