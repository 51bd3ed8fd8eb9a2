#pragma once

#include <cstdint>
#include <shared_mutex>
#include <string>

struct redisContext;

namespace hotrow::store {

/// Keeps fork() waiting. Hold it around calls of the resolver and of OpenSSL, whose locks a child
/// would find taken for ever, and take no other lock meanwhile. Call it once before making a
/// ForkSafeMutex that may be held around it.
[[nodiscard]] std::shared_lock<std::shared_mutex> delay_fork();

/// A TCP socket that never blocks, with its hiredis context. A child of fork() finds it closed, so
/// that it can neither take its parent's replies nor keep the connection alive.
class Socket {
 public:
  /// Starts to connect, or throws SourceError.
  Socket(const std::string& host, std::uint16_t port);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  const redisContext* operator->() const { return context_; }

 private:
  redisContext* context_;
};

}  // namespace hotrow::store
