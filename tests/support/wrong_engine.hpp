#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "hotrow/spec/engine.hpp"

namespace hotrow::test {

/// What to do in place of an engine's calls. Each is given the right engine's context.
struct Sabotage {
  std::function<void(EngineContext&, const Lookup&)> lookup = &EngineContext::lookup;
  std::function<void(EngineContext&, const Write&)> write = &EngineContext::write;
  std::function<Fault(EngineContext&)> take_fault = &EngineContext::take_fault;
  std::function<void(EngineContext&)> refresh = &EngineContext::refresh;
  /// Without `commit`, a ticket ends in `lookup`.
  std::function<void(EngineContext&, const Keys&)> start;
  std::function<void(EngineContext&, const Lookup&)> commit;
};

class WrongContext final : public EngineContext {
 public:
  WrongContext(std::unique_ptr<EngineContext> right, const Sabotage& sabotage)
      : right_(std::move(right)), sabotage_(sabotage) {}

  void lookup(const Lookup& lookup) override { sabotage_.lookup(*right_, lookup); }
  std::unique_ptr<EngineTicket> start(const Keys& keys) override {
    if (sabotage_.start) sabotage_.start(*right_, keys);
    return right_->start(keys);
  }
  void commit(const Lookup& lookup, EngineTicket& ticket) override {
    sabotage_.commit ? sabotage_.commit(*right_, lookup) : EngineContext::commit(lookup, ticket);
  }
  void write(const Write& write) override { sabotage_.write(*right_, write); }
  Fault take_fault() override { return sabotage_.take_fault(*right_); }

  void clear() override { right_->clear(); }
  void refresh() override { sabotage_.refresh(*right_); }
  void set_heuristic(const Heuristic& heuristic) override { right_->set_heuristic(heuristic); }
  CacheImage image(ImageScope scope) override { return right_->image(scope); }
  void load_image(const CacheImage& image, ConstRows rows) override {
    right_->load_image(image, rows);
  }
  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override {
    return right_->restart_journal(bytes, scope);
  }
  Counters counters() const override { return right_->counters(); }

 private:
  std::unique_ptr<EngineContext> right_;
  const Sabotage& sabotage_;
};

class WrongEngine final : public Engine {
 public:
  WrongEngine(std::unique_ptr<Engine> right, Sabotage sabotage)
      : right_(std::move(right)), sabotage_(std::move(sabotage)) {}

  std::unique_ptr<EngineContext> make_context(Stream stream) override {
    return std::make_unique<WrongContext>(right_->make_context(stream), sabotage_);
  }
  TableStatus status() const override { return right_->status(); }
  JournalPage read_journal() override { return right_->read_journal(); }

 private:
  std::unique_ptr<Engine> right_;
  Sabotage sabotage_;
};

inline EngineWrapper sabotaged(const Sabotage& sabotage) {
  return [sabotage](std::unique_ptr<Engine> right) {
    return std::make_unique<WrongEngine>(std::move(right), sabotage);
  };
}

}  // namespace hotrow::test
