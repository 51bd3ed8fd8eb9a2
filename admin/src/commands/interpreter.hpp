#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "commands/cache.hpp"
#include "commands/file_access.hpp"

// From a line to its replies, with no socket in between.
namespace hotrow::admin {

struct Reply;
using Step = std::function<Reply()>;

struct Reply {
  /// JSON and a newline. Empty if there is nothing to say yet.
  std::string line;
  /// To run after `delay`, if the command goes on.
  Step next;
  Clock::duration delay{};
};

struct Job {
  /// Never throws.
  Step run;
  /// It changes something or waits for the cache, so it belongs on the one worker thread.
  bool slow = false;
};

/// A bad line gives a job that reports the fault.
Job interpret(Caches& caches, std::string_view line, const FileAccess& files = FileAccess());

std::string success_line();
std::string error_line(std::string_view message);

}  // namespace hotrow::admin
