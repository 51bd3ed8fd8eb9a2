#include "hotrow/spec/row_format.hpp"

#include <array>
#include <utility>

#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

constexpr std::array<std::string_view, kDtypeCount> kNames{"unknown",
                                                           "float32",
                                                           "float16",
                                                           "bfloat",
                                                           "qint8_rowwise_f32",
                                                           "qint8_rowwise_f16",
                                                           "quint8_rowwise_f32",
                                                           "quint8_rowwise_f16",
                                                           "quint4_rowwise_f16",
                                                           "int8_norm",
                                                           "uint8_norm",
                                                           "e4m3",
                                                           "e5m2",
                                                           "float64"};

constexpr std::array<std::pair<std::string_view, Dtype>, 3> kPyTorchNames{
    {{"bfloat16", Dtype::bfloat}, {"float8_e4m3fn", Dtype::e4m3}, {"float8_e5m2", Dtype::e5m2}}};

}  // namespace

std::string_view name_of(Dtype dtype) { return kNames.at(static_cast<std::size_t>(dtype)); }

Dtype parse_dtype(std::string_view name) {
  for (const auto& [other_name, dtype] : kPyTorchNames) {
    if (lower_case(name) == other_name) return dtype;
  }
  return static_cast<Dtype>(index_of_name("value_dtype", name, kNames));
}

}  // namespace hotrow
