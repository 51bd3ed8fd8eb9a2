#pragma once

#include <cstdint>
#include <memory>

#include "hotrow/spec/portable.hpp"

// Living beside the capture of a CUDA graph. Only the gpu engine's tables may call these.
namespace hotrow::python {

/// Of the capture that records the stream's work, or 0.
std::uint64_t capture_id(Stream stream);

/// Also true of the default stream while a stream that it waits for is being captured.
bool is_captured(Stream stream);

/// Returns a pointer that expires once the graph that `stream` is captured into can no longer run.
std::weak_ptr<void> watch_graph(Stream stream);

/// Lets this thread wait for the GPU, and pin memory, while it or another thread captures a graph.
class MayWait {
 public:
  explicit MayWait(bool needed = true) : needed_(needed) { exchange_modes(); }
  MayWait(const MayWait&) = delete;
  MayWait& operator=(const MayWait&) = delete;
  ~MayWait() { exchange_modes(); }

 private:
  void exchange_modes();

  [[maybe_unused]] bool needed_;
  [[maybe_unused]] int other_mode_ = 2;  // cudaStreamCaptureModeRelaxed
};

/// Waits for a caller's stream. One that is being captured cannot be waited for, and is left alone.
void wait_for_stream(int device_id, Stream stream);

}  // namespace hotrow::python
