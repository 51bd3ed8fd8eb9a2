#include <algorithm>
#include <utility>

#include "hostsim/replay/digest.hpp"
#include "hostsim/replay/runner.hpp"
#include "hostsim/replay/timing.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/memory/row_buffer.hpp"

namespace hotrow {
namespace {

/// On the GPU, the outputs of small batches pile up to this size before one kernel hashes them.
constexpr std::size_t kPiledOutputBytes = std::size_t{32} << 20;
/// Waiting for a lookup empties the GPU's queue, so only some of the small ones are timed.
constexpr std::size_t kTimedEvery = 16;
constexpr std::size_t kAlwaysTimedKeys = std::size_t{1} << 17;

class DirectRunner final : public Runner {
 public:
  DirectRunner(const Config& config, const TableOptions& options, const EngineWrapper& wrap)
      : table_(config, options, wrap),
        config_(table_.config()),
        on_gpu_(table_.engine() == EngineKind::gpu),
        space_(on_gpu_ ? MemorySpace::device : MemorySpace::host),
        device_sum_(on_gpu_ ? 1 : 0, space_),
        context_(table_.make_context(stream_.get())) {
    zero(device_sum_.span(), stream_.get());
  }

  std::optional<Mismatch> run(std::span<const Step> steps) override {
    const Span<const std::int64_t> uploaded = on_gpu_ ? upload(steps) : Span<const std::int64_t>{};
    std::size_t next = 0;
    const auto in_engine_memory = [&](const std::vector<std::int64_t>& words) {
      if (!on_gpu_) return host_span(words);
      return uploaded.slice(std::exchange(next, next + words.size()), words.size());
    };
    std::vector<Call> calls;
    calls.reserve(steps.size());
    for (const Step& step : steps)
      calls.push_back(
          {{in_engine_memory(step.keys), step.table_ends}, in_engine_memory(step.offsets)});
    for (std::size_t i = 0, started = 0; i < steps.size(); ++i) {
      for (; started < steps.size() && started <= i + steps[started].ticket_lead; ++started) {
        if (steps[started].ticket != TicketUse::none)
          calls[started].ticket = context_.start(calls[started].keys);
      }
      returns_rows(steps[i]) ? look_up(steps[i], calls[i]) : write(steps[i], calls[i].keys);
    }
    for (const Call& call : calls) {
      if (call.ticket) call.ticket->check();
    }
    return std::nullopt;
  }

  std::optional<Mismatch> finish() override {
    context_.wait();
    return std::nullopt;
  }

  std::uint64_t output_digest() override {
    hash_pile();
    if (on_gpu_) hotrow::copy(device_sum_.span(), host_span(&sum_, 1), stream_.get());
    return sum_;
  }

  const Table& table() const override { return table_; }
  Context& context() override { return context_; }

 private:
  struct Call {
    Keys keys;
    Indices offsets;
    std::optional<Ticket> ticket;
  };

  void drain() {
    context_.wait();
    synchronize(stream_.get());
  }

  /// One copy brings all keys and offsets. They are gathered while the steps before still run.
  Span<const std::int64_t> upload(std::span<const Step> steps) {
    std::size_t count = 0;
    for (const Step& step : steps) count += step.keys.size() + step.offsets.size();
    std::swap(staging_, spare_staging_);
    const Span<std::int64_t> staged = staging_.values<std::int64_t>(count);
    std::int64_t* end = staged.data;
    for (const Step& step : steps) {
      end = std::ranges::copy(step.offsets, std::ranges::copy(step.keys, end).out).out;
    }
    drain();
    const Span<std::int64_t> uploaded = indices_.values<std::int64_t>(count);
    hotrow::copy(staged, uploaded, stream_.get());
    return uploaded;
  }

  void hash_pile(const std::uint64_t* mask = nullptr) {
    const NumberedRows numbered{pile_, rows_hashed_, mask};
#if HOTROW_CUDA
    if (on_gpu_) add_digest_on_gpu(numbered, device_sum_.data(), stream_.get());
#endif
    if (!on_gpu_) sum_ += digest_on_host(numbered);
    rows_hashed_ += std::exchange(pile_.count, 0);
  }

  /// Extends the pile of rows that are still to be hashed.
  Rows next_output(std::size_t count, std::size_t row_bytes) {
    if (row_bytes != pile_.row_bytes || !output_.holds(pile_.count + count, row_bytes)) hash_pile();
    if (!output_.holds(count, row_bytes)) {
      drain();
      output_.rows(std::max(count, on_gpu_ ? kPiledOutputBytes / row_bytes : 0), row_bytes);
    }
    pile_ = output_.rows(pile_.count + count, row_bytes);
    return pile_.slice(pile_.count - count, count);
  }

  HitMask empty_mask(std::size_t keys) {
    if (!mask_.holds(mask_words(keys), sizeof(std::uint64_t))) drain();
    const HitMask mask = mask_.values<std::uint64_t>(mask_words(keys));
    zero(mask, stream_.get());
    return mask;
  }

  Rows output_for(const Step& step) {
    const std::size_t row_bytes = config_.row_size_in_bytes;
    if (step.kind != OperationKind::find_and_pool) return next_output(step.keys.size(), row_bytes);
    return next_output(
        step.hotness != 0 ? step.keys.size() / step.hotness : step.offsets.size() - 1,
        elements_in_row(config_.value_dtype, row_bytes) * sizeof(float));
  }

  void look_up(const Step& step, Call& given) {
    const Keys& keys = given.keys;
    const bool masked = fills_hits_only(step, table_);
    if (masked) hash_pile();
    const HitMask hits = masked ? empty_mask(keys.size()) : HitMask{};
    const Rows rows = output_for(step);
    const auto call = [&] {
      std::optional<Ticket>& ticket = given.ticket;
      if (step.kind == OperationKind::find)
        return ticket ? context_.commit_find(*ticket, rows, hits) : context_.find(keys, rows, hits);
      const Pooling pooling{.hotness = step.hotness, .offsets = given.offsets};
      ticket ? context_.commit_find_and_pool(*ticket, pooling, rows)
             : context_.find_and_pool(keys, pooling, rows);
    };
    if (step.kind == OperationKind::peek) {
      context_.peek(keys, rows, hits);
    } else if (++lookups_ % kTimedEvery == 2 || keys.size() >= kAlwaysTimedKeys || !on_gpu_) {
      if (on_gpu_) drain();
      latencies_.add(seconds_of([&] {
        call();
        context_.wait();
      }));
    } else {
      call();
    }
    if (masked || !on_gpu_) hash_pile(hits.data);
  }

  /// The values are in ordinary memory, so a call that takes them has finished when it returns.
  void write(const Step& step, Keys keys) {
    const ConstRows rows = rows_of(host_span(step.values), config_.row_size_in_bytes);
    const InsertOptions options{.follow_heuristic = step.follow_heuristic};
    switch (step.kind) {
      case OperationKind::insert:
        return context_.insert(keys, rows, options);
      case OperationKind::insert_from_uvm:
        return context_.insert_from_uvm(keys, options);
      case OperationKind::update:
        return context_.update(keys, rows);
      case OperationKind::update_accumulate:
        return context_.update_accumulate(keys, rows, step.value_dtype);
      case OperationKind::erase:
        return context_.erase(keys);
      case OperationKind::clear:
        return context_.clear();
      case OperationKind::set_heuristic:
        return context_.set_heuristic(step.heuristic);
      default:
        return context_.load_image(step.image, rows);
    }
  }

  Table table_;
  Config config_;
  bool on_gpu_;
  MemorySpace space_;
  OwnedStream stream_;
  RowBuffer staging_{MemorySpace::pinned};
  RowBuffer spare_staging_{MemorySpace::pinned};
  RowBuffer indices_{space_};
  RowBuffer output_{space_};
  RowBuffer mask_{space_};
  Buffer<std::uint64_t> device_sum_;
  /// Last, so that its work ends before the buffers do.
  Context context_;

  Rows pile_;
  std::uint64_t rows_hashed_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t lookups_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_direct_runner(const Config& config, const TableOptions& options,
                                           const EngineWrapper& wrap) {
  return std::make_unique<DirectRunner>(config, options, wrap);
}

}  // namespace hotrow
