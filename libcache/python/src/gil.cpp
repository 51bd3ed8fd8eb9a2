#include "gil.hpp"

#include <pthread.h>

#include "running_calls.hpp"

namespace hotrow::python {
namespace {

RunningCalls without_gil;

}  // namespace

ReleasedGil::ReleasedGil() {
  without_gil.begin();
  thread_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  without_gil.end();
  enter_python([&] { PyEval_RestoreThread(thread_); });
}

void ReleasedGil::wait_for_all_at_exit() {
  // This runs before the destructors of statics, such as CUDA's, that a call may be using.
  Py_AtExit([] { without_gil.wait(); });
  pthread_atfork(nullptr, nullptr, [] { without_gil.forget(); });
}

}  // namespace hotrow::python
