#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotrow/spec/row_format.hpp"
#include "hotrow/spec/span.hpp"
#include "lanes.hpp"

namespace hotrow::python {

namespace nb = nanobind;

/// An array's element type.
struct Element {
  std::uint8_t code = kDLUInt;
  std::uint8_t bits = 8;

  bool operator==(const Element&) const = default;

  /// As NumPy and PyTorch spell it.
  std::string name() const;
  /// `unknown` for all but the four floats.
  Dtype dtype() const;
  /// What rows of `dtype` are arrays of: bytes, unless it is one of those floats.
  static Element of(Dtype dtype);
};

/// A view of one argument. Each accessor raises TypeError for a wrong dtype, and ValueError for a
/// wrong shape or stride.
struct Array {
  std::string_view field;
  std::byte* data = nullptr;
  Element element;
  MemorySpace space = MemorySpace::host;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;

  std::size_t size() const;
  Indices indices() const;
  Span<std::uint64_t> words() const;
  /// The last axis is a row, and the others count the rows.
  Rows rows() const;
  Rows rows(std::size_t count, Element expected) const;
  /// Each element is a row.
  Rows scalars() const;
  Dtype float_dtype() const;

 private:
  std::size_t step_over(std::size_t axes, std::size_t packed_step) const;
  void require_contiguous() const;
};

/// Borrows a call's arrays through DLPack, and learns the caller's stream from the first that is on
/// the GPU. It needs the GIL, also to end.
class Arguments {
 public:
  explicit Arguments(int device_id) : device_id_(device_id) {}

  Array input(std::string_view field, nb::handle object) { return view(field, object, false); }
  Array output(std::string_view field, nb::handle object) { return view(field, object, true); }

  /// Keeps the memory alive as long as `*this`, even if the object lets go of it.
  Array keep(std::string_view field, nb::handle object, bool written) {
    return hold(field, object, written, false);
  }

  CallerStream stream() const { return stream_.value_or(CallerStream{}); }
  std::optional<Stream> device_stream() const {
    return stream_ ? std::optional(stream_->stream) : std::nullopt;
  }
  bool touches_device() const { return stream_.has_value(); }
  /// Whether an array is in host memory, so that the call has finished when it returns.
  bool touches_host() const { return touches_host_; }

 private:
  Array view(std::string_view field, nb::handle object, bool written);
  /// With `may_copy`, a tensor whose memory does not hold its elements is evaluated into a new one.
  Array hold(std::string_view field, nb::handle object, bool written, bool may_copy);
  Array hold_exported(std::string_view field, nb::handle object, bool written);
  MemorySpace space_on(std::string_view field, int device_type, int device_id);

  int device_id_;
  std::optional<CallerStream> stream_;
  bool touches_host_ = false;
  std::vector<nb::ndarray<nb::ro>> kept_;
};

}  // namespace hotrow::python
