#pragma once

#include <utility>

#include "hotrow/spec/portable.hpp"

struct CUevent_st;

namespace hotrow {

/// Whether this build has CUDA and the driver shows at least one device. False in the forked child
/// of a process in which it was true.
bool gpu_available();

/// Whether this is such a child, which must leave what CUDA gave its parent alone.
bool gpu_lost_in_fork();

/// Throws GpuError, naming the cause, unless that device can be used.
void require_gpu(int device_id);

/// Makes a device current in this thread until the scope ends, and starts CUDA on no other. Does
/// nothing without a GPU.
class DeviceScope {
 public:
  explicit DeviceScope(int device_id);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  [[maybe_unused]] bool switched_ = false;
};

/// A stream of the current device that does not wait for the default stream. Null without a GPU.
class OwnedStream {
 public:
  /// The blocks of kernels of higher priority get room on the GPU first.
  enum class Priority : bool { usual, highest };

  OwnedStream() : OwnedStream(Priority::usual) {}
  explicit OwnedStream(Priority priority);
  OwnedStream(OwnedStream&& other) noexcept : stream_(std::exchange(other.stream_, nullptr)) {}
  OwnedStream& operator=(OwnedStream&& other) noexcept {
    std::swap(stream_, other.stream_);
    return *this;
  }
  ~OwnedStream();

  Stream get() const { return stream_; }

 private:
  Stream stream_ = nullptr;
};

/// Orders one stream after a point in another. Does nothing without a GPU.
class OwnedEvent {
 public:
  OwnedEvent();
  OwnedEvent(const OwnedEvent&) = delete;
  OwnedEvent& operator=(const OwnedEvent&) = delete;
  ~OwnedEvent();

  void record(Stream stream);
  /// Later work of `stream` waits for the work before the latest `record`, if there was one.
  void hold_back(Stream stream) const;
  /// Whether that work has finished, and waiting until it has.
  bool has_passed() const;
  void wait() const;

 private:
  [[maybe_unused]] CUevent_st* event_ = nullptr;
};

/// Waits for the stream's work. Does nothing without a GPU.
void synchronize(Stream stream);
/// Likewise for all work of the current device.
void synchronize_device();

}  // namespace hotrow
