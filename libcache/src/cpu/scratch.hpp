#pragma once

#include <cstddef>

#include "hotrow/memory/buffer.hpp"

namespace hotrow::cpu {

/// Gives `array` room for `size` values, and may lose those it held. Unlike a vector, it touches no
/// page that a batch does not reach, and is on huge pages when it is large.
template <class T>
void make_room(Buffer<T>& array, std::size_t size) {
  if (array.size() < size) array = {size + size / 2, MemorySpace::host};
}

}  // namespace hotrow::cpu
