#include "cpu/engine.hpp"

#include "cpu/host_policy_engine.hpp"
#include "cpu/row_store.hpp"

namespace hotrow::cpu {
namespace {

class CpuContext final : public HostPolicyContext {
 public:
  CpuContext(HostPolicyEngine& engine, RowStore& rows) : HostPolicyContext(engine), rows_(rows) {}

  void lookup(const Lookup& lookup) override {
    const auto lock = engine_.lock();
    if (lookup.pools()) rows_.reserve(lookup.keys.size());
    rows_.lookup(lookup, policy().lookup(lookup, account_));
    policy().stop_clock();
  }

  void write(const Write& write) override {
    const auto lock = engine_.lock();
    policy().write(write, account_);
    rows_.write(write);
    policy().stop_clock();
  }

  void clear() override {
    const auto lock = engine_.lock();
    policy().clear();
  }

  void refresh() override {
    const auto lock = engine_.lock();
    rows_.refresh();
  }

  void load_image(const CacheImage& image, ConstRows slot_rows) override {
    const auto lock = engine_.lock();
    rows_.load(image, slot_rows);
    policy().load_image(image);
  }

 private:
  RowStore& rows_;
};

class CpuEngine final : public HostPolicyEngine {
 public:
  explicit CpuEngine(const EngineSetup& setup) : HostPolicyEngine(setup), rows_(setup, policy()) {}

  std::unique_ptr<EngineContext> make_context(Stream /*stream*/) override {
    return std::make_unique<CpuContext>(*this, rows_);
  }

 private:
  RowStore rows_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineSetup& setup) {
  return std::make_unique<CpuEngine>(setup);
}

}  // namespace hotrow::cpu
