#include "gpu/host_metadata.hpp"

#include "cpu/host_policy_engine.hpp"
#include "gpu/launcher.hpp"
#include "gpu/layout.hpp"

namespace hotrow::gpu {
namespace {

constexpr std::string_view kEveryCall = "with modify_on_gpu false, every call";

// Each call holds the host policy's lock until its kernel has finished, so both sides see one
// order.
class HostMetadataContext final : public cpu::HostPolicyContext {
 public:
  HostMetadataContext(cpu::HostPolicyEngine& engine, Shared& shared, Stream stream)
      : HostPolicyContext(engine),
        setup_(shared.cache.setup()),
        router_(shared.cache.router()),
        to_host_(MemorySpace::device, MemorySpace::pinned, setup_.allocator),
        placements_(setup_.config.max_batch, MemorySpace::pinned, setup_.allocator),
        launcher_(shared, stream, nullptr) {
    to_host_.reserve(kHostCopies, host_copy_bytes(setup_.config));
  }

  ~HostMetadataContext() override { ending_.emplace(); }

  void lookup(const Lookup& lookup) override { look_up(lookup, nullptr); }

  std::unique_ptr<EngineTicket> start(const Keys& keys) override {
    const OnDevice launcher = on_device();
    launcher->refuse_capture(kEveryCall);
    return launcher->start(keys);
  }

  void commit(const Lookup& lookup, EngineTicket& ticket) override {
    look_up(lookup, dynamic_cast<GpuTicket*>(&ticket));
    ticket.fault = take_fault();
  }

  void write(const Write& write) override {
    const OnDevice launcher = on_device();
    begin(write.keys.size());
    Write on_host = write;
    to_host_.stage(on_host.keys.indices);
    under_lock([&] {
      launcher->write(write, [&] {
        policy().write(on_host, account_, static_cast<std::uint32_t>(router_.host_threads()));
        return placements(is_insert(write.kind));
      });
    });
  }

  void clear() override {
    const OnDevice launcher = on_device();
    begin(0);
    under_lock([&] {
      launcher->clear();
      policy().clear();
    });
  }

  void refresh() override {
    const OnDevice launcher = on_device();
    begin(0);
    under_lock([&] { launcher->refresh(); });
  }

  void load_image(const CacheImage& image, ConstRows slot_rows) override {
    const OnDevice launcher = on_device();
    begin(0);
    under_lock([&] {
      launcher->load_image(image, slot_rows);
      policy().load_image(image);
    });
  }

  void wait() override { on_device()->wait(); }
  void set_stream(Stream stream) override { on_device()->set_stream(stream); }

 private:
  OnDevice on_device() { return {DeviceScope(setup_.config.device_id), launcher_}; }

  void look_up(const Lookup& lookup, GpuTicket* ticket) {
    const OnDevice launcher = on_device();
    begin(lookup.keys.size());
    Lookup on_host = lookup;
    to_host_.stage(on_host.keys.indices);
    to_host_.stage(on_host.hits, Stager::Use::read);
    to_host_.stage(on_host.pooling.offsets);
    under_lock([&] {
      launcher->lookup(lookup, ticket, [&] {
        policy().lookup(on_host, account_);
        return placements(is_lookup(lookup.kind));
      });
    });
  }

  void begin(std::size_t keys) {
    launcher_.refuse_capture(kEveryCall);
    launcher_.wait();  // The stream may still be writing the keys.
    if (placements_.size() < keys)
      placements_ = {keys + keys / 2, MemorySpace::pinned, setup_.allocator};
    to_host_.begin(launcher_.stream(), false);
  }

  template <class Run>
  void under_lock(Run run) {
    to_host_.finish();
    const auto lock = engine_.lock();
    run();
    launcher_.wait();
    policy().stop_clock();
  }

  Span<const Placement> placements(bool admits) {
    if (!admits) return {};
    Placement* const placements = placements_.data();
    std::size_t count = 0;
    policy().directory().for_each_admission(
        [&](const steps::Entry& entry, const steps::Admission& admission) {
          placements[count++] = {entry.position, admission.slot};
        });
    return placements_.span().slice(0, count);
  }

  RelaxedEnd ending_;
  const EngineSetup& setup_;
  const Router& router_;
  Stager to_host_;
  Buffer<Placement> placements_;
  Launcher launcher_;
};

class HostMetadataEngine final : public cpu::HostPolicyEngine {
 public:
  explicit HostMetadataEngine(const EngineSetup& setup) : HostPolicyEngine(setup), shared_(setup) {}
  ~HostMetadataEngine() override { ending_.emplace(); }

  std::unique_ptr<EngineContext> make_context(Stream stream) override {
    const DeviceScope device(shared_.cache.setup().config.device_id);
    const RelaxedCapture relaxed;
    return std::make_unique<HostMetadataContext>(*this, shared_, stream);
  }

  TableStatus status() const override {
    const DeviceScope device(shared_.cache.setup().config.device_id);
    const TableStatus on_device = shared_.cache.status();
    TableStatus status = HostPolicyEngine::status();
    status.host_threads = on_device.host_threads;
    status.rows_moved_by_threads = on_device.rows_moved_by_threads;
    return status;
  }

  void set_host_threads(int threads) override { shared_.cache.router().set_host_threads(threads); }

 private:
  RelaxedEnd ending_;
  Shared shared_;
};

}  // namespace

std::unique_ptr<Engine> make_host_metadata_engine(const EngineSetup& setup) {
  return std::make_unique<HostMetadataEngine>(setup);
}

}  // namespace hotrow::gpu
