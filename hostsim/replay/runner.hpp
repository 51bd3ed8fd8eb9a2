#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "hostsim/verify/step.hpp"
#include "hotrow/spec/latencies.hpp"
#include "hotrow/table.hpp"

namespace hotrow {

/// Owns a table, runs steps on it, and keeps a digest of the rows that they return. It reads those
/// fields of a step that `Script` sets.
class Runner {
 public:
  virtual ~Runner() = default;

  /// May return while the steps' work is still queued, but needs `steps` no longer.
  [[nodiscard]] virtual std::optional<Mismatch> run(std::span<const Step> steps) = 0;
  /// Waits, and makes the checks that are still due.
  [[nodiscard]] virtual std::optional<Mismatch> finish() = 0;
  /// Waits.
  virtual std::uint64_t output_digest() = 0;

  virtual const Table& table() const = 0;
  virtual Context& context() = 0;

  /// Of lookups, from call to finish. On the GPU, most small ones are left out, to run back to
  /// back.
  const Latencies& latencies() const { return latencies_; }

 protected:
  Latencies latencies_;
};

/// Calls the table as a server would, with keys and rows in the engine's memory.
std::unique_ptr<Runner> make_direct_runner(const Config& config, const TableOptions& options,
                                           const EngineWrapper& wrap);

/// Compares every step with the reference. It takes no latencies.
std::unique_ptr<Runner> make_checked_runner(const Config& config, const TableOptions& options,
                                            const EngineWrapper& wrap);

/// For a table with a source: compares every row with the one that the source has afterwards.
std::unique_ptr<Runner> make_source_checked_runner(const Config& config,
                                                   const TableOptions& options,
                                                   const EngineWrapper& wrap);

/// Whether the step's hit mask tells which of its rows were written.
inline bool fills_hits_only(const Step& step, const Table& table) {
  if (step.kind == OperationKind::find_and_pool) return false;
  return step.kind == OperationKind::peek || table.backing().empty();
}

inline bool returns_rows(const Step& step) {
  return is_lookup(step.kind) || step.kind == OperationKind::peek;
}

}  // namespace hotrow
