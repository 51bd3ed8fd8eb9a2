#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "gpu/kernels/copy.cuh"

// Where a looked-up key's row comes from, and where it goes.
namespace hotrow::gpu {

using steps::KeyClass;

/// A word of `Scratch::sources`: a kind in the high bits, and an index.
struct Source {
  enum Kind : std::uint32_t {
    cache,    ///< The index is a slot.
    fetched,  ///< Pooled: the index is the position to which the row is fetched.
    landed,   ///< The same, at that position itself, once the row is there.
    none,     ///< The index is a KeyClass; `counted` is a miss.
  };

  std::uint32_t word;

  __device__ static Source of(Kind kind, std::uint32_t index) { return {kind << 30 | index}; }
  __device__ static Source without_row(KeyClass why) {
    return of(none, static_cast<std::uint32_t>(why));
  }

  /// kNone is a miss.
  __device__ static Source of_slot(std::uint32_t slot) {
    return slot == kNone ? without_row(KeyClass::counted) : of(cache, slot);
  }

  __device__ Kind kind() const { return static_cast<Kind>(word >> 30); }
  __device__ std::uint32_t index() const { return word % (1U << 30); }
  __device__ bool is(KeyClass why) const { return word == without_row(why).word; }
};

/// The copy that needs nothing from the backing table, if the key has one.
__device__ inline RowCopy local_copy(const LookupOperation& lookup, std::uint32_t position,
                                     Source source) {
  if (source.kind() == Source::cache)
    return {lookup.cache.rows[source.index()], lookup.output[position]};
  const bool zeroes = source.is(KeyClass::padding) || source.is(KeyClass::out_of_range);
  return {nullptr, zeroes ? lookup.output[position] : nullptr};
}

/// Where missed rows land: in the output itself, unless that is pooled.
__device__ inline Rows landing_rows(const LookupOperation& lookup) {
  if (lookup.kind != OperationKind::find_and_pool) return lookup.output;
  Rows rows = lookup.cache.rows;
  rows.data = lookup.scratch.rows;
  return rows;
}

/// Notes a key's part in its bag, with a single store.
__device__ inline void note_term(const LookupOperation& lookup, std::uint32_t position,
                                 Source source) {
  const Rows rows = source.kind() == Source::cache ? lookup.cache.rows : landing_rows(lookup);
  const steps::Term term{source.kind() == Source::none ? nullptr : rows[source.index()],
                         steps::weight_at(lookup.pooling, position), source.is(KeyClass::padding)};
  reinterpret_cast<uint4*>(lookup.scratch.terms)[position] = cuda::std::bit_cast<uint4>(term);
}

}  // namespace hotrow::gpu
