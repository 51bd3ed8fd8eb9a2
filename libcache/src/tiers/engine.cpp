#include "tiers/engine.hpp"

#include "tiers/tiered_context.hpp"

namespace hotrow::tiers {
namespace {

class TieredEngine final : public Engine {
 public:
  TieredEngine(std::unique_ptr<Engine> top, EngineKind kind, const EngineSetup& setup,
               const TableOptions& options)
      : setup_(setup),
        on_gpu_(kind == EngineKind::gpu),
        top_(std::move(top)),
        lower_(setup, options),
        prefetcher_(setup, on_gpu_, *top_, lower_) {}

  std::unique_ptr<EngineContext> make_context(Stream stream) override {
    return std::make_unique<TieredContext>(setup_, on_gpu_, top_->make_context(stream), lower_,
                                           prefetcher_, stream);
  }

  TableStatus status() const override {
    TableStatus status = top_->status();
    status.counters.fetched_rows = lower_.fetched_rows;
    status.tiers = lower_.status();
    return status;
  }

  JournalPage read_journal() override { return top_->read_journal(); }
  void set_host_threads(int threads) override { top_->set_host_threads(threads); }

 private:
  const EngineSetup& setup_;
  bool on_gpu_;
  std::unique_ptr<Engine> top_;
  LowerTiers lower_;
  Prefetcher prefetcher_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(std::unique_ptr<Engine> top, EngineKind kind,
                                    const EngineSetup& setup, const TableOptions& options) {
  return std::make_unique<TieredEngine>(std::move(top), kind, setup, options);
}

}  // namespace hotrow::tiers
