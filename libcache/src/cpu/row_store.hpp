#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "cpu/host_policy.hpp"
#include "steps/pool.hpp"

namespace hotrow::cpu {

/// The cpu engine's rows. Each member carries out the operation that the host policy has just
/// decided.
class RowStore {
 public:
  RowStore(const EngineSetup& setup, const HostPolicy& policy);

  /// Before the host policy decides admissions, so that nothing can fail before their rows are
  /// filled.
  void reserve(std::size_t keys) { terms_.reserve(keys); }

  void lookup(const Lookup& lookup, bool offsets_are_sound);
  void write(const Write& write);
  void load(const CacheImage& image, ConstRows slot_rows);
  void refresh();

 private:
  std::byte* slot_row(std::uint32_t slot) const { return rows_.data() + slot * row_bytes_; }
  /// The row that a lookup finds for a key, or null.
  const std::byte* source_row(std::size_t position) const;
  /// Calls `change(row)` for the cache's and the table's copy of a row, as far as the write
  /// reaches them.
  template <class Change>
  void change_row(const Write& write, RowId id, Change change);

  void find(const Lookup& lookup) const;
  void pool(const Lookup& lookup, bool offsets_are_sound);
  void insert(const Write& write);
  void accumulate(const Write& write);

  const EngineSetup& setup_;
  const HostPolicy& policy_;
  std::size_t row_bytes_;
  Buffer<std::byte> rows_;
  std::vector<steps::Term> terms_;
  std::vector<std::pair<RowId, std::uint32_t>> sorted_keys_;
};

}  // namespace hotrow::cpu
