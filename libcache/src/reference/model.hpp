#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "hotrow/spec/engine.hpp"
#include "reference/policy.hpp"

namespace hotrow::reference {

/// What an operation leaves for its context and the journal.
struct Outcome {
  Counters counters;
  Fault fault;
  /// `padding_id()` for each key that is not counted.
  std::vector<RowId> ids;
  /// Whatever `count_misses` says.
  std::uint64_t hits = 0;
};

/// The operations on rows, for one thread at a time.
class Model {
 public:
  explicit Model(const EngineSetup& setup);

  Outcome lookup(const Lookup& lookup);
  Outcome write(const Write& write);
  void load_image(const CacheImage& image, ConstRows slot_rows);
  void refresh();

  Policy& policy() { return policy_; }
  const Policy& policy() const { return policy_; }
  const std::vector<TableCounters>& table_counters() const { return table_counters_; }

 private:
  enum class KeyClass : std::uint8_t { masked, padding, out_of_range, counted };
  struct Key {
    KeyClass kind = KeyClass::counted;
    RowId id = 0;
    /// Before the operation.
    std::optional<std::size_t> slot;
  };

  std::optional<RowId> id_of(std::size_t table, std::int64_t key) const;
  std::vector<Key> classify(const Keys& keys, HitMask mask, Outcome& outcome) const;
  std::size_t table_of(RowId id) const;
  std::byte* table_row(RowId id) const;
  std::byte* slot_row(std::size_t slot) { return &rows_[slot * row_bytes_]; }
  const std::byte* current_row(const Key& key);

  void answer(const Lookup& lookup, const std::vector<Key>& keys);
  void pool(const Lookup& lookup, const std::vector<Key>& keys, Fault& fault);
  void count_and_learn(const std::vector<Key>& keys, Counters& counters);
  void insert(const Write& write, const std::vector<Key>& keys, Counters& counters);
  void accumulate(const Write& write, const std::vector<Key>& keys);
  std::vector<std::byte*> rows_to_update(const Write& write, const Key& key);

  const EngineSetup& setup_;
  std::size_t row_bytes_;
  Policy policy_;
  std::vector<std::byte> rows_;
  /// These three have one entry for each backing table.
  std::vector<RowId> first_ids_;
  std::vector<std::unordered_map<std::int64_t, std::size_t>> sparse_rows_;
  std::vector<TableCounters> table_counters_;
};

}  // namespace hotrow::reference
