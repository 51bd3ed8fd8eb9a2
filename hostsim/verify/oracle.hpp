#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "hostsim/verify/step.hpp"
#include "hotrow/spec/config.hpp"

namespace hotrow {

/// The last write of each row. It knows no policy, so it cannot say whether a key should hit, but
/// it notices any row that is stale, torn or invented.
class Oracle {
 public:
  /// Rows that were never written are read from `backing`, which must be in host memory.
  Oracle(const Config& config, std::span<const BackingTable> backing);

  /// The step's keys' rows in the backing tables, packed; zeros where there is none.
  std::vector<std::byte> table_rows(const Step& step) const;

  /// Takes note of a step before any engine runs it. For a refresh, it also writes the step's rows
  /// to those of its backing tables that are writable.
  void record(const Step& step);

  /// The position of the first key for which a find or peek gave a wrong row.
  std::optional<std::size_t> first_wrong_row(const Step& step, ConstRows output,
                                             const std::uint64_t* hits) const;

 private:
  using Row = std::vector<std::byte>;
  struct Source {
    ConstRows rows;
    RowId first_id = 0;
    bool writable = false;
    std::unordered_map<std::int64_t, std::size_t> sparse_rows;
  };
  /// A key that names a row.
  struct Use {
    std::size_t position;
    RowId id;
    /// Null without a backing table.
    const std::byte* table_row;
    bool writable = false;
  };

  std::vector<Use> uses(const Step& step) const;
  Row row_at(const std::byte* bytes) const { return {bytes, bytes + config_.row_size_in_bytes}; }
  void accumulate(const Step& step);
  void add(const Use& use, const std::vector<float>& sum);

  Config config_;
  bool writes_through_;
  std::vector<Source> sources_;
  /// With write-through, the row. Otherwise the row if it is resident; empty if that depends on
  /// when it was admitted.
  std::unordered_map<RowId, Row> written_;
};

}  // namespace hotrow
