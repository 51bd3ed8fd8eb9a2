#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "hostsim/bench/subject.hpp"

// Each of these measures one kind of case; docs/command-line.md defines them.
namespace hotrow::bench {

Result time_steady(Rig& rig);
/// Plays from batch `first` on.
Result time_from_cold(Rig& rig, const Layout& layout, std::size_t first = 0);
Result time_first_batches(Rig& rig);
/// The last batches of `steady`, under another layout.
Result time_from_warm(Rig& rig, const Layout& layout);
/// The same in bags. With a `dtype`, the table and the cache hold as many rows and elements of
/// that.
Result time_pooled(Rig& rig, std::optional<Dtype> dtype = {});

/// Who else uses the cache: nobody, an admin server, one with 64 clients, or one with a dashboard.
enum class Company : std::uint8_t { none, server, crowd, dashboard };
/// As many batches again after `steady`, since a server's work comes in pulses.
Result time_in_company(Rig& rig, Company company);

struct HitsCase {
  std::size_t row_bytes = 0;
  bool learning = false;
  bool sparse = false;
  /// If given, many calls of so few keys.
  std::size_t small_batch = 0;
};
Result time_hits(Rig& rig, const HitsCase& hits);

/// `updated_rows` are written by another context every 2 ms.
Result time_latency(Rig& rig, std::size_t batch, std::size_t updated_rows = 0);

struct WriteCase {
  OperationKind kind = OperationKind::insert;
  bool through = false;
  bool modify_on_gpu = true;
};
Result time_write(Rig& rig, const WriteCase& write);
Result time_insert_evict(Rig& rig);

/// Inserts new sparse keys, twice as many as fit, each batch with `rows`. Returns the next batch.
std::size_t fill_sparse(Rig& rig, Subject& subject, ConstRows rows);

}  // namespace hotrow::bench
