#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/directory.hpp"
#include "hotrow/map/id_map.hpp"
#include "hotrow/spec/engine.hpp"
#include "steps/keys.hpp"

namespace hotrow::cpu {

/// A context's counters and pending fault.
struct Account {
  Counters counters;
  Fault fault;
};

/// Everything about an operation but its rows: ids, policy, counters, faults and the journal. The
/// cpu engine and the host-metadata mode are built on it. All buffers must be readable on the host,
/// and the caller provides the lock.
class HostPolicy {
 public:
  explicit HostPolicy(const EngineSetup& setup);

  /// Returns whether the offsets, if any, are sound.
  bool lookup(const Lookup& lookup, Account& account);
  void write(const Write& write, Account& account, std::uint32_t other_threads = 0);
  void clear();
  void set_heuristic(const Heuristic& heuristic);
  void load_image(const CacheImage& image);

  /// For each key of the last operation. Slots are those before a lookup.
  std::span<const RowId> ids() const { return ids_; }
  std::span<const steps::KeyClass> classes() const { return classes_; }
  std::span<const std::uint32_t> slots() const { return slots_; }

  const Directory& directory() const { return directory_; }
  const steps::KeySpace& key_space() const { return key_space_; }
  TableStatus status() const;

  CacheImage restart_journal(std::size_t bytes, ImageScope scope);
  JournalPage read_journal();
  /// Ends the time of the operation that was just logged.
  void stop_clock();

 private:
  /// Fills `ids_` and `classes_`, and returns the number of keys out of range.
  std::uint32_t resolve(const Keys& keys, HitMask masked);
  void report_first_out_of_range(OperationKind kind, const Keys& keys, std::size_t first_position,
                                 Account& account);
  void count(const steps::Tally& tally, OperationKind kind, Account& account);
  void count_by_table(const Keys& keys);
  /// Null if the journal is off or full.
  JournalEntry* log(OperationKind kind, const Keys& keys = {}, std::size_t offsets = 0);

  const EngineSetup& setup_;
  std::vector<steps::TableRef> tables_;
  steps::KeySpace key_space_;
  std::vector<std::unique_ptr<IdMap>> sparse_maps_;
  std::vector<IdMapRef> sparse_rows_;
  Directory directory_;
  Counters counters_;
  std::vector<TableCounters> table_counters_;

  std::vector<RowId> ids_;
  std::vector<steps::KeyClass> classes_;
  std::vector<std::uint32_t> slots_;

  JournalPage journal_;
  std::size_t journal_words_ = 0;
  std::size_t journal_words_used_ = 0;
  std::chrono::steady_clock::time_point started_;
  bool timing_ = false;
};

}  // namespace hotrow::cpu
