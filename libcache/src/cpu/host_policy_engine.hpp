#pragma once

#include <mutex>
#include <utility>

#include "cpu/fair_mutex.hpp"
#include "cpu/host_policy.hpp"

// The part of an engine that is the same wherever its rows are, if its metadata is on the host.
namespace hotrow::cpu {

class HostPolicyEngine : public Engine {
 public:
  explicit HostPolicyEngine(const EngineSetup& setup) : policy_(setup) {}

  [[nodiscard]] std::unique_lock<FairMutex> lock() const { return std::unique_lock(mutex_); }
  /// Under the lock.
  HostPolicy& policy() { return policy_; }

  TableStatus status() const override {
    const auto held = lock();
    return policy_.status();
  }

  JournalPage read_journal() override {
    const auto held = lock();
    return policy_.read_journal();
  }

  void before_fork() override { mutex_.lock(); }
  void after_fork(bool in_child) override { in_child ? mutex_.reset() : mutex_.unlock(); }

 private:
  mutable FairMutex mutex_;
  HostPolicy policy_;
};

class HostPolicyContext : public EngineContext {
 public:
  explicit HostPolicyContext(HostPolicyEngine& engine) : engine_(engine) {}

  void set_heuristic(const Heuristic& heuristic) override {
    const auto lock = engine_.lock();
    policy().set_heuristic(heuristic);
  }

  CacheImage image(ImageScope scope) override {
    const auto lock = engine_.lock();
    return policy().directory().image(scope);
  }

  CacheImage restart_journal(std::size_t bytes, ImageScope scope) override {
    const auto lock = engine_.lock();
    return policy().restart_journal(bytes, scope);
  }

  Counters counters() const override { return account_.counters; }
  Fault take_fault() override { return std::exchange(account_.fault, {}); }

 protected:
  HostPolicy& policy() { return engine_.policy(); }

  HostPolicyEngine& engine_;
  Account account_;
};

}  // namespace hotrow::cpu
