#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

// Python ends a daemon thread that asks for the GIL after the interpreter has ended, by unwinding
// its stack. That aborts the process in C++, so here the thread sleeps until the process is gone.
namespace hotrow::python {

namespace nb = nanobind;

[[noreturn]] inline void sleep_for_good() {
  for (;;) pause();
}

/// Runs `call`, which may execute Python code or take the GIL.
template <class Call>
decltype(auto) enter_python(Call call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    sleep_for_good();
  }
}

/// Releases the GIL until the scope ends. The process waits for such scopes before it exits.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

  /// Call once, as the module loads.
  static void prepare_for_exit();

 private:
  PyThreadState* thread_;
};

}  // namespace hotrow::python
