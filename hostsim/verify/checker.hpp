#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "hostsim/verify/step.hpp"
#include "hotrow/table.hpp"

namespace hotrow {

/// Runs steps on an engine and on the reference, and holds both to the oracle. It compares every
/// output byte and the bytes around them, masks, faults, counters and the journal. After a mismatch
/// it is of no further use.
class Checker {
 public:
  /// The reference reads the backing tables in place unless they are written or on the device, in
  /// which case it takes a copy. The steps' buffers come from `options.allocator`.
  Checker(const Config& config, const TableOptions& options, const EngineWrapper& wrap = nullptr);
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker();

  /// Runs the steps back to back on context 0 or 1, and waits. A fault that both engines raise is
  /// no mismatch. Throws std::invalid_argument if the reference refuses a step. A refresh
  /// writes to the backing tables at once, so it must be the first step.
  [[nodiscard]] std::optional<Mismatch> run(std::span<const Step> steps, std::size_t context = 0);
  [[nodiscard]] std::optional<Mismatch> run(const Step& step) { return run({&step, 1}); }

  /// Compares the images, every resident row and the writable backing tables. Its time grows with
  /// those, not with the batch.
  [[nodiscard]] std::optional<Mismatch> check_contents();
  /// The cheap part of that: which key is in which slot, with what score.
  std::optional<Mismatch> check_resident_keys();

  /// Starts a journal on both engines, or stops it if `bytes` is 0.
  [[nodiscard]] std::optional<Mismatch> restart_journal(std::size_t bytes, ImageScope scope);

  /// What the last step of `run` returned, in host memory, until the next call. Rows that it left
  /// alone hold an arbitrary pattern.
  ConstRows output() const;
  std::span<const std::uint64_t> hit_mask() const;

  /// The engine under test, for reading counters and images.
  const Table& table() const;
  Context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hotrow
