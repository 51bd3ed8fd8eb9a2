#include "hotrow/memory/fork.hpp"

#include <doctest/doctest.h>

#include <string>
#include <thread>

#include "support/child.hpp"

namespace hotrow::test {
namespace {

TEST_CASE("an object knows the process that made it") {
  const HomeProcess parent;
  CHECK(holds_in_child([&] {
    const HomeProcess child;
    return !parent.is_current() && child.is_current() &&
           holds_in_child([&] { return !parent.is_current() && !child.is_current(); });
  }));
  CHECK(parent.is_current());
}

TEST_CASE("fork hooks nest, and end with their owner") {
  std::string calls;
  const auto note = [&](char letter) { return [&calls, letter] { calls += letter; }; };
  const ForkHooks older({note('a'), note('b'), note('c')});
  {
    const ForkHooks newer({.before = note('A'), .in_child = note('C')});
    CHECK(holds_in_child([&] { return calls == "AacC"; }));
  }
  CHECK(holds_in_child([&] { return calls == "Aabac"; }));
}

TEST_CASE("deeper fork hooks run inside the others, whatever their age") {
  std::string calls;
  const ForkHooks older({.before = [&] { calls += 'a'; }, .in_child = [&] { calls += 'c'; }});
  const ForkHooks deeper(
      {.before = [&] { calls += 'A'; }, .in_child = [&] { calls += 'C'; }, .depth = 1});
  CHECK(holds_in_child([&] { return calls == "aACc"; }));
}

TEST_CASE("a child finds a fork-safe mutex free, and what it guards whole") {
  ForkSafeMutex mutex;
  int halves = 0;
  const std::jthread writer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) {
      const std::scoped_lock lock(mutex);
      ++halves;
      std::this_thread::yield();
      ++halves;
    }
  });
  for (int round = 0; round < 20; ++round) {
    CHECK(holds_in_child([&] { return mutex.try_lock() && halves % 2 == 0; }));
  }
}

}  // namespace
}  // namespace hotrow::test
