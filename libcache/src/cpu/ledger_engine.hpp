#pragma once

#include <mutex>
#include <utility>

#include "cpu/fair_mutex.hpp"
#include "cpu/ledger.hpp"

// The part of an engine that is the same wherever its rows are, if its metadata is on the host.
namespace hotrow::cpu {

class LedgerEngine : public Engine {
 public:
  explicit LedgerEngine(const EngineSetup& setup) : ledger_(setup) {}

  [[nodiscard]] std::unique_lock<FairMutex> lock() const { return std::unique_lock(mutex_); }
  /// Under the lock.
  Ledger& ledger() { return ledger_; }

  TableStatus status() const override {
    const auto held = lock();
    return ledger_.status();
  }

  JournalPage read_journal() override {
    const auto held = lock();
    return ledger_.read_journal();
  }

  void before_fork() override { mutex_.lock(); }
  void after_fork(bool in_child) override { in_child ? mutex_.reset() : mutex_.unlock(); }

 private:
  mutable FairMutex mutex_;
  Ledger ledger_;
};

class LedgerContext : public EngineContext {
 public:
  explicit LedgerContext(LedgerEngine& engine) : engine_(engine) {}

  void set_heuristic(const Heuristic& heuristic) override {
    const auto lock = engine_.lock();
    ledger().set_heuristic(heuristic);
  }

  CacheImage image(ImageScope scope) override {
    const auto lock = engine_.lock();
    return ledger().directory().image(scope);
  }

  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override {
    const auto lock = engine_.lock();
    return ledger().restart_journal(bytes, scope);
  }

  Counters counters() const override { return account_.counters; }
  Fault take_fault() override { return std::exchange(account_.fault, {}); }

 protected:
  Ledger& ledger() { return engine_.ledger(); }

  LedgerEngine& engine_;
  Account account_;
};

}  // namespace hotrow::cpu
