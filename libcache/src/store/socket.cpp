#include "store/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "hotrow/memory/fork.hpp"
#include "store/resp.hpp"

namespace hotrow::store {
namespace {

struct OpenSockets {
  ForkSafeMutex<std::shared_mutex> fork_gate;
  /// Guards `contexts`, and is taken only inside the gate.
  std::mutex mutex;
  std::set<redisContext*> contexts;
  ForkHooks fork_hooks{{.in_child = [this] { close_all(); }}};

  void close_all() {
    for (redisContext* context : std::exchange(contexts, {})) {
      close(std::exchange(context->fd, REDIS_INVALID_FD));
    }
  }
};

/// Never destroyed, since threads may use the store while the process exits.
OpenSockets& open_sockets() {
  static auto* const sockets = new OpenSockets;
  return *sockets;
}

}  // namespace

std::shared_lock<std::shared_mutex> delay_fork() {
  return std::shared_lock<std::shared_mutex>(open_sockets().fork_gate);
}

Socket::Socket(const std::string& host, std::uint16_t port) {
  const auto no_fork = delay_fork();
  std::unique_ptr<redisContext, void (*)(redisContext*)> context(
      redisConnectNonBlock(host.c_str(), port), redisFree);
  if (!context) throw std::bad_alloc();
  if (context->err != 0) throw SourceError(context->errstr);
  context->reader->maxbuf = 0;  // Keeps its buffer between replies.
  const int yes = 1;
  setsockopt(context->fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  fcntl(context->fd, F_SETFD, FD_CLOEXEC);
  const std::scoped_lock lock(open_sockets().mutex);
  open_sockets().contexts.insert(context.get());
  context_ = context.release();
}

Socket::~Socket() {
  const auto no_fork = delay_fork();
  const std::scoped_lock lock(open_sockets().mutex);
  open_sockets().contexts.erase(context_);
  redisFree(context_);
}

}  // namespace hotrow::store
