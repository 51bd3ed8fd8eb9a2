#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "hotrow/memory/mapped_file.hpp"
#include "hotrow/spec/engine.hpp"
#include "table/footprint.hpp"

namespace hotrow {

class IdMap;
struct TableCore;

/// Carries a table's updates to every cache in the process whose backing tables share memory with
/// its own, at one address or through two mappings of a file. Such updates take turns under one
/// lock: each waits until its rows are in memory, and then has the other caches reread the rows
/// that it touched. An update of a table without aliases only reads a flag.
class Aliases {
 public:
  /// Finds the aliases of a table whose engine is ready, and becomes one of theirs.
  explicit Aliases(TableCore& core);
  Aliases(const Aliases&) = delete;
  Aliases& operator=(const Aliases&) = delete;
  ~Aliases();

  /// Whether updates write through to two backing tables of this cache that share memory.
  bool overlaps_itself() const { return overlaps_itself_; }

  /// Runs an update on `engine`, a context of this table on `stream`.
  void write(EngineContext& engine, Stream stream, const Write& update);

 private:
  /// A write to this cache's backing table `table` may change `other_table` of `other`.
  struct Link {
    std::size_t table;
    Footprint written;
    Aliases* other;
    std::size_t other_table;
    Footprint read;
    /// False from a backing table to itself, which only serves `on_update`.
    bool rereads;
  };
  class Rereader;

  void link_to(Aliases& other);
  void unlink();
  bool writes_on_gpu_to(const Aliases& other) const;
  /// Allocates, before anything is written, most of what `pass_on` needs.
  void prepare();
  void pass_on(const Keys& keys, Stream stream);
  std::optional<std::uint64_t> row_of(std::size_t table, std::int64_t key) const;

  TableCore& core_;
  /// These two have one entry for each backing table.
  std::vector<std::optional<FilePosition>> file_positions_;
  std::vector<std::unique_ptr<IdMap>> sparse_rows_;

  std::vector<Link> links_;
  std::atomic<bool> has_links_ = false;
  bool overlaps_itself_ = false;
  std::unique_ptr<Rereader> rereader_;
};

}  // namespace hotrow
