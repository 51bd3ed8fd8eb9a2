#include <algorithm>

#include "hostsim/trace/npy_array.hpp"

namespace hotrow {
namespace {

class Npy final : public TableSource {
 public:
  Npy(Input input, ReadSetup& setup, TraceOptions options)
      : TableSource(setup),
        array_(std::move(input), "the array",
               options.one_table && options.key_columns.empty() && options.order_by.empty()) {
    if (options.one_table && options.key_columns.empty()) options.key_columns = {"1-"};
    choose_columns(std::vector<std::string>(array_.columns()), options,
                   [&](std::size_t column) { return array_.sample(column); });
  }

  double progress() const override { return array_.progress(); }

  bool read(Batch& chunk) override {
    const std::size_t rows = std::min(array_.rows_left(), kChunkKeys / array_.columns());
    if (rows == 0) return false;
    for (ColumnKeys& keys : keys_) array_.load_keys(keys.column, 1, rows, keys);
    if (order_column_) array_.load_order(*order_column_, rows, setup_.order, order_of_rows_);
    array_.skip(rows);
    interleave(chunk);
    return true;
  }

 private:
  NpyArray array_;
};

}  // namespace

std::unique_ptr<Source> read_npy(Input input, ReadSetup& setup) {
  return std::make_unique<Npy>(std::move(input), setup, setup.options);
}

}  // namespace hotrow
