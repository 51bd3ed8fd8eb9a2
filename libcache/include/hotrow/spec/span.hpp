#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

#include "hotrow/spec/portable.hpp"

namespace hotrow {

/// `pinned` is host memory that the GPU can address; `host` is ordinary, pageable memory.
enum class MemorySpace : std::uint8_t { host, pinned, device };

/// A borrowed array that says where it lives.
template <class T>
struct Span {
  T* data = nullptr;
  std::size_t size = 0;
  MemorySpace space = MemorySpace::host;

  HOTROW_HOST_DEVICE T& operator[](std::size_t index) const { return data[index]; }
  HOTROW_HOST_DEVICE bool empty() const { return size == 0; }
  HOTROW_HOST_DEVICE T* begin() const { return data; }
  HOTROW_HOST_DEVICE T* end() const { return data + size; }
  Span slice(std::size_t first, std::size_t count) const { return {data + first, count, space}; }

  template <std::same_as<const T> Const>
  operator Span<Const>() const {
    return {data, size, space};
  }
};

template <class T>
Span<T> device_span(T* data, std::size_t size) {
  return {data, size, MemorySpace::device};
}

template <class T>
Span<T> pinned_span(T* data, std::size_t size) {
  return {data, size, MemorySpace::pinned};
}

template <class T>
Span<T> host_span(T* data, std::size_t size) {
  return {data, size, MemorySpace::host};
}

template <class Contiguous>
auto host_span(Contiguous& range) {
  return host_span(std::data(range), std::size(range));
}

/// int32 or int64 keys or offsets. The width is a run-time value, which keeps kernels few.
struct Indices {
  const std::byte* data = nullptr;
  std::size_t size = 0;
  MemorySpace space = MemorySpace::host;
  std::uint8_t width = 8;

  Indices() = default;

  template <class T>
    requires std::is_same_v<const T, const std::int32_t> ||
                 std::is_same_v<const T, const std::int64_t>
  Indices(Span<T> span)
      : data(reinterpret_cast<const std::byte*>(span.data)),
        size(span.size),
        space(span.space),
        width(sizeof(T)) {}

  HOTROW_HOST_DEVICE std::int64_t operator[](std::size_t index) const {
    return width == 8 ? reinterpret_cast<const std::int64_t*>(data)[index]
                      : reinterpret_cast<const std::int32_t*>(data)[index];
  }

  Indices slice(std::size_t first, std::size_t count) const {
    Indices part = *this;
    part.data += first * width;
    part.size = count;
    return part;
  }
};

/// `count` rows of `row_bytes` each, `stride` bytes apart, at any alignment.
template <class Byte>
struct BasicRows {
  Byte* data = nullptr;
  std::size_t count = 0;
  std::size_t row_bytes = 0;
  std::size_t stride = 0;
  MemorySpace space = MemorySpace::host;

  HOTROW_HOST_DEVICE Byte* operator[](std::size_t index) const { return data + index * stride; }

  /// Bytes from the start of the first row to the end of the last.
  std::size_t extent() const { return count == 0 ? 0 : (count - 1) * stride + row_bytes; }

  HOTROW_HOST_DEVICE BasicRows slice(std::size_t first, std::size_t rows) const {
    return {data + first * stride, rows, row_bytes, stride, space};
  }

  template <std::same_as<const Byte> Const>
  operator BasicRows<Const>() const {
    return {data, count, row_bytes, stride, space};
  }
};

using Rows = BasicRows<std::byte>;
using ConstRows = BasicRows<const std::byte>;

/// Views `values` as packed rows of `width` elements.
template <class T>
auto rows_of(Span<T> values, std::size_t width) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return BasicRows<Byte>{reinterpret_cast<Byte*>(values.data), width == 0 ? 0 : values.size / width,
                         width * sizeof(T), width * sizeof(T), values.space};
}

/// Key i is bit i % 64 of word i / 64.
using HitMask = Span<std::uint64_t>;

HOTROW_HOST_DEVICE constexpr std::size_t mask_words(std::size_t keys) { return (keys + 63) / 64; }

HOTROW_HOST_DEVICE inline bool mask_bit(const std::uint64_t* words, std::size_t key) {
  return ((words[key / 64] >> (key % 64)) & 1) != 0;
}

}  // namespace hotrow
