#include "hostsim/fuzz/tiers_case.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <list>
#include <numeric>
#include <thread>

#include "hostsim/fuzz/data.hpp"
#include "hostsim/fuzz/dice.hpp"
#include "hostsim/fuzz/memory_source.hpp"
#include "hotrow/memory/buffer.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"

namespace hotrow {
namespace {

using Bytes = std::vector<std::byte>;
using Numbers = std::vector<std::int64_t>;

constexpr std::size_t kMostSteps = 80;
constexpr std::size_t kMostTickets = 12;
constexpr std::int64_t kPadding = -1;
constexpr std::byte kUnwritten{0xa5};

void expect(bool holds, const auto&... message) {
  if (!holds) throw std::runtime_error(concat(message...));
}

/// Lets a case wait for a ticket's fetch, or make it fail.
class ObservedSource final : public MemorySource {
 public:
  void fetch(std::span<const std::int64_t> keys, Rows rows, HitMask found) override {
    MemorySource::fetch(keys, rows, found);
    if (std::this_thread::get_id() == owner_) return;
    const std::scoped_lock lock(mutex_);
    fetched_ahead_.insert(fetched_ahead_.end(), keys.begin(), keys.end());
    on_fetch_.notify_all();
    if (!fails_ahead) return;
    std::memset(rows.data, 0, rows.extent());
    throw SourceError("a fetch ahead fails");
  }

  void await(std::int64_t key) {
    std::unique_lock lock(mutex_);
    expect(on_fetch_.wait_for(lock, std::chrono::seconds(30),
                              [&] { return std::ranges::count(fetched_ahead_, key) != 0; }),
           "key ", key, " was not fetched ahead");
    fetched_ahead_.clear();
  }

  std::atomic<bool> fails_ahead = false;

 private:
  std::thread::id owner_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::condition_variable on_fetch_;
  Numbers fetched_ahead_;
};

/// A table with its source, two contexts, and buffers for their calls.
struct Subject {
  Subject(const Config& config, std::optional<std::size_t> host_cache_size,
          const FuzzTarget& target)
      : allocator(target.allocator),
        table(config,
              {.engine = target.engine,
               .allocator = allocator,
               .source = source,
               .host_cache_size = host_cache_size},
              target.wrap),
        contexts{table.make_context(streams[0].get()), table.make_context(streams[1].get())} {}

  template <class T>
  Buffer<T> placed(const std::vector<T>& values, MemorySpace space) const {
    Buffer<T> buffer(values.size(), table.engine() == EngineKind::gpu ? space : MemorySpace::host,
                     allocator);
    hotrow::copy(host_span(values), buffer.span(), streams[0].get());
    synchronize(streams[0].get());
    return buffer;
  }

  template <class T>
  void read(const Buffer<T>& buffer, std::vector<T>& values) const {
    hotrow::copy(buffer.span(), host_span(values), streams[0].get());
  }

  std::shared_ptr<Allocator> allocator;
  std::shared_ptr<ObservedSource> source = std::make_shared<ObservedSource>();
  Table table;
  std::array<OwnedStream, 2> streams;
  std::array<Context, 2> contexts;
};

/// What a lookup's buffers hold, before it or after.
struct Output {
  Bytes rows;
  std::vector<std::uint64_t> mask;
  Fault fault;
};

/// The arguments of a lookup, apart from its keys.
struct Shape {
  std::optional<Pooling> pooling;
  Numbers offsets;
  std::vector<float> weights;
  std::size_t row_bytes = 0;
  Output before;
};

template <class Call>
Fault fault_of(Call call) {
  try {
    call();
  } catch (const DataError& error) {
    return {error.kind, error.position};
  }
  return {};
}

void expect_same(const Fault& fault, const Fault& expected) {
  expect(fault.kind == expected.kind && fault.position == expected.position, "a fault of kind ",
         static_cast<int>(fault.kind), " at position ", fault.position, ", not of kind ",
         static_cast<int>(expected.kind), " at ", expected.position);
}

/// Batches hold the numbers of the oracle's rows, and the tables get a key for each.
class TiersCase {
 public:
  TiersCase(std::uint64_t seed, const FuzzTarget& target, CaseOutcome& outcome)
      : dice_(seed),
        outcome_(outcome),
        config_(draw_config()),
        host_cache_size_(dice_.pick<std::optional<std::size_t>>(
            {0, std::nullopt, 4096 + 40 * config_.row_size_in_bytes})),
        key_step_(dice_.pick<std::int64_t>({1, -7, std::int64_t{1} << 40})),
        usual_rows_(dice_.magnitude(600)),
        rows_((usual_rows_ + kMostSteps) * config_.row_size_in_bytes),
        is_stored_(usual_rows_ + kMostSteps),
        tested_(config_, host_cache_size_, target),
        plain_(config_, host_cache_size_, {EngineKind::reference}) {}

  void run() {
    Numbers stored(usual_rows_);
    std::iota(stored.begin(), stored.end(), 0);
    if (dice_.one_in(2)) std::erase_if(stored, [&](std::int64_t) { return dice_.one_in(20); });
    change_outside(stored, false);
    for (const std::size_t steps = dice_.between(10, kMostSteps); outcome_.steps < steps;
         ++outcome_.steps) {
      context_ = dice_.below(2);
      space_ = dice_.pick({MemorySpace::host, MemorySpace::pinned, MemorySpace::device});
      step();
      compare_counts();
    }
    doing_ = "the end";
    expect(tested_.contexts[0].image() == plain_.contexts[0].image(),
           "the cache's image is not the reference's");
  }

  std::string_view doing() const { return doing_; }

 private:
  struct OpenTicket {
    Numbers batch;
    Buffer<std::int64_t> keys;
    Ticket ticket;
  };

  Heuristic draw_heuristic() {
    using enum HeuristicKind;
    return {.kind = dice_.pick({adaptive, adaptive, always, always, never}),
            .max_admissions = dice_.pick<std::uint32_t>({0, 0, 0, 3})};
  }

  Config draw_config() {
    using enum Dtype;
    const Dtype dtype = dice_.pick({float32, float32, float32, float16, quint8_rowwise_f32});
    return {.capacity = kWays * dice_.magnitude(8),
            .row_size_in_bytes =
                bytes_in_row(dtype, dice_.magnitude(40) * (is_plain_float(dtype) ? 1 : 2)),
            .value_dtype = dtype,
            .modify_on_gpu = !dice_.one_in(4),
            .invalid_key = kPadding,
            .heuristic = draw_heuristic(),
            .max_batch = dice_.pick<std::size_t>({50, 4096}),
            .out_of_range = dice_.pick({OutOfRange::error, OutOfRange::zero}),
            .seed = dice_.bits()};
  }

  Numbers draw_batch() {
    Numbers batch(dice_.magnitude(dice_.one_in(40) ? 3000 : 200) - (dice_.one_in(8) ? 1 : 0));
    const bool is_skewed = dice_.one_in(2);
    for (std::int64_t& number : batch) {
      number = static_cast<std::int64_t>(is_skewed ? dice_.magnitude(usual_rows_) - 1
                                                   : dice_.below(usual_rows_));
      if (dice_.one_in(30)) number = kPadding;
    }
    outcome_.keys += batch.size();
    return batch;
  }

  /// float32 rows hold small integers, whose sums are exact in any order.
  Bytes draw_rows(std::size_t count) {
    Bytes rows = random_rows(dice_.bits(), config_.value_dtype, count, row_bytes());
    for (std::size_t at = 0; adds() && at < rows.size(); at += sizeof(float)) {
      const auto value = static_cast<float>(dice_.below(201)) - 100;
      std::memcpy(&rows[at], &value, sizeof value);
    }
    return rows;
  }

  Shape draw_shape(std::size_t keys) {
    Shape shape{.row_bytes = row_bytes()};
    std::size_t rows = keys;
    if (dice_.one_in(2)) {
      shape.pooling = {.type = static_cast<PoolingType>(dice_.below(5))};
      shape.row_bytes = elements_in_row(config_.value_dtype, row_bytes()) * sizeof(float);
      shape.offsets = {0, static_cast<std::int64_t>(keys)};
      for (std::size_t bags = dice_.magnitude(20); --bags > 0;)
        shape.offsets.push_back(static_cast<std::int64_t>(dice_.below(keys + 1)));
      if (!dice_.one_in(20)) std::ranges::sort(shape.offsets);
      if (shape.pooling->type != PoolingType::concatenate) rows = shape.offsets.size() - 1;
      shape.weights.resize(is_weighted(shape.pooling->type) ? keys : 0);
      for (float& weight : shape.weights) weight = static_cast<float>(dice_.unit());
    } else if (dice_.one_in(2)) {
      shape.before.mask.resize(mask_words(keys));
      for (std::size_t i = 0; i < keys; ++i) {
        if (dice_.one_in(8)) set_mask_bit(host_span(shape.before.mask), i);
      }
    }
    shape.before.rows.assign(rows * shape.row_bytes, kUnwritten);
    return shape;
  }

  bool adds() const { return config_.value_dtype == Dtype::float32; }
  std::size_t row_bytes() const { return config_.row_size_in_bytes; }
  Rows oracle() { return rows_of(host_span(rows_), row_bytes()); }
  bool is_absent(std::int64_t number) const { return number != kPadding && !is_stored_[number]; }

  Numbers keys_of(Numbers batch) const {
    for (std::int64_t& number : batch) number *= number == kPadding ? 1 : key_step_;
    return batch;
  }

  Fault first_absent(const Numbers& batch) const {
    const auto absent = std::ranges::find_if(batch, [&](auto number) { return is_absent(number); });
    if (absent == batch.end() || config_.out_of_range == OutOfRange::zero) return {};
    return {Fault::Kind::key_not_in_source, static_cast<std::uint64_t>(absent - batch.begin())};
  }

  Output expected_find(const Numbers& batch, Output output) {
    const Rows rows = rows_of(host_span(output.rows), row_bytes());
    const bool has_mask = !output.mask.empty();
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (has_mask && (mask_bit(output.mask.data(), i) || is_absent(batch[i]))) continue;
      if (batch[i] == kPadding || is_absent(batch[i])) {
        std::memset(rows[i], 0, row_bytes());
        continue;
      }
      std::memcpy(rows[i], oracle()[batch[i]], row_bytes());
      if (has_mask) set_mask_bit(host_span(output.mask), i);
    }
    if (!has_mask) output.fault = first_absent(batch);
    return output;
  }

  /// The reference engine pools the oracle's rows, with absent ones out of range.
  Output expected_pool(const Numbers& batch, const Shape& shape) {
    Numbers numbers = batch;
    std::ranges::replace_if(numbers, [&](auto number) { return is_absent(number); }, kPadding - 1);
    Config config = config_;
    config.out_of_range = OutOfRange::zero;
    Context reference =
        Table(config, {.engine = EngineKind::reference, .backing = {read_only_table(oracle())}})
            .make_context();
    Pooling pooling = *shape.pooling;
    pooling.offsets = host_span(shape.offsets);
    pooling.weights = rows_of(host_span(shape.weights), 1);
    Output output = shape.before;
    reference.find_and_pool(host_span(numbers), pooling,
                            rows_of(host_span(output.rows), shape.row_bytes));
    output.fault = fault_of([&] { reference.wait(); });
    if (output.fault.kind == Fault::Kind::none) output.fault = first_absent(batch);
    return output;
  }

  Output look_up(Subject& subject, const Numbers& batch, const Shape& shape, Ticket* ticket) const {
    const auto keys = subject.placed(keys_of(batch), space_);
    const auto offsets = subject.placed(shape.offsets, space_);
    const auto weights = subject.placed(shape.weights, space_);
    const auto bytes = subject.placed(shape.before.rows, space_);
    const auto mask = subject.placed(shape.before.mask, space_);
    const Rows rows = rows_of(bytes.span(), shape.row_bytes);
    Context& context = subject.contexts[context_];
    if (shape.pooling) {
      Pooling pooling = *shape.pooling;
      pooling.offsets = offsets.span();
      pooling.weights = rows_of(weights.span(), 1);
      ticket != nullptr ? context.commit_find_and_pool(*ticket, pooling, rows)
                        : context.find_and_pool(keys.span(), pooling, rows);
    } else {
      ticket != nullptr ? context.commit_find(*ticket, rows, mask.span())
                        : context.find(keys.span(), rows, mask.span());
    }
    Output output = shape.before;
    output.fault = fault_of([&] { ticket != nullptr ? ticket->check() : context.wait(); });
    context.wait();
    subject.read(bytes, output.rows);
    subject.read(mask, output.mask);
    return output;
  }

  void check_lookup(const Numbers& batch, Ticket* ticket) {
    const Shape shape = draw_shape(batch.size());
    const Output expected =
        shape.pooling ? expected_pool(batch, shape) : expected_find(batch, shape.before);
    const Output output = look_up(tested_, batch, shape, ticket);
    const auto wrong = std::ranges::mismatch(output.rows, expected.rows).in1;
    expect(wrong == output.rows.end(), shape.pooling ? "bag " : "row ",
           (wrong - output.rows.begin()) / shape.row_bytes, " is not what the last writes give");
    expect(output.mask == expected.mask, "the mask is wrong");
    expect_same(output.fault, expected.fault);
    look_up(plain_, batch, shape, nullptr);
  }

  void start_ticket() {
    Numbers batch = draw_batch();
    // A row that no cache has makes sure of a fetch, which later steps then find finished.
    const bool awaits = is_on_track_ && !dice_.one_in(4);
    const Numbers fresh{static_cast<std::int64_t>(usual_rows_ + outcome_.steps)};
    if (awaits) {
      change_outside(fresh, false);
      batch.push_back(fresh[0]);
    }
    tested_.source->fails_ahead = dice_.one_in(10);
    Buffer<std::int64_t> keys = tested_.placed(keys_of(batch), space_);
    Ticket ticket = tested_.contexts[context_].start(keys.span());
    tickets_.push_back({batch, std::move(keys), std::move(ticket)});
    if (awaits) tested_.source->await(keys_of(fresh)[0]);
  }

  void end_ticket() {
    const auto open =
        std::next(tickets_.begin(), static_cast<std::ptrdiff_t>(dice_.below(tickets_.size())));
    if (!dice_.one_in(6)) check_lookup(open->batch, &open->ticket);
    tickets_.erase(open);
  }

  void store(const Numbers& batch, ConstRows rows) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (batch[i] == kPadding) continue;
      std::memcpy(oracle()[batch[i]], rows[i], row_bytes());
      is_stored_[batch[i]] = true;
    }
  }

  void add(const Numbers& batch, ConstRows deltas) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (batch[i] == kPadding) continue;
      const std::span row(reinterpret_cast<float*>(oracle()[batch[i]]),
                          row_bytes() / sizeof(float));
      std::transform(row.begin(), row.end(), reinterpret_cast<const float*>(deltas[i]), row.begin(),
                     std::plus());
    }
  }

  void write(OperationKind kind) {
    doing_ = kOperationNames[static_cast<std::size_t>(kind)];
    const Numbers batch = draw_batch();
    const Bytes values = draw_rows(batch.size());
    const bool reads = kind != OperationKind::update && kind != OperationKind::erase;
    for (Subject* subject : {&tested_, &plain_}) {
      const auto keys = subject->placed(keys_of(batch), space_);
      const auto bytes = subject->placed(values, space_);
      const Rows rows = rows_of(bytes.span(), row_bytes());
      Context& context = subject->contexts[context_];
      if (kind == OperationKind::update) context.update(keys.span(), rows);
      if (kind == OperationKind::update_accumulate)
        context.update_accumulate(keys.span(), rows, Dtype::float32);
      if (kind == OperationKind::insert_from_uvm) context.insert_from_uvm(keys.span());
      if (kind == OperationKind::erase) context.erase(keys.span());
      expect_same(fault_of([&] { context.wait(); }), reads ? first_absent(batch) : Fault{});
    }
    const ConstRows rows = rows_of(host_span(values), row_bytes());
    if (kind == OperationKind::update) store(batch, rows);
    if (kind == OperationKind::update_accumulate) add(batch, rows);
  }

  /// As another client of the store does, which reports it if it is being watched.
  void change_outside(Numbers batch, bool removes) {
    std::erase(batch, kPadding);
    const Numbers keys = keys_of(batch);
    const Bytes values = draw_rows(batch.size());
    const ConstRows rows = rows_of(host_span(values), row_bytes());
    store(batch, rows);
    for (const std::int64_t number : batch) is_stored_[number] = !removes;
    for (const Subject* subject : {&tested_, &plain_}) {
      removes ? subject->source->remove(keys) : subject->source->write(keys, rows);
      if (is_on_track_) subject->source->listener->changed(keys);
    }
  }

  void control() {
    const Heuristic heuristic = draw_heuristic();
    const std::uint64_t choice = is_on_track_ ? dice_.below(4) : 3;
    if (choice == 3) is_on_track_ = !is_on_track_;
    for (Subject* subject : {&tested_, &plain_}) {
      ChangeListener& listener = *subject->source->listener;
      if (choice == 0) subject->contexts[context_].set_heuristic(heuristic);
      if (choice == 1) subject->contexts[context_].refresh();
      if (choice == 2) listener.everything_changed();
      if (choice == 3) is_on_track_ ? listener.on_track() : listener.lost_track();
    }
  }

  void step() {
    using enum OperationKind;
    const std::uint64_t choice = dice_.below(20);
    if (choice < (is_on_track_ ? 1 : 6)) {
      doing_ = "a change of heuristic or tracking";
      control();
    } else if (choice < 3) {
      doing_ = "an outside change";
      change_outside(draw_batch(), dice_.one_in(6));
    } else if (choice < 7) {
      write(dice_.pick({update, adds() ? update_accumulate : update, insert_from_uvm, erase}));
    } else if (choice < 12 && tickets_.size() < kMostTickets) {
      doing_ = "a ticket's start";
      start_ticket();
    } else if (choice < 16 && !tickets_.empty()) {
      doing_ = "a ticket's end";
      end_ticket();
    } else {
      doing_ = "a lookup";
      check_lookup(draw_batch(), nullptr);
    }
  }

  void compare_counts() const {
    const TableStatus status = tested_.table.status();
    const TableStatus expected = plain_.table.status();
    const auto compare = [](const char* name, std::uint64_t count, std::uint64_t right) {
      expect(count == right, name, " is ", count, ", but the reference has ", right);
    };
    for_each_counter([&](const char* name, auto counter) {
      compare(name, status.counters.*counter, expected.counters.*counter);
    });
    for_each_tier_count([&](const char* name, auto count, bool /*is_total*/) {
      compare(name, *status.tiers.*count, *expected.tiers.*count);
    });
  }

  Dice dice_;
  CaseOutcome& outcome_;
  Config config_;
  std::optional<std::size_t> host_cache_size_;
  std::int64_t key_step_;
  /// Batches are drawn from these. Each step has one more row for its own use.
  std::size_t usual_rows_;
  Bytes rows_;
  std::vector<bool> is_stored_;
  bool is_on_track_ = true;

  Subject tested_;
  Subject plain_;
  std::list<OpenTicket> tickets_;

  /// Of the current step.
  std::string_view doing_;
  std::size_t context_ = 0;
  MemorySpace space_ = MemorySpace::host;
};

}  // namespace

CaseOutcome run_tiers_case(std::uint64_t seed, const FuzzTarget& target) {
  CaseOutcome outcome;
  TiersCase tiers_case(seed, target, outcome);
  try {
    tiers_case.run();
  } catch (const std::runtime_error& error) {
    outcome.mismatch = {outcome.steps, concat("step ", outcome.steps, " (", tiers_case.doing(),
                                              "): ", error.what())};
  }
  return outcome;
}

}  // namespace hotrow
