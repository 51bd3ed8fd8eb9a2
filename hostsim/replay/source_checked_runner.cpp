#include <algorithm>
#include <cstring>

#include "hostsim/replay/digest.hpp"
#include "hostsim/replay/runner.hpp"
#include "hotrow/memory/copy.hpp"
#include "hotrow/memory/row_buffer.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow {
namespace {

/// What the source has for a step's keys, asked past every cache.
class Truth {
 public:
  void fetch(RowSource& source, const Config& config, const Step& step) {
    keys_ = step.keys;
    std::erase(keys_, config.invalid_key);
    std::ranges::sort(keys_);
    keys_.erase(std::ranges::unique(keys_).begin(), keys_.end());
    found_.assign(mask_words(keys_.size()), 0);
    rows_ = memory_.rows(keys_.size(), config.row_size_in_bytes);
    source.fetch(keys_, rows_, host_span(found_));
  }

  /// Null if the source lacks it.
  const std::byte* row(std::int64_t key) const {
    const std::size_t index = std::ranges::lower_bound(keys_, key) - keys_.begin();
    return mask_bit(found_.data(), index) ? rows_[index] : nullptr;
  }

  /// By the reference engine.
  void pool(Config config, const Step& step, Rows pooled) const {
    fill_bytes(pooled, std::byte{0}, nullptr);
    std::vector<std::int64_t> present;
    std::vector<std::byte> rows;
    for (const std::int64_t key : keys_) {
      const std::byte* found = row(key);
      if (found == nullptr) continue;
      present.push_back(key);
      rows.insert(rows.end(), found, found + rows_.row_bytes);
    }
    if (present.empty()) return;
    config.cache_size = 0;
    config.capacity = kWays;
    const BackingTable backing{.rows = rows_of(host_span(rows), rows_.row_bytes),
                               .sparse_ids = host_span(present)};
    Table(config, {.engine = EngineKind::reference, .backing = {backing}})
        .make_context()
        .find_and_pool(host_span(step.keys),
                       {.hotness = step.hotness, .offsets = host_span(step.offsets)}, pooled);
  }

 private:
  std::vector<std::int64_t> keys_;
  std::vector<std::uint64_t> found_;
  RowBuffer memory_{MemorySpace::host};
  Rows rows_;
};

/// Its buffers are in host memory, for which the gpu engine makes stand-ins on the device.
class SourceCheckedRunner final : public Runner {
 public:
  SourceCheckedRunner(const Config& config, const TableOptions& options, const EngineWrapper& wrap)
      : table_(config, options, wrap), config_(table_.config()), context_(table_.make_context()) {}

  std::optional<Mismatch> run(std::span<const Step> steps) override {
    for (const Step& step : steps) {
      const std::string wrong = step.kind == OperationKind::find_and_pool ? pool(step) : find(step);
      const std::uint64_t number = steps_run_++;
      if (wrong.empty()) continue;
      return Mismatch{
          number, concat("batch ", number, ": ", wrong, "; the store reported ",
                         table_.status().tiers->invalidations, " changed rows during the replay")};
    }
    return std::nullopt;
  }

  std::optional<Mismatch> finish() override { return std::nullopt; }
  std::uint64_t output_digest() override { return digest_; }
  const Table& table() const override { return table_; }
  Context& context() override { return context_; }

 private:
  void add_to_digest(ConstRows rows, const std::uint64_t* mask) {
    digest_ += digest_on_host({rows, rows_seen_, mask});
    rows_seen_ += rows.count;
  }

  // These two return what is wrong, if anything is.

  std::string find(const Step& step) {
    const Rows rows = output_.rows(step.keys.size(), config_.row_size_in_bytes);
    fill_bytes(rows, std::byte{0xA5}, nullptr);
    std::vector<std::uint64_t> mask(mask_words(rows.count));
    const bool peeks = step.kind == OperationKind::peek;
    (context_.*(peeks ? &Context::peek : &Context::find))(host_span(step.keys), rows,
                                                          host_span(mask));
    add_to_digest(rows, mask.data());
    truth_.fetch(*table_.source(), config_, step);
    for (std::size_t i = 0; i < rows.count; ++i) {
      const std::int64_t key = step.keys[i];
      const bool found = mask_bit(mask.data(), i);
      const std::byte* row = key == config_.invalid_key ? nullptr : truth_.row(key);
      if (!found && (row == nullptr || peeks)) continue;
      if (found && row != nullptr && std::memcmp(row, rows[i], rows.row_bytes) == 0) continue;
      return concat("key ", key, " at position ", i,
                    found ? " got a row that the store does not have for it"
                          : " was not found, but the store has it");
    }
    return {};
  }

  std::string pool(const Step& step) {
    const std::size_t bags =
        step.hotness != 0 ? step.keys.size() / step.hotness : step.offsets.size() - 1;
    const std::size_t row_bytes =
        elements_in_row(config_.value_dtype, config_.row_size_in_bytes) * sizeof(float);
    const Rows both = output_.rows(2 * bags, row_bytes);
    const Rows pooled = both.slice(0, bags);
    const Rows expected = both.slice(bags, bags);
    context_.find_and_pool(host_span(step.keys),
                           {.hotness = step.hotness, .offsets = host_span(step.offsets)}, pooled);
    context_.wait();
    add_to_digest(pooled, nullptr);
    truth_.fetch(*table_.source(), config_, step);
    truth_.pool(config_, step, expected);
    for (std::size_t bag = 0; bag < bags; ++bag) {
      if (std::memcmp(pooled[bag], expected[bag], row_bytes) == 0) continue;
      return concat("bag ", bag, " is not the sum of the store's rows");
    }
    return {};
  }

  Table table_;
  Config config_;
  Context context_;
  Truth truth_;
  RowBuffer output_{MemorySpace::host};
  std::uint64_t steps_run_ = 0;
  std::uint64_t rows_seen_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_source_checked_runner(const Config& config,
                                                   const TableOptions& options,
                                                   const EngineWrapper& wrap) {
  return std::make_unique<SourceCheckedRunner>(config, options, wrap);
}

}  // namespace hotrow
