#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace hotrow::test {

/// Whether `body` returns true in a child of this process. One that throws or hangs does not.
inline bool holds_in_child(const std::function<bool()>& body) {
  constexpr unsigned kPatienceSeconds = 60;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceSeconds);
    try {
      _exit(body() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace hotrow::test
