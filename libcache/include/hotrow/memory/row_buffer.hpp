#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "hotrow/memory/buffer.hpp"

namespace hotrow {

/// Room for packed rows of any shape. It grows on demand, which discards its contents, so no work
/// may be using it then.
class RowBuffer {
 public:
  explicit RowBuffer(MemorySpace space, std::shared_ptr<Allocator> allocator = nullptr)
      : space_(space), allocator_(std::move(allocator)) {}

  Rows rows(std::size_t count, std::size_t row_bytes) {
    if (!holds(count, row_bytes)) {
      const std::size_t bytes = std::max(count * row_bytes, memory_.size() * 3 / 2);
      memory_ = {};
      memory_ = Buffer<std::byte>(bytes, space_, allocator_);
    }
    return {memory_.data(), count, row_bytes, row_bytes, space_};
  }

  template <class T>
  Span<T> values(std::size_t count) {
    return {reinterpret_cast<T*>(rows(count, sizeof(T)).data), count, space_};
  }

  bool holds(std::size_t count, std::size_t row_bytes) const {
    return count * row_bytes <= memory_.size();
  }

 private:
  MemorySpace space_;
  std::shared_ptr<Allocator> allocator_;
  Buffer<std::byte> memory_;
};

}  // namespace hotrow
