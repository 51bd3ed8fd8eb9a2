#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

// A child of fork() has its parent's objects, but none of its other threads and no use of CUDA.
namespace hotrow {

/// The process in which an object was made. Asking costs a load, not a system call.
class HomeProcess {
 public:
  /// False in every child that was forked since.
  bool is_current() const { return forks_ == forks_since_start(); }

 private:
  static std::uint32_t forks_since_start();

  std::uint32_t forks_ = forks_since_start();
};

/// Like pthread_atfork, but for as long as it lives. The hooks run in the thread that forks, may be
/// empty and must not throw. `before` hooks run by rising `depth` and then newest first, and the
/// others in the reverse order.
///
/// Making or destroying one waits for a fork in progress, so do neither in a hook or under a lock
/// that a hook takes.
class ForkHooks {
 public:
  using Hook = std::function<void()>;
  struct Hooks {
    Hook before;
    Hook in_parent;
    Hook in_child;
    /// Above 0 for a lock that is taken under the locks of older objects too.
    int depth = 0;
  };

  explicit ForkHooks(Hooks hooks);
  ForkHooks(const ForkHooks&) = delete;
  ForkHooks& operator=(const ForkHooks&) = delete;
  ~ForkHooks();

 private:
  Hooks hooks_;
};

/// A mutex that fork() waits for, so that the child finds it free and what it guards whole. The
/// rules of ForkHooks apply: where two are held at once and are of one depth, the newer must be
/// locked first.
template <class Mutex = std::mutex>
class ForkSafeMutex : public Mutex {
 public:
  ForkSafeMutex() : ForkSafeMutex(0) {}

  // The child takes a new mutex, since the old one may have waiters that no longer exist.
  explicit ForkSafeMutex(int depth)
      : hooks_({.before = [this] { this->lock(); },
                .in_parent = [this] { this->unlock(); },
                .in_child = [this] { std::construct_at<Mutex>(this); },
                .depth = depth}) {}

 private:
  ForkHooks hooks_;
};

}  // namespace hotrow
