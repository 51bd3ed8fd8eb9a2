#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "gpu/host_threads.hpp"
#include "gpu/operation.hpp"
#include "hotrow/memory/buffer.hpp"

namespace hotrow::gpu {

/// Chooses how each operation's rows cross the link, from the config and from what this machine
/// was measured to deliver.
class Router {
 public:
  /// Times a few reads through `operation`, which must be of an empty cache.
  Router(const EngineSetup& setup, const Operation& operation, std::uint32_t most_blocks,
         Stream stream);

  /// A replayed graph wakes no threads, so a `captured` operation does without.
  Route route(OperationKind kind, std::size_t keys, bool captured) const;

  /// Runs `launch`, with the threads at hand if the route has a use for them. Returns a ticket for
  /// `help` in that case, and otherwise 0.
  template <class Launch>
  std::uint64_t follow(const Route& route, Launch launch) {
    const std::uint64_t ticket = route.has_threads() ? threads_->expect_operation() : 0;
    try {
      launch();
    } catch (...) {
      if (ticket != 0) threads_->cancel_operation();
      throw;
    }
    return ticket;
  }

  /// For a caller about to wait for `stream`, whose last operation had `ticket`: works beside the
  /// threads for as long as that is of use.
  void help(Stream stream, std::uint64_t ticket);

  /// Within host memory, and only for an operation whose route has threads.
  void copy_with_threads(std::span<const std::byte> from, std::byte* to) {
    threads_->copy(from, to);
  }

  int host_threads() const { return threads_ ? threads_->count() : 0; }
  void set_host_threads(int count);

 private:
  void calibrate(const Operation& operation, Stream stream);
  std::uint32_t least_threaded_rows() const;
  bool wants_threads(OperationKind kind, std::size_t keys) const;
  /// Whether they leave too few rows to reads in place for a sort to pay.
  bool threads_suffice() const;

  const Config& config_;
  bool writes_through_;
  std::uint32_t most_blocks_;
  Route route_;
  /// Whether the user asked for threads, who then take part however few the rows.
  std::atomic<bool> insists_ = false;
  Buffer<std::byte> mailbox_;
  std::optional<HostThreads> threads_;
};

}  // namespace hotrow::gpu
