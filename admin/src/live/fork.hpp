#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

#include "hotrow/memory/fork.hpp"

namespace hotrow::admin {

/// While the result lives, a forked child closes its copy of `descriptor`, which would otherwise
/// hold a port, a connection or a file's lock after the parent has let go. The child must never
/// destroy the descriptor's owner.
[[nodiscard]] inline std::unique_ptr<ForkHooks> close_in_children(int descriptor) {
  // The number may mean another file by the time that the child forks in turn.
  return std::make_unique<ForkHooks>(ForkHooks::Hooks{
      .in_child = [descriptor]() mutable { close(std::exchange(descriptor, -1)); }});
}

}  // namespace hotrow::admin
