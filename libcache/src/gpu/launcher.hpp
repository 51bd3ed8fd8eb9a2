#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "gpu/ticket.hpp"
#include "memory/stager.hpp"

namespace hotrow::gpu {

/// What all contexts of a table share.
struct Shared {
  explicit Shared(const EngineSetup& setup) : cache(setup), workspaces(cache), receipts(setup) {}

  DeviceCache cache;
  WorkspacePool workspaces;
  ReceiptPool receipts;
};

/// A context's stream and memory on the GPU; it turns checked calls into kernels. Members expect
/// the table's device to be current.
class Launcher {
 public:
  /// With the metadata on the host: runs the operation there and returns its admissions. It is
  /// called once nothing but the commit's launch can fail.
  using Decide = std::function<Span<const Placement>()>;

  /// `fault` is in pinned memory, or null.
  Launcher(Shared& shared, Stream stream, Fault* fault);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  std::unique_ptr<GpuTicket> start(const Keys& keys);
  /// With a ticket it uses that one's fetch, and reports to that.
  void lookup(Lookup lookup, GpuTicket* ticket = nullptr, const Decide& decide = nullptr);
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
  /// Grows the context's own workspace, and returns it.
  Workspace& reserve(std::size_t keys);

 private:
  /// The context's own workspace or, in a capture, one of the graph's, which `lease` then holds.
  Workspace& workspace_for(std::size_t keys, const Capture& capture, WorkspacePool::Lease& lease);
  void describe(Operation& operation, OperationKind kind, const Keys& keys, const Capture& capture);
  void stage_keys(Operation& operation);
  void stage_results(LookupOperation& operation, Lookup lookup);
  void control(ControlOperation& operation, std::size_t threads);
  /// Calls `launch(stream)` with the stream on which the operation runs.
  template <class Launch>
  void enqueue(const Capture& capture, Launch launch);
  /// Puts later work of `follower` after the work that `leader` has now.
  void order(Stream leader, Stream follower);

  Shared& shared_;
  DeviceCache& cache_;
  const EngineSetup& setup_;
  Stream stream_;
  Fault* fault_;
  OwnedEvent event_;
  Stager stager_;
  Buffer<Counters> counters_;
  /// The last is in use. The others stay, since freeing would wait for every kernel on the GPU.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
};

/// A launcher whose device is current until the end of the expression.
struct OnDevice {
  DeviceScope device;
  Launcher& launcher;

  Launcher* operator->() const { return &launcher; }
};

}  // namespace hotrow::gpu
