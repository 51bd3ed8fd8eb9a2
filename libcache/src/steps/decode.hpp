#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "hotrow/spec/floats.hpp"
#include "hotrow/spec/row_format.hpp"

// Arithmetic works on quads: four neighbouring elements of a row, fewer at its end. Loading is
// apart from decoding, so that a GPU thread can have several rows in flight.
namespace hotrow::steps {

inline constexpr std::uint32_t kQuad = 4;

struct RowFormat {
  Dtype dtype = Dtype::unknown;
  std::uint32_t elements = 0;
  /// A promise that every quad is whole, and that quads and trailers are aligned, which spares the
  /// checks.
  bool aligned = false;

  HOTROW_HOST_DEVICE std::uint32_t quads() const { return divide_rounding_up(elements, kQuad); }
  HOTROW_HOST_DEVICE std::uint32_t quad_bytes() const { return element_bits(dtype) * kQuad / 8; }
  HOTROW_HOST_DEVICE std::uint32_t payload_bytes() const {
    return elements * element_bits(dtype) / 8;
  }
  HOTROW_HOST_DEVICE std::uint32_t bytes_in_quad(std::uint32_t quad) const {
    if (aligned) return quad_bytes();
    const std::uint32_t rest = payload_bytes() - quad * quad_bytes();
    return rest < quad_bytes() ? rest : quad_bytes();
  }
};

inline RowFormat row_format(Dtype dtype, std::size_t row_bytes) {
  return {dtype, static_cast<std::uint32_t>(elements_in_row(dtype, row_bytes))};
}

struct Quad {
  float of[kQuad];
};

template <std::uint32_t kWords>
struct alignas(4 * kWords) Words {
  std::uint32_t of[kWords];
};

/// Reads from 1 to `4 * kWords` bytes at any alignment; the rest of the result is zero.
template <std::uint32_t kWords>
HOTROW_HOST_DEVICE Words<kWords> load_bytes(const std::byte* from, std::uint32_t bytes,
                                            [[maybe_unused]] bool aligned = false) {
  Words<kWords> words{};
#ifdef __CUDA_ARCH__
  const auto address = reinterpret_cast<std::uintptr_t>(from);
  // Past the end, the first unit is read again and masked. Predicated reads would meet a fault of
  // ptxas (tests/machine_code).
  const auto load_by = [&]<class Unit>(Unit) {
    HOTROW_UNROLL
    for (std::uint32_t at = 0; at < sizeof words; at += sizeof(Unit)) {
      const std::uint32_t unit = *reinterpret_cast<const Unit*>(from + (at < bytes ? at : 0));
      words.of[at / 4] |= unit << (at % 4 * 8);
    }
  };
  if (bytes == sizeof words && (aligned || address % sizeof words == 0)) {
    words = *reinterpret_cast<const Words<kWords>*>(from);
  } else if (aligned || (address | bytes) % 2 == 0) {
    load_by(std::uint16_t{});
  } else {
    load_by(std::uint8_t{});
  }
  HOTROW_UNROLL
  for (std::uint32_t word = 0; word < kWords; ++word)
    words.of[word] &= __funnelshift_lc(~0U, 0, 8 * (bytes - min(bytes, 4 * word)));
#else
  if (bytes == sizeof words) {
    std::memcpy(&words, from, sizeof words);  // A constant size makes it one move.
  } else {
    std::memcpy(&words, from, bytes);
  }
#endif
  return words;
}

template <std::uint32_t kWords>
HOTROW_HOST_DEVICE void store_bytes(std::byte* to, const Words<kWords>& words,
                                    std::uint32_t bytes) {
#ifdef __CUDA_ARCH__
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  if (bytes == sizeof words && address % sizeof words == 0) {
    *reinterpret_cast<Words<kWords>*>(to) = words;
    return;
  }
  HOTROW_UNROLL
  for (std::uint32_t at = 0; at < sizeof words; at += 2) {
    if (at >= bytes) break;
    const auto half = static_cast<std::uint16_t>(words.of[at / 4] >> (at % 4 * 8));
    if (address % 2 == 0) {
      *reinterpret_cast<std::uint16_t*>(to + at) = half;
    } else {
      to[at] = static_cast<std::byte>(half);
      to[at + 1] = static_cast<std::byte>(half >> 8);
    }
  }
#else
  if (bytes == sizeof words) {
    std::memcpy(to, &words, sizeof words);
  } else {
    std::memcpy(to, &words, bytes);
  }
#endif
}

/// A quad's bytes. Quantised rows keep theirs in word 0, scale in word 1 and an fp32 bias in
/// word 2.
using RawQuad = Words<4>;

HOTROW_HOST_DEVICE inline RawQuad load_quad(RowFormat format, const std::byte* row,
                                            std::uint32_t quad) {
  const std::byte* from = row + std::size_t{quad} * format.quad_bytes();
  const std::uint32_t bytes = format.bytes_in_quad(quad);
  if (format.dtype == Dtype::float32) return load_bytes<4>(from, bytes, format.aligned);
  if (is_plain_float(format.dtype)) {
    const Words<2> halves = load_bytes<2>(from, bytes, format.aligned);
    return {{halves.of[0], halves.of[1]}};
  }
  const std::byte* trailer = row + format.payload_bytes();
  const std::uint32_t trailing = trailer_bytes(format.dtype);
  const auto word = [&](const std::byte* at, std::uint32_t size) {
    return load_bytes<1>(at, size, format.aligned).of[0];
  };
  // Without a trailer, word 1 repeats word 0: a branch would nest too deeply (tests/machine_code).
  const std::uint32_t scale_bytes = trailing == 0 ? bytes : trailing < 4 ? trailing : 4;
  return {{word(from, bytes), word(trailing == 0 ? from : trailer, scale_bytes),
           trailing == 8 ? word(trailer + 4, 4) : 0}};
}

template <class Element>
HOTROW_HOST_DEVICE Quad quad_of(Element element) {
  return {{element(0), element(1), element(2), element(3)}};
}

HOTROW_HOST_DEVICE inline Quad decode(Dtype dtype, const RawQuad& raw) {
  const auto half = [&](int i) {
    return static_cast<std::uint16_t>(raw.of[i / 2] >> (i % 2 * 16));
  };
  const auto scaled = [&](float scale) {
    return quad_of([&](int i) {
      return static_cast<float>(static_cast<std::int8_t>(raw.of[0] >> (8 * i))) * scale;
    });
  };
  const auto affine = [&](int bits, float scale, float bias) {
    return quad_of([&](int i) {
      return fmaf(static_cast<float>((raw.of[0] >> (bits * i)) & ((1U << bits) - 1)), scale, bias);
    });
  };
  switch (dtype) {
    case Dtype::float16:
      return quad_of([&](int i) { return float_from_float16(half(i)); });
    case Dtype::bfloat:
      return quad_of([&](int i) { return float_from_bfloat(half(i)); });
    case Dtype::qint8_rowwise_f32:
      return scaled(float_from_bits(raw.of[1]));
    case Dtype::qint8_rowwise_f16:
      return scaled(float_from_float16(half(2)));
    case Dtype::int8_norm:
      return scaled(0x1p-7F);
    case Dtype::quint8_rowwise_f32:
      return affine(8, float_from_bits(raw.of[1]), float_from_bits(raw.of[2]));
    case Dtype::quint8_rowwise_f16:
      return affine(8, float_from_float16(half(2)), float_from_float16(half(3)));
    case Dtype::quint4_rowwise_f16:
      return affine(4, float_from_float16(half(2)), float_from_float16(half(3)));
    case Dtype::uint8_norm:
      return affine(8, 0x1p-8F, 0);
    default:
      return quad_of([&](int i) { return float_from_bits(raw.of[i]); });
  }
}

/// Rounds a quad into a row of plain floats.
HOTROW_HOST_DEVICE inline void store_quad(RowFormat format, std::byte* row, std::uint32_t quad,
                                          const Quad& values) {
  std::byte* to = row + std::size_t{quad} * format.quad_bytes();
  if (format.dtype == Dtype::float32) {
    const Words<4> words{{float32_bits(values.of[0]), float32_bits(values.of[1]),
                          float32_bits(values.of[2]), float32_bits(values.of[3])}};
    store_bytes(to, words, format.bytes_in_quad(quad));
    return;
  }
  const auto half = [&](int i) -> std::uint32_t {
    return format.dtype == Dtype::float16 ? float16_bits(values.of[i]) : bfloat_bits(values.of[i]);
  };
  const Words<2> words{{half(0) | half(1) << 16, half(2) | half(3) << 16}};
  store_bytes(to, words, format.bytes_in_quad(quad));
}

/// Adds `sum` to a quad of a row of plain floats, rounding once.
HOTROW_HOST_DEVICE inline void add_to_quad(RowFormat format, std::byte* row, std::uint32_t quad,
                                           const Quad& sum) {
  const Quad old = decode(format.dtype, load_quad(format, row, quad));
  store_quad(format, row, quad, quad_of([&](int i) { return old.of[i] + sum.of[i]; }));
}

/// The same, from a row of fp32 sums.
HOTROW_HOST_DEVICE inline void add_sums_to_quad(RowFormat format, std::byte* row,
                                                std::uint32_t quad, const std::byte* sums) {
  const RawQuad sum = load_quad({Dtype::float32, format.elements}, sums, quad);
  add_to_quad(format, row, quad, decode(Dtype::float32, sum));
}

inline void add_sums_to_row(RowFormat format, std::byte* row, const std::byte* sums) {
  // With the format a constant, each quad of the usual case compiles to a few vector instructions.
  constexpr RowFormat kOneQuad{Dtype::float32, kQuad};
  std::uint32_t quad = 0;
  for (; format.dtype == Dtype::float32 && quad < format.elements / kQuad; ++quad) {
    add_sums_to_quad(kOneQuad, row + quad * sizeof(Quad), 0, sums + quad * sizeof(Quad));
  }
  for (; quad < format.quads(); ++quad) add_sums_to_quad(format, row, quad, sums);
}

}  // namespace hotrow::steps
