#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "hostsim/trace/input.hpp"
#include "hostsim/trace/order.hpp"
#include "hostsim/trace/text_ids.hpp"
#include "hostsim/trace/trace.hpp"

// The parts from which `open_trace` builds a trace.
namespace hotrow {

class Archive;

/// About as many keys as a reader hands on at once.
inline constexpr std::size_t kChunkKeys = std::size_t{1} << 15;

/// A trace whose batches have whatever size suits its reader, also none.
class Source : public Trace {
 public:
  const TraceInfo& info() const final { return info_; }
  /// With `--order-by`, a value for each bag of the last batch, or for each key if it has no bags.
  const std::vector<OrderValue>& order() const { return order_; }

 protected:
  TraceInfo info_{.tables = {{"keys"}}};
  std::vector<OrderValue> order_;
};

class FileSource : public Source {
 public:
  explicit FileSource(Input input) : input_(std::move(input)) {}
  double progress() const override { return input_.progress(); }

 protected:
  Input input_;
};

/// What the files of one trace have in common. It outlives their sources.
struct ReadSetup {
  std::vector<std::string> paths;
  TraceOptions options;
  TextIds text_ids{options.integer_ids};
  OrderScale order;
  /// The fields of libffm files, in rising order.
  std::vector<std::uint64_t> fields;
  std::shared_ptr<Reading> reading = std::make_shared<Reading>();
};

std::unique_ptr<Source> read_text(Input input, ReadSetup& setup);
std::unique_ptr<Source> read_parquet(Input input, ReadSetup& setup);
std::unique_ptr<Source> read_arrow(Input input, ReadSetup& setup);
std::unique_ptr<Source> read_json_lines(Input input, ReadSetup& setup);
std::unique_ptr<Source> read_npy(Input input, ReadSetup& setup);
std::unique_ptr<Source> read_npz(const Archive& archive, ReadSetup& setup);
std::unique_ptr<Source> read_features(Input input, TraceFormat format, ReadSetup& setup);
std::unique_ptr<Source> read_lirs(Input input);
std::unique_ptr<Source> read_records(Input input, TraceFormat format);
std::unique_ptr<Source> read_arc(Input input);
std::unique_ptr<Source> read_native(Input input);
std::unique_ptr<Source> read_workload(Input input);

/// Reads all of `source`, and gives its keys or bags in stable order of their `order()`.
std::unique_ptr<Source> sort_by_order(std::unique_ptr<Source> source, const OrderScale& scale);
/// Makes a sparse trace dense, with its ids as rows of tables of these sizes.
std::unique_ptr<Source> keep_ids(std::unique_ptr<Source> source,
                                 const std::vector<std::uint64_t>& table_rows);
/// Cuts the lookups of `source` as `TraceOptions::batch` says.
std::unique_ptr<Trace> cut_into_batches(std::unique_ptr<Source> source,
                                        const TraceOptions& options);

/// Makes `batch` a lookup of no keys, and keeps its memory.
void start_lookup(Batch& batch, OperationKind kind = OperationKind::find);
/// Turns a pooled lookup into a plain one.
void drop_bags(Batch& batch);
/// Appends keys `first` to `last` of `from`, with their tables.
void append_keys(Batch& to, const Batch& from, std::size_t first, std::size_t last);

}  // namespace hotrow
