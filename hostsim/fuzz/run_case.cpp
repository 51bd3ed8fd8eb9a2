#include <algorithm>
#include <cstring>

#include "hostsim/fuzz/data.hpp"
#include "hostsim/fuzz/dice.hpp"
#include "hostsim/fuzz/fuzz.hpp"
#include "hostsim/verify/checker.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// The backing tables and the private stream.
class Handles {
 public:
  Handles(const FuzzCase& fuzz_case, const FuzzTarget& target)
      : options_{.engine = target.engine, .allocator = target.allocator} {
    const bool on_gpu = target.engine == EngineKind::gpu ||
                        (target.engine == EngineKind::automatic && gpu_available());
    options_.slow_random_reads = fuzz_case.slow_random_reads;
    options_.scratch_on_demand = fuzz_case.seed % 3 == 0;
    if (fuzz_case.private_stream) options_.private_stream = stream_.get();
    for (std::size_t index = 0; index < fuzz_case.tables.size(); ++index) {
      const FuzzTable& table = fuzz_case.tables[index];
      std::vector<std::int64_t>& ids =
          ids_.emplace_back(table.keys == RowKeys::dense ? 0 : table.rows);
      for (std::size_t row = 0; row < ids.size(); ++row)
        ids[row] = key_of_row(fuzz_case, index, row);
      options_.backing.push_back(
          {make_rows(fuzz_case, index, on_gpu ? table.space : MemorySpace::host), table.writable,
           host_span(ids), concat("table ", index)});
    }
  }

  const TableOptions& options() const { return options_; }

 private:
  ConstRows make_rows(const FuzzCase& fuzz_case, std::size_t index, MemorySpace space) {
    const FuzzTable& table = fuzz_case.tables[index];
    const std::size_t row_bytes = fuzz_case.config.row_size_in_bytes;
    const std::size_t stride = row_bytes + table.gap;
    const std::vector<std::byte> packed =
        random_rows(fuzz_case.seed + index, fuzz_case.config.value_dtype, table.rows, row_bytes);
    std::vector<std::byte> bytes(table.shift + table.rows * stride - table.gap);
    for (std::size_t row = 0; row < table.rows; ++row) {
      std::memcpy(&bytes[table.shift + row * stride], &packed[row * row_bytes], row_bytes);
    }
    const Span<std::byte> memory =
        memory_.emplace_back(bytes.size(), space, options_.allocator).span();
    hotrow::copy(host_span(bytes), memory, stream_.get());
    if (space == MemorySpace::device) synchronize(stream_.get());
    return {memory.data + table.shift, table.rows, row_bytes, stride, space};
  }

  OwnedStream stream_;
  std::vector<Buffer<std::byte>> memory_;
  std::vector<std::vector<std::int64_t>> ids_;
  TableOptions options_;
};

CacheImage make_image(const FuzzStep& planned, Checker& checker) {
  Dice dice(planned.data_seed);
  const Table& table = checker.table();
  const Config config = table.config();
  std::vector<ScoredRow> rows;
  for (const std::int64_t key : planned.step.keys) {
    const auto id = static_cast<RowId>(key);
    if (key == config.invalid_key) continue;
    rows.push_back({config.uvm_num_rows == 0 ? id : id % config.uvm_num_rows,
                    kMaxLevel - static_cast<int>(dice.magnitude(300))});
  }
  CacheImage image = rows.empty() ? checker.context().image()
                                  : image_holding(rows, table.geometry(), config.heuristic);
  const auto reset = [&](double& clock) {
    if (dice.one_in(2)) clock = kClockTicks - static_cast<double>(dice.magnitude(2048)) / 4;
  };
  reset(image.policy.clock);
  std::ranges::for_each(image.policy.trial_clocks, reset);
  if (dice.one_in(2)) image.policy.lag = dice.between(160, 512);
  if (dice.one_in(2)) image.policy.leader = dice.below(kLruTrial);
  if (dice.one_in(2))
    image.policy.calm =
        dice.between((kCalmToRest - 1) * table.capacity(), kMostCalm * table.capacity());
  if (dice.one_in(2)) image.policy.rest = dice.below(4);
  return image;
}

Step complete(const FuzzStep& planned, Checker& checker) {
  Step step = planned.step;
  const Config config = checker.table().config();
  const bool backed = config.uvm_num_rows != 0;
  const auto draw = [&](Dtype dtype, std::size_t count, std::size_t row_bytes) {
    step.values = random_rows(planned.data_seed, dtype, count, row_bytes);
  };
  const std::size_t keys = step.keys.size();
  if (step.kind == OperationKind::update || step.kind == OperationKind::refresh ||
      (step.kind == OperationKind::insert && !backed)) {
    draw(config.value_dtype, keys, config.row_size_in_bytes);
  } else if (step.kind == OperationKind::update_accumulate) {
    const std::size_t elements = elements_in_row(config.value_dtype, config.row_size_in_bytes);
    draw(step.value_dtype, keys, bytes_in_row(step.value_dtype, elements));
  } else if (step.kind == OperationKind::find_and_pool && is_weighted(step.pooling)) {
    draw(step.value_dtype, keys, bytes_in_row(step.value_dtype, 1));
  } else if (step.kind == OperationKind::load_image) {
    step.image = make_image(planned, checker);
    if (!backed) draw(config.value_dtype, step.image.ids.size(), config.row_size_in_bytes);
  }
  return step;
}

std::optional<Mismatch> run_prelude(const FuzzStep& planned, Checker& checker) {
  if (planned.prelude == Prelude::none) return std::nullopt;
  if (planned.prelude == Prelude::set_host_threads) {
    checker.table().set_host_threads(static_cast<int>(planned.prelude_value));
    return std::nullopt;
  }
  return checker.restart_journal(
      planned.prelude == Prelude::start_journal ? planned.prelude_value : 0,
      static_cast<ImageScope>(planned.data_seed % 3));
}

bool run_together(const FuzzStep& first, const FuzzStep& second) {
  return first.joins_next && first.context == second.context && second.prelude == Prelude::none &&
         second.step.kind != OperationKind::load_image &&
         second.step.kind != OperationKind::refresh;
}

}  // namespace

std::optional<Mismatch> run_fuzz_case(const FuzzCase& fuzz_case, const FuzzTarget& target) {
  validate(fuzz_case.config);
  const DeviceScope device(fuzz_case.config.device_id);
  const Handles handles(fuzz_case, target);
  Checker checker(fuzz_case.config, handles.options(), target.wrap);
  const std::vector<FuzzStep>& steps = fuzz_case.steps;
  std::vector<Step> group;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    try {
      if (auto mismatch = run_prelude(steps[i], checker)) return mismatch;
      group.push_back(complete(steps[i], checker));
      if (i + 1 < steps.size() && run_together(steps[i], steps[i + 1])) continue;
      if (auto mismatch = checker.run(group, steps[i].context)) return mismatch;
      if (auto mismatch = checker.check_contents()) return mismatch;
    } catch (const std::runtime_error& error) {
      return Mismatch{i, concat("at batch ", i, " the engine threw: ", error.what())};
    }
    group.clear();
  }
  return std::nullopt;
}

}  // namespace hotrow
