#include "hotrow/memory/fork.hpp"

#include <pthread.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

namespace hotrow {
namespace {

struct Registry {
  std::mutex mutex;
  /// Deepest first, then oldest first.
  std::vector<const ForkHooks::Hooks*> hooks;
  /// Changes only in a new child, which has one thread.
  std::uint32_t forks = 0;
};

Registry& registry();

void before_fork() {
  registry().mutex.lock();
  std::for_each(registry().hooks.rbegin(), registry().hooks.rend(), [](const auto* hooks) {
    if (hooks->before) hooks->before();
  });
}

void after_fork(ForkHooks::Hook ForkHooks::Hooks::* hook) {
  for (const ForkHooks::Hooks* hooks : registry().hooks) {
    if (hooks->*hook) (hooks->*hook)();
  }
  registry().mutex.unlock();
}

void in_parent() { after_fork(&ForkHooks::Hooks::in_parent); }

void in_child() {
  ++registry().forks;
  after_fork(&ForkHooks::Hooks::in_child);
}

/// Never destroyed, since static objects with hooks may end later.
Registry& registry() {
  static Registry* const shared = [] {
    if (pthread_atfork(before_fork, in_parent, in_child) != 0) throw std::bad_alloc();
    return new Registry;
  }();
  return *shared;
}

}  // namespace

std::uint32_t HomeProcess::forks_since_start() { return registry().forks; }

ForkHooks::ForkHooks(Hooks hooks) : hooks_(std::move(hooks)) {
  const std::scoped_lock lock(registry().mutex);
  auto& all = registry().hooks;
  all.insert(std::ranges::upper_bound(all, hooks_.depth, std::greater{}, &Hooks::depth), &hooks_);
}

ForkHooks::~ForkHooks() {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().hooks, &hooks_);
}

}  // namespace hotrow
