#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "hotrow/memory/cuda_check.hpp"
#include "hotrow/spec/portable.hpp"

// The few pieces of the CUDA runtime that only the gpu engine needs.
namespace hotrow::gpu {

/// The graph into which a stream's work is being captured, if any.
class Capture {
 public:
  explicit Capture(Stream stream) {
    if (stream == nullptr) return;
    cudaStreamCaptureStatus status{};
    check_cuda(cudaStreamGetCaptureInfo(stream, &status, &id_, &graph_), "asking about a capture");
    is_on_ = status != cudaStreamCaptureStatusNone;
    if (status != cudaStreamCaptureStatusActive) id_ = 0;
  }

  explicit operator bool() const { return is_on_; }
  /// 0 without a capture.
  std::uint64_t id() const { return id_; }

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
    check_cuda(cudaGraphRetainUserObject(graph_, object, 1, cudaGraphUserObjectMove),
               "watching a graph");
    return watcher;
  }

 private:
  unsigned long long id_ = 0;
  cudaGraph_t graph_ = nullptr;
  bool is_on_ = false;
};

inline bool is_capturing(Stream stream) { return static_cast<bool>(Capture(stream)); }

/// Lets this thread wait, allocate and free without spoiling a graph that is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_mode_); }

 private:
  cudaStreamCaptureMode other_mode_ = cudaStreamCaptureModeRelaxed;
};

/// The first member of an object that may be destroyed during a capture. Its destructor fills this
/// in, which then lasts until all other members have gone.
using RelaxedEnd = std::optional<RelaxedCapture>;

/// For a destructor. Work that is being captured has not started.
inline void finish_quietly(Stream stream) noexcept {
  cudaStreamCaptureStatus status{};
  if (cudaStreamIsCapturing(stream, &status) != cudaSuccess ||
      (status == cudaStreamCaptureStatusNone && cudaStreamSynchronize(stream) != cudaSuccess))
    cudaGetLastError();
}

}  // namespace hotrow::gpu
