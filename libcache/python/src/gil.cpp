#include "gil.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <exception>

#include "running_calls.hpp"

namespace hotrow::python {
namespace {

RunningCalls without_gil;

/// PyTorch, which makes a lookup's output, aborts such a thread by std::terminate. It uses the
/// shared C++ library, whereas a wheel has a copy of its own.
void sleep_in_place_of_terminating() {
  void* const library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  static const auto current_exception =
      reinterpret_cast<void* (*)()>(dlsym(library, "__cxa_current_exception_type"));
  const auto set_terminate =
      reinterpret_cast<decltype(&std::set_terminate)>(dlsym(library, "_ZSt13set_terminatePFvvE"));
  static const pthread_t exiting = pthread_self();
  static const std::terminate_handler previous = set_terminate([] {
    const bool ended_by_python =
        Py_IsInitialized() == 0 && pthread_self() != exiting && current_exception() == nullptr;
    if (ended_by_python) sleep_for_good();
    previous();
    std::abort();
  });
}

}  // namespace

ReleasedGil::ReleasedGil() {
  without_gil.begin();
  thread_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  without_gil.end();
  enter_python([&] { PyEval_RestoreThread(thread_); });
}

void ReleasedGil::prepare_for_exit() {
  // This runs before the destructors of statics, such as CUDA's, that a call may be using.
  Py_AtExit([] { without_gil.wait(); });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(sleep_in_place_of_terminating));
  pthread_atfork(nullptr, nullptr, [] { without_gil.forget(); });
}

}  // namespace hotrow::python
