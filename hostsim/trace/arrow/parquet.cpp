#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <numeric>

#include "hostsim/trace/arrow/typed_table.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/seekable_file.hpp"

namespace hotrow {
namespace {

/// The column's path, without the levels that Parquet adds around a list's items.
std::string name_of(const parquet::ColumnDescriptor& column) {
  std::string name;
  for (const parquet::schema::Node* node = column.schema_node().get(); node->parent() != nullptr;
       node = node->parent()) {
    const parquet::schema::Node* parent = node->parent();
    const bool is_item = parent->is_repeated() && node->name() != "key" &&
                         static_cast<const parquet::schema::GroupNode*>(parent)->field_count() == 1;
    if (is_item || parent->logical_type()->is_list()) continue;
    name = concat(node->name(), name.empty() ? "" : ".", name);
  }
  return name;
}

class Parquet final : public TypedTable {
 public:
  Parquet(Input input, ReadSetup& setup) : TypedTable(setup), file_(input) {
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    properties.set_buffer_size(std::int64_t{1} << 18);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties;
    arrow_properties.set_pre_buffer(false);  // It would hold whole columns in memory.
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(file_.path(), false, properties));
    reader_ = checked(builder.properties(arrow_properties)->Build());
    metadata_ = reader_->parquet_reader()->metadata();

    const parquet::SchemaDescriptor& schema = *metadata_->schema();
    for (int i = 0; i < schema.num_columns(); ++i) names_.push_back(name_of(*schema.Column(i)));
    reader_->set_batch_size(64);
    choose_columns(names_, setup.options, [&](std::size_t column) {
      return sample(column, [&](std::size_t) { return next_leaf(*open_column(column), column); });
    });
    const bool has_lists = std::ranges::any_of(keys_, [&](const ColumnKeys& keys) {
      return schema.Column(static_cast<int>(keys.column))->max_repetition_level() > 0;
    });
    batch_rows_ = has_lists ? 256 : std::max<std::size_t>(kChunkKeys / 4 / keys_.size(), 64);
    reader_->set_batch_size(static_cast<std::int64_t>(batch_rows_));
    for (const ColumnKeys& keys : keys_) columns_.push_back(open_column(keys.column));
    if (order_column_) columns_.push_back(open_column(*order_column_));
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      rows_ += metadata_->RowGroup(group)->num_rows();
    }
  }

  double progress() const override {
    return static_cast<double>(rows_read_) / static_cast<double>(std::max<std::uint64_t>(rows_, 1));
  }

  bool read(Batch& chunk) override {
    if (rows_read_ == rows_) return false;
    auto next = columns_.begin();
    read_rows(
        std::min(batch_rows_, rows_ - rows_read_),
        [&](std::size_t column) { return next_leaf(**next++, column); }, chunk);
    return true;
  }

 private:
  /// Of one innermost field, so that every struct above it has that field alone.
  std::unique_ptr<arrow::RecordBatchReader> open_column(std::size_t column) {
    std::vector<int> groups(metadata_->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    return checked(reader_->GetRecordBatchReader(groups, {static_cast<int>(column)}));
  }

  Leaf next_leaf(arrow::RecordBatchReader& batches, std::size_t column) const {
    std::string name = "column " + excerpt(names_[column]);
    const std::shared_ptr<arrow::RecordBatch> batch = checked(batches.Next());
    require(batch != nullptr, name, " ends early");
    check(batch->Validate());
    return {batch->column(0), {}, std::move(name)};
  }

  SeekableFile file_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::vector<std::string> names_;
  /// For each key column, and then for the order.
  std::vector<std::unique_ptr<arrow::RecordBatchReader>> columns_;
  std::uint64_t batch_rows_ = 0;
  std::uint64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_parquet(Input input, ReadSetup& setup) {
  try {
    return std::make_unique<Parquet>(std::move(input), setup);
  } catch (const parquet::ParquetException& error) {
    refuse("damaged or cut short (", error.what(), ")");
  }
}

}  // namespace hotrow
