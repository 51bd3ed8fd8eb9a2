#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "gpu/device_cache.hpp"
#include "gpu/runtime.hpp"
#include "gpu/stager.hpp"

namespace hotrow::gpu {

/// A context's stream and memory on the GPU; it turns checked calls into kernels. Members expect
/// the table's device to be current.
class Launcher {
 public:
  /// With the metadata on the host: books the operation there and returns its admissions. It is
  /// called once nothing but the launch can fail.
  using Decide = std::function<Span<const Placement>()>;

  /// `fault` is in pinned memory, or null.
  Launcher(DeviceCache& cache, Stream stream, Fault* fault);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  void lookup(Lookup lookup, const Decide& decide = nullptr);
  void write(Write write, const Decide& decide = nullptr);
  void clear();
  void refresh();
  void set_heuristic(const Heuristic& heuristic);

  /// Runs `operation`, calls `on_done`, and returns the image from that moment. Waits.
  CacheImage take_image(ImageScope scope, ControlOperation operation = {},
                        const std::function<void()>& on_done = nullptr);
  void load_image(const CacheImage& image, ConstRows slot_rows);

  Counters counters() const;
  Stream stream() const { return stream_; }
  void set_stream(Stream stream);
  void wait() const;
  void refuse_capture(std::string_view what) const;
  void reserve(std::size_t keys, bool captured);

 private:
  /// Puts later work of `follower` after the work that `leader` has now.
  void order(Stream leader, Stream follower);
  void prepare(Operation& operation, OperationKind kind, const Keys& keys, bool captured);
  void stage_keys(Operation& operation);
  void control(ControlOperation& operation, std::size_t threads);
  template <class Launch>
  void enqueue(const Operation& operation, Launch launch);

  DeviceCache& cache_;
  const EngineSetup& setup_;
  Stream stream_;
  Fault* fault_;
  /// The router's, for the last operation.
  std::uint64_t ticket_ = 0;
  OwnedEvent event_;
  Stager stager_;
  Buffer<ContextState> state_;
  Buffer<std::byte> scratch_memory_;
  Scratch scratch_;
  /// Scratch that has been outgrown stays for as long as a graph may point into it.
  bool scratch_captured_ = false;
  std::vector<Buffer<std::byte>> captured_scratch_;
};

/// A launcher whose device is current until the end of the expression.
struct OnDevice {
  DeviceScope device;
  Launcher& launcher;

  Launcher* operator->() const { return &launcher; }
};

}  // namespace hotrow::gpu
