#include <algorithm>
#include <optional>

#include "hostsim/fuzz/dice.hpp"
#include "hostsim/fuzz/fuzz.hpp"
#include "hostsim/fuzz/key_source.hpp"

namespace hotrow {
namespace {

using enum MemorySpace;
using enum OperationKind;

/// What a case is large in. One thing at a time keeps the mean case quick.
struct Scale {
  std::size_t most_elements = 40;
  std::size_t least_sets = 1;
  std::size_t most_sets = 6;
  std::size_t most_keys = 300;
  std::size_t most_steps = 24;
  /// Nearly all steps are lookups, so that gates, trials and clocks go through their cycles.
  bool mostly_lookups = false;
  /// The tables have more rows than tags tell apart.
  bool hashed_tags = false;
};

Scale draw_scale(Dice& dice) {
  const std::uint64_t roll = dice.below(1000);
  if (roll < 2)
    return {.most_elements = 2,
            .least_sets = 16'385,
            .most_sets = 40'000,
            .most_keys = 100'000,
            .most_steps = 3};
  if (roll < 5)
    return {.most_elements = 4, .most_sets = 4096, .most_keys = 100'000, .most_steps = 5};
  if (roll < 20) return {.most_elements = 2, .least_sets = 513, .most_sets = 900, .most_steps = 12};
  if (roll < 45) return {.most_elements = 2, .most_sets = 2, .hashed_tags = true};
  if (roll < 100) return {.most_elements = 2100, .most_sets = 2, .most_keys = 40, .most_steps = 10};
  if (roll < 170) return {.most_elements = 300, .most_steps = 10};
  if (roll < 280)
    return {.most_elements = 16, .most_sets = 40, .most_keys = 5000, .most_steps = 10};
  if (roll < 400)
    return {.most_elements = 8, .least_sets = 33, .most_sets = 140, .most_keys = 1200};
  if (roll < 500)
    return {.most_elements = 4,
            .most_sets = 3,
            .most_keys = 100,
            .most_steps = 160,
            .mostly_lookups = true};
  return {};
}

Heuristic draw_heuristic(Dice& dice) {
  using enum HeuristicKind;
  Heuristic heuristic{dice.pick({adaptive, adaptive, adaptive, adaptive, adaptive, always, always,
                                 never, threshold, fsm, statistical})};
  if (dice.one_in(4)) heuristic.half_life = dice.pick({0.01, 0.3, 1.0, 4.0, 50.0, 100000.0});
  if (dice.one_in(4)) heuristic.margin = dice.pick({1, 2, 8, 16, 40, 1000});
  if (dice.one_in(5)) heuristic.max_admissions = dice.magnitude(300);
  if (dice.one_in(2)) heuristic.max_rest = dice.below(4);
  heuristic.threshold = dice.pick({0.0, 0.05, 0.25, 0.5, 0.75, 1.0});
  heuristic.window = dice.pick<std::uint32_t>({2, 2, 3, 3, 5, 14, kMaxWindow});
  heuristic.inserts = dice.magnitude(6);
  heuristic.outliers = dice.magnitude(3);
  heuristic.k = dice.pick({0.0, 0.5, 1.0, 2.6});
  if (dice.one_in(4)) heuristic.min_insert_interval = dice.magnitude(5);
  if (dice.one_in(4)) heuristic.min_insert_size = dice.magnitude(200);
  return heuristic;
}

Dtype draw_float_type(Dice& dice) {
  return dice.pick({Dtype::float32, Dtype::float16, Dtype::bfloat});
}

std::size_t draw_row_bytes(Dice& dice, Dtype dtype, std::size_t most_elements) {
  std::size_t elements = dice.between(1, most_elements);
  if (dice.one_in(2)) elements = std::bit_floor(elements);
  if (dice.one_in(8)) ++elements;
  while (bytes_in_row(dtype, elements) % 2 != 0) ++elements;
  return bytes_in_row(dtype, elements);
}

Config draw_config(Dice& dice, const Scale& scale) {
  Config config;
  config.value_dtype =
      dice.one_in(2) ? draw_float_type(dice) : static_cast<Dtype>(dice.below(kDtypeCount));
  config.row_size_in_bytes = draw_row_bytes(dice, config.value_dtype, scale.most_elements);
  const std::size_t sets =
      scale.least_sets - 1 + dice.magnitude(scale.most_sets - scale.least_sets + 1);
  config.capacity = sets * kWays + dice.below(kWays);
  if (dice.one_in(4))
    config.max_modify_size = scale.most_keys / 64 + dice.magnitude(scale.most_keys);
  config.count_misses = !dice.one_in(8);
  config.disable_uvm_update = dice.one_in(5);
  config.uvm_cpu_accumulate = dice.one_in(2);
  config.data_storage_on_host = dice.one_in(8);
  config.modify_on_gpu = !dice.one_in(4);
  config.kernel_mode_type = static_cast<KernelMode>(dice.below(4));
  if (dice.one_in(2)) config.kernel_mode_value = dice.magnitude(2 * scale.most_keys);
  config.invalid_key =
      dice.pick<std::int64_t>({-1, -1, -1, -1, 0, 0, 3, INT32_MAX, INT64_MIN, INT64_MAX});
  config.heuristic = draw_heuristic(dice);
  config.host_threads = dice.pick({kAutomaticHostThreads, 0, 0, 1, 1, 2, 3});
  config.max_batch = dice.one_in(3) ? dice.magnitude(scale.most_keys) : 2 * scale.most_keys;
  config.out_of_range = dice.one_in(3) ? OutOfRange::zero : OutOfRange::error;
  config.seed = dice.one_in(4) ? 0 : dice.bits();
  return config;
}

class Generator {
 public:
  Generator(std::uint64_t seed, const ConfigOverride& override_config)
      : dice_(seed), scale_(draw_scale(dice_)), case_{seed, draw_config(dice_, scale_)} {
    if (override_config) override_config(case_.config);
    if (case_.config.cache_size != 0) case_.config.capacity = 0;
    validate(case_.config);
    case_.private_stream = dice_.one_in(6);
    if (scale_.hashed_tags || !dice_.one_in(5)) draw_tables();
    if (dice_.one_in(6)) size_by_bytes();
    if (dice_.one_in(2)) favourite_ = draw_kind();
    case_.slow_random_reads = dice_.one_in(2);
    has_tickets_ = dice_.one_in(2);
  }

  FuzzCase finish() && {
    KeySource keys(case_, dice_);
    const std::size_t steps = dice_.between(scale_.most_steps / 3 + 1, scale_.most_steps);
    const bool journals = dice_.one_in(4);
    const bool joins = scale_.mostly_lookups || has_tickets_ || dice_.one_in(2);
    for (std::size_t i = 0; i < steps; ++i) {
      FuzzStep next{draw_step(keys), dice_.bits(), dice_.one_in(6) ? 1U : 0U};
      next.joins_next =
          joins && !next.step.captured && !dice_.one_in(scale_.mostly_lookups ? 8 : 3);
      if (journals && (i == 0 || dice_.one_in(12))) {
        next.prelude = i > 0 && dice_.one_in(2) ? Prelude::stop_journal : Prelude::start_journal;
        next.prelude_value = dice_.pick({1024, 3000, 20'000, 1 << 18, 1 << 18});
      } else if (dice_.one_in(40)) {
        next.prelude = Prelude::set_host_threads;
        next.prelude_value = dice_.pick({kAutomaticHostThreads, 0, 1, 4});
      }
      if (next.step.captured) {
        // Only the same context at the same addresses replays a graph.
        next.context = 0;
        if (i > 0) case_.steps.back().joins_next = false;
        next.joins_next = joins && dice_.one_in(2);
      }
      case_.steps.push_back(std::move(next));
    }
    return std::move(case_);
  }

 private:
  void draw_tables() {
    const std::size_t count = dice_.one_in(60)  ? dice_.between(6, kMaxTables)
                              : dice_.one_in(3) ? dice_.between(2, 5)
                                                : 1;
    const std::size_t capacity = std::max(case_.config.capacity, std::size_t{kWays});
    std::size_t rows =
        std::min<std::size_t>(capacity * dice_.pick({1, 4, 6, 10, 24, 60}) / 2, 600'000);
    if (scale_.hashed_tags) rows = capacity / kWays * kExactTags + dice_.pick({0, 1, 500, 9000});
    const MemorySpace usual = dice_.pick({pinned, pinned, pinned, device, host});
    for (std::size_t i = 0; i < count; ++i) {
      FuzzTable table{i + 1 == count ? std::max<std::size_t>(rows, 1)
                                     : 1 + dice_.below(2 * rows / (count - i))};
      rows -= std::min(rows, table.rows);
      if (table.rows < 20'000 && dice_.one_in(4)) {
        table.keys = dice_.pick({RowKeys::small_sparse, RowKeys::scattered, RowKeys::shifted});
      }
      table.space = count > 5 && usual == host ? pinned : usual;
      if (dice_.one_in(4)) table.space = dice_.pick({pinned, device, usual});
      draw_misalignment(table.shift, table.gap);
      table.writable = !case_.config.disable_uvm_update || dice_.one_in(2);
      case_.tables.push_back(table);
      if (case_.seed % 2 == 0) case_.config.uvm_num_rows += table.rows;
    }
  }

  void size_by_bytes() {
    Config& config = case_.config;
    if (config.capacity == 0) return;
    const Geometry geometry = make_geometry(config.capacity, config.seed, 0);
    config.cache_size = config.capacity * config.row_size_in_bytes + metadata_bytes(geometry);
    config.capacity = 0;
  }

  void draw_misalignment(std::size_t& shift, std::size_t& gap) {
    if (dice_.one_in(4)) shift = dice_.pick({1, 2, 3, 4, 8, 16});
    if (dice_.one_in(4)) gap = dice_.pick({1, 2, 4, 5, 8, 16, 48});
  }

  OperationKind draw_kind() {
    const Dtype dtype = case_.config.value_dtype;
    const bool backed = !case_.tables.empty();
    OperationKind kind = dice_.pick({find, find, find, find, find, find_and_pool, find_and_pool,
                                     find_and_pool, insert, insert, insert_from_uvm, update, update,
                                     update_accumulate, update_accumulate, erase, peek});
    if (dice_.one_in(10))
      kind = dice_.pick(
          {clear, set_heuristic, set_heuristic, load_image, load_image, refresh, refresh});
    if (favourite_ && dice_.one_in(2)) kind = *favourite_;
    if (scale_.mostly_lookups && !dice_.one_in(backed ? 8 : 2)) kind = find;
    if (kind == find_and_pool && !(backed && is_decodable(dtype))) return backed ? find : insert;
    if ((kind == insert_from_uvm || kind == refresh) && !backed) return insert;
    return kind == update_accumulate && !is_plain_float(dtype) ? update : kind;
  }

  std::size_t draw_key_count() {
    if (dice_.one_in(40)) return 0;
    if (dice_.one_in(2)) return dice_.between(1, scale_.most_keys);
    const std::size_t count = dice_.magnitude(scale_.most_keys);
    return dice_.one_in(3) ? std::bit_floor(count) + dice_.between(0, 2) - 1 : count;
  }

  void draw_mask(Step& step) {
    step.without_mask = step.kind == find && !case_.tables.empty() && dice_.one_in(3);
    if (step.without_mask || !dice_.one_in(4)) return;
    step.mask.resize(mask_words(step.keys.size()));
    for (std::uint64_t& word : step.mask) {
      const std::uint64_t half = dice_.bits();
      word = dice_.pick<std::uint64_t>({0, half, half, half & (half << 1), ~std::uint64_t{0}});
    }
  }

  void draw_offsets(Step& step) {
    const auto keys = static_cast<std::int64_t>(step.keys.size());
    const std::size_t usual = dice_.pick({1, 3, 8, 40, 300});
    step.offsets = {0};
    while (step.offsets.back() < keys || dice_.one_in(4)) {
      const auto length = static_cast<std::int64_t>(
          dice_.one_in(24) ? dice_.pick({63, 64, 65, 128, 129, 1100, 30'000})
                           : dice_.between(0, usual));
      step.offsets.push_back(std::min(keys, step.offsets.back() + length));
    }
    if (!dice_.one_in(12)) return;
    for (std::size_t faults = dice_.magnitude(2); faults > 0; --faults) {
      std::int64_t& offset = step.offsets[dice_.below(step.offsets.size())];
      offset =
          dice_.pick<std::int64_t>({offset / 2, keys + 1, -1, 1, INT32_MAX, INT64_MAX, INT64_MIN});
    }
  }

  void draw_pooling(Step& step, std::size_t& count) {
    step.pooling = static_cast<PoolingType>(dice_.below(5));
    step.output_dtype = draw_float_type(dice_);
    step.placement.int32_offsets = dice_.one_in(2);
    if (step.pooling == PoolingType::concatenate || dice_.one_in(2)) return;
    step.hotness = dice_.magnitude(std::max<std::size_t>(dice_.one_in(2) ? count : count / 8, 1));
    count -= count % step.hotness;
  }

  Step draw_step(KeySource& keys) {
    if (graph_ && case_.tables.size() < 2 && dice_.one_in(3)) {
      Step again = *graph_;
      keys.draw(again.keys.size(), again);
      again.placement = graph_->placement;
      return again;
    }
    if (graph_ && dice_.one_in(4)) return *graph_;

    Step step{.kind = draw_kind(), .value_dtype = draw_float_type(dice_)};
    Placement& at = step.placement;
    if (dice_.one_in(3)) {
      for (MemorySpace* space : {&at.keys, &at.rows, &at.others})
        *space = dice_.pick({device, pinned, host});
    }
    draw_misalignment(at.shift, at.gap);
    if (step.kind == set_heuristic) step.heuristic = draw_heuristic(dice_);
    if (step.kind == clear || step.kind == set_heuristic ||
        (step.kind == load_image && !dice_.one_in(3))) {
      return step;
    }

    std::size_t count = draw_key_count();
    if (step.kind == find_and_pool) draw_pooling(step, count);
    keys.draw(count, step);
    if (step.kind == find || step.kind == peek) draw_mask(step);
    if (step.kind == find_and_pool && step.pooling != PoolingType::concatenate &&
        step.hotness == 0) {
      draw_offsets(step);
    }
    if (is_insert(step.kind)) {
      step.follow_heuristic = dice_.one_in(3);
      step.report_evicted_ids = dice_.one_in(2);
      step.report_evicted_rows = step.report_evicted_ids && dice_.one_in(2);
    }
    step.captured = is_lookup(step.kind) && dice_.one_in(scale_.mostly_lookups ? 400 : 30);
    if (is_lookup(step.kind) && has_tickets_) {
      using enum TicketUse;
      step.ticket =
          dice_.pick({none, committed, committed, committed, from_other_context, dropped});
      step.ticket_lead = dice_.pick({0, 1, 1, 2, 8});
    }
    if (step.captured) graph_ = step;
    return step;
  }

  Dice dice_;
  Scale scale_;
  FuzzCase case_;
  bool has_tickets_ = false;
  /// Takes half of the steps.
  std::optional<OperationKind> favourite_;
  /// The last captured step, to be repeated with other keys.
  std::optional<Step> graph_;
};

}  // namespace

FuzzCase generate_fuzz_case(std::uint64_t seed, const ConfigOverride& override_config) {
  return Generator(seed, override_config).finish();
}

}  // namespace hotrow
