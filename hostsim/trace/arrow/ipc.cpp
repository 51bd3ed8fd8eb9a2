#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <array>

#include "hostsim/trace/arrow/typed_table.hpp"
#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/seekable_file.hpp"

namespace hotrow {
namespace {

using BatchPointer = std::shared_ptr<arrow::RecordBatch>;

/// Arrow's file and stream formats, the first of which is also called Feather.
class Ipc final : public TypedTable {
 public:
  Ipc(Input input, ReadSetup& setup)
      : TypedTable(setup),
        is_stream_(!input.peek(6).starts_with("ARROW1")),
        file_(input),
        bytes_(checked(arrow::io::ReadableFile::Open(file_.path()))) {
    const std::shared_ptr<arrow::Schema> schema = open();
    for (int field = 0; field < schema->num_fields(); ++field) {
      list_columns(*schema->field(field)->type(), schema->field(field)->name(), {field});
    }
    find_rows();
    choose_columns(names_, setup.options, [&](std::size_t column) {
      if (!batch_) return std::vector<std::string>{};
      return sample(column, [&](std::size_t) { return leaf_of(column, 64); });
    });
  }

  double progress() const override {
    if (batch_file_) return static_cast<double>(next_batch_) / batch_file_->num_record_batches();
    return static_cast<double>(bytes_->Tell().ValueOr(0)) / static_cast<double>(file_.size());
  }

  bool read(Batch& chunk) override {
    if (!find_rows()) return false;
    constexpr std::int64_t kMostRows = 2048;
    const std::int64_t rows = std::min(batch_->num_rows() - next_row_, kMostRows);
    read_rows(rows, [&](std::size_t column) { return leaf_of(column, rows); }, chunk);
    next_row_ += rows;
    return true;
  }

 private:
  std::shared_ptr<arrow::Schema> open() {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    if (!is_stream_) {
      batch_file_ = checked(arrow::ipc::RecordBatchFileReader::Open(bytes_, options));
      return batch_file_->schema();
    }
    // Arrow takes a stream that was cut between two batches for a whole one.
    std::array<char, 4> end{1};
    if (file_.size() >= end.size()) file_.read_at(file_.size() - end.size(), end);
    require(end == decltype(end){}, "cut short, or no Arrow file: the mark of the end is missing");
    batch_stream_ = checked(arrow::ipc::RecordBatchStreamReader::Open(bytes_, options));
    return batch_stream_->schema();
  }

  void list_columns(const arrow::DataType& type, const std::string& name, std::vector<int> path) {
    if (type.id() == arrow::Type::EXTENSION) {
      list_columns(*static_cast<const arrow::ExtensionType&>(type).storage_type(), name, path);
    } else if (type.id() == arrow::Type::STRUCT) {
      path.push_back(0);
      for (const auto& field : type.fields()) {
        list_columns(*field->type(), name + '.' + field->name(), path);
        ++path.back();
      }
    } else if (arrow::is_list_like(type.id()) || arrow::is_list_view(type.id())) {
      list_columns(*type.field(0)->type(), name, path);
    } else {
      names_.push_back(name);
      paths_.push_back(std::move(path));
    }
  }

  BatchPointer next_batch() {
    if (batch_file_) {
      if (next_batch_ == batch_file_->num_record_batches()) return nullptr;
      return checked(batch_file_->ReadRecordBatch(next_batch_++));
    }
    const std::uint64_t start = checked(bytes_->Tell());
    BatchPointer batch = checked(batch_stream_->Next());
    const std::uint64_t end = checked(bytes_->Tell());
    require(batch || end > start, "cut short: the mark of the end is missing");
    require(batch || end == file_.size(), "more bytes follow the end of the Arrow stream");
    return batch;
  }

  /// False at the end.
  bool find_rows() {
    while (!ended_ && (!batch_ || next_row_ == batch_->num_rows())) {
      batch_ = next_batch();
      ended_ = !batch_;
      next_row_ = 0;
      is_valid_.assign(ended_ ? 0 : batch_->num_columns(), false);
      if (batch_) check(batch_->Validate());
    }
    return !ended_;
  }

  Leaf leaf_of(std::size_t column, std::int64_t rows) {
    const std::span<const int> path = paths_[column];
    const std::shared_ptr<arrow::Array> array = batch_->column(path[0]);
    // Arrow follows a file's offsets without looking at them.
    if (!is_valid_[path[0]]) check(array->ValidateFull());
    is_valid_[path[0]] = true;
    return {array->Slice(next_row_, rows), path.subspan(1), "column " + excerpt(names_[column])};
  }

  bool is_stream_;
  SeekableFile file_;
  std::shared_ptr<arrow::io::ReadableFile> bytes_;
  /// One of these two is set.
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> batch_file_;
  std::shared_ptr<arrow::RecordBatchReader> batch_stream_;
  int next_batch_ = 0;

  std::vector<std::string> names_;
  /// For each column, the field to take of the schema and of each struct below it.
  std::vector<std::vector<int>> paths_;

  BatchPointer batch_;
  std::vector<bool> is_valid_;
  std::int64_t next_row_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Source> read_arrow(Input input, ReadSetup& setup) {
  return std::make_unique<Ipc>(std::move(input), setup);
}

}  // namespace hotrow
