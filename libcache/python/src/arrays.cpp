#include "arrays.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "gil.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::python {
namespace {

constexpr std::array<std::pair<Dtype, Element>, 4> kFloats{{{Dtype::float32, {kDLFloat, 32}},
                                                            {Dtype::float16, {kDLFloat, 16}},
                                                            {Dtype::bfloat, {kDLBfloat, 16}},
                                                            {Dtype::float64, {kDLFloat, 64}}}};

template <class... Parts>
void require_type(bool holds, const Parts&... message) {
  if (!holds) throw nb::type_error(concat(message...).c_str());
}

nb::object helper(const char* name) { return nb::module_::import_("hotrow._arrays").attr(name); }

/// What is the same for all arrays of one Python type.
struct ArrayType {
  nb::handle type;
  /// PyTorch's table of C functions, which describes a tensor without a Python call or an
  /// allocation. Null for other arrays, and for tensors whose class keeps the elements elsewhere.
  const DLPackExchangeAPI* api = nullptr;
  bool is_tensor = false;
};

ArrayType type_of(nb::handle object) {
  static std::array<ArrayType, 4> recent;  // Guarded by the GIL.
  const nb::handle type = object.type();
  for (const ArrayType& known : recent) {
    if (known.type.is(type)) return known;
  }
  const auto [is_tensor, is_wrapper] =
      enter_python([&] { return nb::cast<std::pair<bool, bool>>(helper("classify")(object)); });
  ArrayType found{.type = type.inc_ref(), .is_tensor = is_tensor};
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (is_tensor && !is_wrapper && PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    const auto* api =
        static_cast<const DLPackExchangeAPI*>(nb::borrow<nb::capsule>(capsule).data());
    if (api->header.version.major == DLPACK_MAJOR_VERSION &&
        api->dltensor_from_py_object_no_sync != nullptr) {
      found.api = api;
    }
  }
  std::ranges::rotate(recent, recent.end() - 1);
  std::exchange(recent.front(), found).type.dec_ref();
  return found;
}

/// Whether a tensor's elements are the negatives of what its memory holds.
bool is_negated(nb::handle tensor) {
  static const nb::handle name = PyUnicode_InternFromString("is_neg");
  return enter_python([&] { return tensor.attr(name)().is(Py_True); });
}

}  // namespace

std::ostream& operator<<(std::ostream& text, Element element) { return text << element.name(); }

std::string Element::name() const {
  switch (code) {
    case kDLInt:
      return concat("int", +bits);
    case kDLUInt:
      return concat("uint", +bits);
    case kDLFloat:
      return concat("float", +bits);
    case kDLComplex:
      return concat("complex", +bits);
    case kDLBfloat:
      return "bfloat16";
    case kDLBool:
      return "bool";
    case kDLFloat8_e4m3fn:
      return "float8_e4m3fn";
    case kDLFloat8_e5m2:
      return "float8_e5m2";
    default:
      return concat("DLPack type ", +code);
  }
}

Dtype Element::dtype() const {
  const auto* found = std::ranges::find(kFloats, *this, &std::pair<Dtype, Element>::second);
  return found == kFloats.end() ? Dtype::unknown : found->first;
}

Element Element::of(Dtype dtype) {
  const auto* found = std::ranges::find(kFloats, dtype, &std::pair<Dtype, Element>::first);
  return found == kFloats.end() ? Element{} : found->second;
}

std::size_t Array::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
}

/// The distance in elements between neighbours, when the first `axes` axes are taken as one.
std::size_t Array::step_over(std::size_t axes, std::size_t packed_step) const {
  std::int64_t step = static_cast<std::int64_t>(packed_step);
  std::int64_t count = 1;
  if (size() == 0) return packed_step;
  for (std::size_t axis = axes; axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (count == 1) step = strides[axis];
    require(step > 0 && strides[axis] == step * count, field, " has a stride of ", strides[axis],
            " on axis ", axis, "; make it contiguous");
    count *= shape[axis];
  }
  return step;
}

void Array::require_contiguous() const {
  const std::size_t step = step_over(shape.size(), 1);
  require(step == 1, field, " has a stride of ", step, "; make it contiguous");
}

Indices Array::indices() const {
  require_type(element == Element{kDLInt, 64} || element == Element{kDLInt, 32}, field,
               " must be int32 or int64, not ", element);
  require_contiguous();
  if (element.bits == 32) return Span{reinterpret_cast<std::int32_t*>(data), size(), space};
  return Span{reinterpret_cast<std::int64_t*>(data), size(), space};
}

Span<std::uint64_t> Array::words() const {
  require_type(element == Element{kDLInt, 64} || element == Element{kDLUInt, 64}, field,
               " must be int64 or uint64, not ", element);
  require_contiguous();
  return {reinterpret_cast<std::uint64_t*>(data), size(), space};
}

Rows Array::rows() const {
  require(!shape.empty() && shape.back() != 0, field, " needs a last axis of at least one element");
  require_type(element.bits % 8 == 0, field, " cannot be of ", element);
  const std::size_t width = shape.back();
  require(width == 1 || size() == 0 || strides.back() == 1, field, " has a stride of ",
          strides.back(), " within a row; make it contiguous");
  const std::size_t bytes = element.bits / 8;
  return {data, size() / width, width * bytes, step_over(shape.size() - 1, width) * bytes, space};
}

Rows Array::rows(std::size_t count, Element expected) const {
  require_type(element == expected, field, " must be ", expected, ", not ", element);
  const Rows all = rows();
  require(all.count == count, field, " has ", all.count, " rows, but ", count, " are needed");
  return all;
}

Rows Array::scalars() const {
  const std::size_t bytes = element.bits / 8;
  return {data, size(), bytes, step_over(shape.size(), 1) * bytes, space};
}

Dtype Array::float_dtype() const {
  const Dtype dtype = element.dtype();
  require_type(is_plain_float(dtype), field, " must be float32, float16 or bfloat16, not ",
               element);
  return dtype;
}

MemorySpace Arguments::space_on(std::string_view field, int device_type, int device_id) {
  // Pinned memory counts as ordinary, because nothing would keep it alive for an enqueued call.
  if (device_type == kDLCPU || device_type == kDLCUDAHost) {
    touches_host_ = true;
    return MemorySpace::host;
  }
  require(device_type == kDLCUDA || device_type == kDLCUDAManaged, field,
          " is on a device that is neither the CPU nor a CUDA GPU");
  require(device_type == kDLCUDAManaged || device_id == device_id_, field,
          " is on device cuda:", device_id, ", but the table's device_id is ", device_id_);
  return MemorySpace::device;
}

Array Arguments::view(std::string_view field, nb::handle object, bool written) {
  const DLPackExchangeAPI* api = type_of(object).api;
  if (api == nullptr || is_negated(object)) return hold(field, object, written, !written);
  DLTensor tensor;
  if (api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    PyErr_Clear();  // The other way names the cause.
    return hold(field, object, written, !written);
  }
  const auto axes = static_cast<std::size_t>(tensor.ndim);
  const std::span<const std::int64_t> shape(tensor.shape, axes);
  // A view of a storage without memory has its offset for an address.
  constexpr std::uintptr_t kLowestAddress = std::uintptr_t{4} << 20;
  if (std::bit_cast<std::uintptr_t>(tensor.data) < kLowestAddress &&
      std::ranges::count(shape, 0) == 0) {
    return hold(field, object, written, !written);
  }
  const MemorySpace space = space_on(field, tensor.device.device_type, tensor.device.device_id);
  if (space == MemorySpace::device && !stream_) {
    void* stream = nullptr;
    if (api->current_work_stream(kDLCUDA, device_id_, &stream) != 0) throw nb::python_error();
    stream_ = {static_cast<Stream>(stream), true};
  }
  return {field,
          static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
          {tensor.dtype.code, tensor.dtype.bits},
          space,
          shape,
          {tensor.strides, axes}};
}

Array Arguments::hold(std::string_view field, nb::handle object, bool written, bool may_copy) {
  return enter_python([&] {
    if (!type_of(object).is_tensor) return hold_exported(field, object, written);
    const nb::object tensor = helper("plain_tensor")(object, field, may_copy);
    return hold_exported(field, tensor, false);
  });
}

Array Arguments::hold_exported(std::string_view field, nb::handle object, bool written) {
  require_type(nb::hasattr(object, "__dlpack_device__"), field,
               " must be a PyTorch, CuPy or NumPy array, not ", nb::inst_name(object).c_str());
  const auto [type, id] = nb::cast<std::pair<int, int>>(object.attr("__dlpack_device__")());
  const MemorySpace space = space_on(field, type, id);
  if (space == MemorySpace::device && !stream_) {
    const auto [address, lasts] =
        nb::cast<std::pair<std::uintptr_t, bool>>(helper("current_stream")(object));
    stream_ = {std::bit_cast<Stream>(address), lasts};
  }
  nb::object exporter = nb::borrow(object);
  if (space == MemorySpace::device || type_of(object).is_tensor) {
    exporter = helper("to_capsule")(object, std::bit_cast<std::uintptr_t>(stream().stream));
  }
  nb::ndarray<nb::ro> array;
  require_type(nb::try_cast(exporter, array, false), field,
               " has a dtype, byte order or stride that DLPack cannot describe");
  if (written && space == MemorySpace::host) {
    nb::ndarray<> writable;
    require(nb::try_cast(object, writable, false), field, " is read-only");
  }
  kept_.push_back(array);
  return {field,
          static_cast<std::byte*>(const_cast<void*>(array.data())),
          {array.dtype().code, array.dtype().bits},
          space,
          {array.shape_ptr(), array.ndim()},
          {array.stride_ptr(), array.ndim()}};
}

}  // namespace hotrow::python
