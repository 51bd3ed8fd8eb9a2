#include "hotrow/memory/device.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <thread>

namespace hotrow {
namespace {

CUcontext current_context() {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, CUDART_VERSION, cudaEnableDefault);
  CUcontext context = nullptr;
  reinterpret_cast<decltype(&cuCtxGetCurrent)>(function)(&context);
  return context;
}

TEST_CASE("a scope on another device leaves a new thread without a context" *
          doctest::test_suite("gpu")) {
  int count = 0;
  cudaGetDeviceCount(&count);
  WARN_MESSAGE(count > 1, "with one GPU, no device is switched");
  std::jthread([&] {
    int device = -1;
    {
      const DeviceScope scope(count - 1);
      cudaGetDevice(&device);
      CHECK(device == count - 1);
    }
    if (count > 1) CHECK(current_context() == nullptr);
    cudaGetDevice(&device);
    CHECK(device == 0);
  }).join();
}

}  // namespace
}  // namespace hotrow
