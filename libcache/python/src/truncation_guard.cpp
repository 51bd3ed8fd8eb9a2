#include "truncation_guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>

namespace hotrow::python {

/// The handler can take no lock, so these are reused and never freed.
struct TruncationGuard::Range {
  std::atomic<bool> taken = true;
  std::atomic<const std::byte*> first = nullptr;
  /// Null while the rest is not to be trusted.
  std::atomic<const std::byte*> end = nullptr;
  std::atomic<bool> in_any_thread = false;
  std::atomic<bool> hit = false;
  Range* next = nullptr;
};

namespace {

using Range = TruncationGuard::Range;

std::atomic<Range*> ranges = nullptr;
struct sigaction earlier_action;
const std::size_t page_bytes = sysconf(_SC_PAGESIZE);
thread_local volatile int scopes = 0;

bool fill_with_zeros(std::byte* address) {
  for (Range* range = ranges; range != nullptr; range = range->next) {
    const std::byte* const end = range->end;
    if (address >= end || address < range->first || (scopes == 0 && !range->in_any_thread))
      continue;
    range->hit = true;
    std::byte* const page = address - reinterpret_cast<std::uintptr_t>(address) % page_bytes;
    return mmap(page, end - page, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && fill_with_zeros(static_cast<std::byte*>(info->si_addr)))
    return;
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier_action, nullptr);
    raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

int install_handler() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  return sigaction(SIGBUS, &action, &earlier_action);
}

Range& take_range() {
  [[maybe_unused]] static const int installed = install_handler();
  for (Range* range = ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return *range;
  }
  auto* const range = new Range{.next = ranges};
  while (!ranges.compare_exchange_weak(range->next, range)) {
  }
  return *range;
}

}  // namespace

TruncationGuard::Scope::Scope() { scopes = scopes + 1; }
TruncationGuard::Scope::~Scope() { scopes = scopes - 1; }

TruncationGuard::TruncationGuard(std::span<const std::byte> memory, bool in_any_thread)
    : range_(take_range()) {
  range_.hit = false;
  range_.in_any_thread = in_any_thread;
  range_.first = memory.data();
  range_.end = memory.data() + memory.size();
}

TruncationGuard::~TruncationGuard() {
  range_.end = nullptr;
  range_.taken = false;
}

bool TruncationGuard::was_hit() const { return range_.hit; }

}  // namespace hotrow::python
