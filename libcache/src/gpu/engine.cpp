#include "gpu/engine.hpp"

#include <atomic>

#include "gpu/host_metadata.hpp"
#include "gpu/journal.hpp"
#include "gpu/launcher.hpp"

namespace hotrow::gpu {
namespace {

Buffer<Fault> make_fault_flag(const EngineSetup& setup) {
  Buffer<Fault> flag(1, MemorySpace::pinned, setup.allocator);
  *flag.data() = {};
  return flag;
}

class GpuContext final : public EngineContext {
 public:
  GpuContext(Shared& shared, Journal& journal, Stream stream)
      : device_id_(shared.cache.setup().config.device_id),
        journal_(journal),
        fault_(make_fault_flag(shared.cache.setup())),
        launcher_(shared, stream, fault_.data()) {}
  ~GpuContext() override { ending_.emplace(); }

  void lookup(const Lookup& lookup) override { on_device()->lookup(lookup); }
  std::unique_ptr<EngineTicket> start(const Keys& keys) override {
    return on_device()->start(keys);
  }
  void commit(const Lookup& lookup, EngineTicket& ticket) override {
    on_device()->lookup(lookup, dynamic_cast<GpuTicket*>(&ticket));
  }
  void write(const Write& write) override { on_device()->write(write); }
  void clear() override { on_device()->clear(); }
  void refresh() override { on_device()->refresh(); }
  void set_heuristic(const Heuristic& heuristic) override { on_device()->set_heuristic(heuristic); }
  CacheImage image(ImageScope scope) override { return on_device()->take_image(scope); }
  void wait() override { on_device()->wait(); }
  void set_stream(Stream stream) override { on_device()->set_stream(stream); }

  void reserve(std::size_t keys) override { on_device()->reserve(keys); }

  void load_image(const CacheImage& image, ConstRows slot_rows) override {
    on_device()->load_image(image, slot_rows);
  }

  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override {
    return journal_.restart(on_device().launcher, bytes, scope);
  }

  Counters counters() const override {
    const DeviceScope device(device_id_);
    return launcher_.counters();
  }

  Fault take_fault() override {
    const Fault fault = read_fault(*fault_.data());
    if (fault.kind != Fault::Kind::none)
      std::atomic_ref(fault_.data()->kind).store(Fault::Kind::none, std::memory_order_release);
    return fault;
  }

 private:
  OnDevice on_device() { return {DeviceScope(device_id_), launcher_}; }

  RelaxedEnd ending_;
  int device_id_;
  Journal& journal_;
  Buffer<Fault> fault_;
  Launcher launcher_;
};

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(const EngineSetup& setup) : shared_(setup), journal_(shared_.cache) {}
  ~GpuEngine() override { ending_.emplace(); }

  std::unique_ptr<EngineContext> make_context(Stream stream) override {
    const DeviceScope device(device_id());
    const RelaxedCapture relaxed;
    return std::make_unique<GpuContext>(shared_, journal_, stream);
  }

  TableStatus status() const override {
    const DeviceScope device(device_id());
    return shared_.cache.status();
  }

  JournalPage read_journal() override {
    const DeviceScope device(device_id());
    return journal_.read();
  }

  void set_host_threads(int threads) override { shared_.cache.router().set_host_threads(threads); }

 private:
  int device_id() const { return shared_.cache.setup().config.device_id; }

  RelaxedEnd ending_;
  Shared shared_;
  Journal journal_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineSetup& setup) {
  const DeviceScope device(setup.config.device_id);
  const RelaxedCapture relaxed;
  if (!setup.config.modify_on_gpu) return make_host_metadata_engine(setup);
  return std::make_unique<GpuEngine>(setup);
}

}  // namespace hotrow::gpu
