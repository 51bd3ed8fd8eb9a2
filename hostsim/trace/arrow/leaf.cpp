#include "hostsim/trace/arrow/leaf.hpp"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hotrow {
namespace {

using arrow::Type;

/// Where each value stands in its array, or -1 for a null.
using Positions = std::vector<std::int64_t>;

template <class Value, class Get>
void gather(const Positions& positions, Value null, std::vector<Value>& values, Get get) {
  values.resize(positions.size());
  std::ranges::transform(positions, values.begin(),
                         [&](std::int64_t at) { return at < 0 ? null : Value(get(at)); });
}

template <class Stored, class Value>
void gather_numbers(const arrow::Array& array, const Positions& positions, Value null,
                    std::vector<Value>& values) {
  const Stored* stored = array.data()->GetValues<Stored>(1);
  gather(positions, null, values, [stored](std::int64_t at) { return stored[at]; });
}

template <class Signed>
void gather_integers(const arrow::Array& array, const Positions& positions,
                     std::vector<std::int64_t>& values) {
  if (arrow::is_unsigned_integer(array.type_id())) {
    gather_numbers<std::make_unsigned_t<Signed>>(array, positions, std::int64_t{0}, values);
  } else {
    gather_numbers<Signed>(array, positions, std::int64_t{0}, values);
  }
}

void gather_integers(const arrow::Array& array, const Positions& positions,
                     std::vector<std::int64_t>& values) {
  const int bytes = array.type()->byte_width();
  if (bytes == 1) return gather_integers<std::int8_t>(array, positions, values);
  if (bytes == 2) return gather_integers<std::int16_t>(array, positions, values);
  if (bytes == 4) return gather_integers<std::int32_t>(array, positions, values);
  gather_integers<std::int64_t>(array, positions, values);
}

template <class Texts>
void gather_texts(const arrow::Array& array, const Positions& positions,
                  std::vector<std::string_view>& values) {
  const auto& texts = static_cast<const Texts&>(array);
  gather(positions, {}, values, [&](std::int64_t at) { return texts.GetView(at); });
}

void drop_nulls(const arrow::Array& array, Positions& positions) {
  if (array.null_count() == 0) return;
  for (std::int64_t& at : positions) at = at < 0 || array.IsNull(at) ? -1 : at;
}

}  // namespace

template <class List>
void Leaf::enter_list() {
  const auto& list = static_cast<const List&>(*array_);
  std::vector<std::size_t> ends(list.length());
  std::size_t end = 0;
  for (std::int64_t i = 0; i < list.length(); ++i) {
    ends[i] = end += list.IsNull(i) ? 0 : list.value_length(i);
  }
  for (std::size_t& row_end : row_ends) row_end = row_end == 0 ? 0 : ends[row_end - 1];
  if (!std::exchange(is_list, true)) row_ends = std::move(ends);
  array_ = checked(list.Flatten());
}

Leaf::Leaf(std::shared_ptr<arrow::Array> column, std::span<const int> children, std::string name)
    : name(std::move(name)), array_(std::move(column)) {
  for (std::size_t depth = 0;;) {
    switch (array_->type_id()) {
      case Type::STRUCT:
        array_ = checked(static_cast<const arrow::StructArray&>(*array_).GetFlattenedField(
            depth < children.size() ? children[depth] : 0));
        ++depth;
        break;
      case Type::EXTENSION:
        array_ = std::shared_ptr(static_cast<const arrow::ExtensionArray&>(*array_).storage());
        break;
      case Type::LIST:
      case Type::MAP:
        enter_list<arrow::ListArray>();
        break;
      case Type::LARGE_LIST:
        enter_list<arrow::LargeListArray>();
        break;
      case Type::FIXED_SIZE_LIST:
        enter_list<arrow::FixedSizeListArray>();
        break;
      case Type::LIST_VIEW:
        enter_list<arrow::ListViewArray>();
        break;
      case Type::LARGE_LIST_VIEW:
        enter_list<arrow::LargeListViewArray>();
        break;
      default:
        load_values();
        return;
    }
  }
}

void Leaf::load_values() {
  Positions positions(array_->length());
  std::iota(positions.begin(), positions.end(), 0);
  drop_nulls(*array_, positions);
  if (array_->type_id() == Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(*array_);
    Positions codes;
    gather_integers(*coded.indices(), positions, codes);
    for (std::size_t i = 0; i < codes.size(); ++i) positions[i] = positions[i] < 0 ? -1 : codes[i];
    array_ = std::shared_ptr(coded.dictionary());
    drop_nulls(*array_, positions);
  }
  present.resize(positions.size());
  std::ranges::transform(positions, present.begin(), [](std::int64_t at) { return at >= 0; });

  type = array_->type();
  const arrow::Array& array = *array_;
  const Type::type id = type->id();
  if (arrow::is_integer(id) || arrow::is_temporal(id) || id == Type::DURATION) {
    gather_integers(array, positions, integers);
  } else if (id == Type::FLOAT) {
    gather_numbers<float>(array, positions, double{NAN}, reals);
  } else if (id == Type::DOUBLE) {
    gather_numbers<double>(array, positions, double{NAN}, reals);
  } else if (arrow::is_binary_like(id)) {
    gather_texts<arrow::BinaryArray>(array, positions, texts);
  } else if (arrow::is_large_binary_like(id)) {
    gather_texts<arrow::LargeBinaryArray>(array, positions, texts);
  } else if (arrow::is_binary_view_like(id)) {
    gather_texts<arrow::BinaryViewArray>(array, positions, texts);
  } else if (id == Type::FIXED_SIZE_BINARY) {
    gather_texts<arrow::FixedSizeBinaryArray>(array, positions, texts);
  } else if (id == Type::BOOL) {
    gather(positions, std::int64_t{0}, integers, [&](std::int64_t at) {
      return static_cast<const arrow::BooleanArray&>(array).Value(at);
    });
  } else {
    require(arrow::is_decimal(id) || id == Type::NA, name, " has the type ", type->name(),
            ", which hotrow does not read");
    gather(positions, {}, texts, [&](std::int64_t at) -> std::string_view {
      return printed_.emplace_back(checked(array.GetScalar(at))->ToString());
    });
  }
}

std::size_t Leaf::row_of(std::size_t value) const {
  return is_list ? std::ranges::upper_bound(row_ends, value) - row_ends.begin() : value;
}

bool Leaf::is_unsigned() const { return arrow::is_unsigned_integer(type->id()); }

std::vector<std::string> Leaf::first_values() const {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < present.size() && values.size() < 3; ++i) {
    if (present[i] == 0) continue;
    if (!texts.empty()) {
      values.emplace_back(texts[i]);
    } else if (!reals.empty()) {
      values.push_back(concat(reals[i]));
    } else {
      values.push_back(is_unsigned() ? concat(std::uint64_t(integers[i])) : concat(integers[i]));
    }
  }
  return values;
}

}  // namespace hotrow
