#include "cpu/part_runner.hpp"

#include <chrono>

namespace hotrow::cpu {

PartRunner::~PartRunner() {
  stopping_ = true;
  ++bell_;
  bell_.notify_all();
}

void PartRunner::run(std::uint32_t parts, const Job& job) {
  if (parts == 1) return job(0);
  while (threads_.size() + 1 < parts) threads_.emplace_back([this] { serve(); });
  job_ = &job;
  unfinished_ = parts;
  untaken_ = parts;
  ++bell_;
  bell_.notify_all();
  take_parts();
  while (unfinished_ != 0) std::this_thread::yield();
}

void PartRunner::take_parts() {
  for (std::uint32_t left = untaken_; left != 0;) {
    if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
    (*job_)(left - 1);
    --unfinished_;
    left = untaken_;
  }
}

void PartRunner::serve() {
  // Jobs come in pairs, and waking a core takes a good part of one.
  constexpr std::chrono::microseconds kPatience{300};
  for (std::uint32_t heard = bell_; !stopping_; heard = bell_) {
    take_parts();
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (bell_ == heard && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    bell_.wait(heard);
  }
}

}  // namespace hotrow::cpu
