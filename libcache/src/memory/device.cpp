#include "hotrow/memory/device.hpp"

#include "hotrow/memory/fork.hpp"
#include "hotrow/spec/error.hpp"

#if HOTROW_CUDA
#include <cuda.h>

#include <atomic>
#include <vector>

#include "hotrow/memory/cuda_check.hpp"
#endif

namespace hotrow {

#if HOTROW_CUDA

namespace {

struct Devices {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  HomeProcess home;

  bool any() const { return status == cudaSuccess && count > 0; }
};

const Devices& devices() {
  static const Devices found;
  return found;
}

template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault),
             "loading the driver");
  if (function == nullptr) throw GpuError(concat("the NVIDIA driver lacks ", name));
  return reinterpret_cast<Function*>(function);
}

/// Switches devices by the driver's stack of contexts. Going back by cudaSetDevice would make a
/// context, of hundreds of MiB, on a device that the thread may never have used.
class ContextStack {
 public:
  /// Never destroyed, since static tables may end later.
  static ContextStack& instance() {
    static auto* const shared = new ContextStack;
    return *shared;
  }

  void push(int device_id) {
    require_gpu(device_id);
    CUcontext context = primary_[device_id];
    if (context == nullptr) {
      CUdevice device = 0;
      check(get_device_(&device, device_id));
      check(retain_(&context, device));
      primary_[device_id] = context;
    }
    check(push_(context));
  }

  void pop() const {
    CUcontext popped = nullptr;
    pop_(&popped);
  }

 private:
  /// The runtime gives the driver's errors the same numbers.
  static void check(CUresult result) {
    check_cuda(static_cast<cudaError_t>(result), "selecting a device");
  }

  std::vector<std::atomic<CUcontext>> primary_ =
      std::vector<std::atomic<CUcontext>>(devices().count);
  decltype(&cuDeviceGet) get_device_ = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain_ =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuCtxPushCurrent) push_ =
      driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop_ = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
};

}  // namespace

void check_cuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw GpuError(concat("CUDA failed while ", doing, ": ", cudaGetErrorString(status)));
}

bool gpu_available() { return devices().any() && devices().home.is_current(); }
bool gpu_lost_in_fork() { return devices().any() && !devices().home.is_current(); }

void require_gpu(int device_id) {
  const int count = devices().count;
  const cudaError_t status = devices().status;
  if (gpu_lost_in_fork()) {
    throw GpuError("no GPU is usable: CUDA does not survive a fork; start the process by spawn");
  }
  if (status == cudaErrorInsufficientDriver) {
    throw GpuError(concat("no GPU is usable: there is no NVIDIA driver for CUDA ",
                          CUDART_VERSION / 1000, " or later"));
  }
  if (status != cudaSuccess) {
    throw GpuError(concat("no GPU is usable: ", cudaGetErrorString(status)));
  }
  if (device_id < 0 || device_id >= count) {
    throw GpuError(concat("device_id is ", device_id, ", but the GPUs are 0 to ", count - 1));
  }
}

DeviceScope::DeviceScope(int device_id) {
  if (!gpu_available()) return;
  int current = 0;
  check_cuda(cudaGetDevice(&current), "reading the current device");
  if (current == device_id) return;
  ContextStack::instance().push(device_id);
  switched_ = true;
}

DeviceScope::~DeviceScope() {
  if (switched_) ContextStack::instance().pop();
}

OwnedStream::OwnedStream(Priority priority) {
  constexpr int kAboveAll = -100;  // CUDA clamps it.
  if (!gpu_available()) return;
  check_cuda(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking,
                                          priority == Priority::highest ? kAboveAll : 0),
             "creating a stream");
}

OwnedStream::~OwnedStream() {
  if (stream_ != nullptr && gpu_available()) cudaStreamDestroy(stream_);
}

OwnedEvent::OwnedEvent() {
  if (!gpu_available()) return;
  check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
}

OwnedEvent::~OwnedEvent() {
  if (event_ != nullptr && gpu_available()) cudaEventDestroy(event_);
}

void OwnedEvent::record(Stream stream) {
  if (event_ != nullptr) check_cuda(cudaEventRecord(event_, stream), "recording an event");
}

void OwnedEvent::hold_back(Stream stream) const {
  if (event_ != nullptr) check_cuda(cudaStreamWaitEvent(stream, event_), "ordering two streams");
}

bool OwnedEvent::has_passed() const {
  const cudaError_t status = event_ != nullptr ? cudaEventQuery(event_) : cudaSuccess;
  if (status != cudaErrorNotReady) check_cuda(status, "asking about an event");
  return status == cudaSuccess;
}

void OwnedEvent::wait() const {
  if (event_ != nullptr) check_cuda(cudaEventSynchronize(event_), "waiting for an event");
}

void synchronize(Stream stream) {
  if (gpu_available()) check_cuda(cudaStreamSynchronize(stream), "waiting for a stream");
}

void synchronize_device() {
  if (gpu_available()) check_cuda(cudaDeviceSynchronize(), "waiting for the GPU");
}

#else

bool gpu_available() { return false; }
bool gpu_lost_in_fork() { return false; }

void require_gpu(int /*device_id*/) {
  throw GpuError("no GPU is usable: hotrow was built with HOTROW_CUDA=OFF");
}

DeviceScope::DeviceScope(int /*device_id*/) {}
DeviceScope::~DeviceScope() = default;
OwnedStream::OwnedStream(Priority /*priority*/) {}
OwnedStream::~OwnedStream() = default;
OwnedEvent::OwnedEvent() = default;
OwnedEvent::~OwnedEvent() = default;
void OwnedEvent::record(Stream /*stream*/) {}
void OwnedEvent::hold_back(Stream /*stream*/) const {}
bool OwnedEvent::has_passed() const { return true; }
void OwnedEvent::wait() const {}
void synchronize(Stream /*stream*/) {}
void synchronize_device() {}

#endif

}  // namespace hotrow
