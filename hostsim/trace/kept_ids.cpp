#include <algorithm>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

constexpr std::uint64_t kMostRows = std::uint64_t{1} << 40;

/// Each table's rows follow those of the table before, as in a live cache.
class KeptIds final : public Source {
 public:
  KeptIds(std::unique_ptr<Source> source, const std::vector<std::uint64_t>& table_rows)
      : source_(std::move(source)) {
    info_ = source_->info();
    require(info_.sparse(), "--table-rows does not apply to the ", name_of(info_.format),
            " format, which keeps its own rows");
    require(table_rows.size() == info_.tables.size(),
            "--table-rows needs a number for each of the ", info_.tables.size(),
            " tables, and has ", table_rows.size());
    for (std::size_t table = 0; table < table_rows.size(); ++table) {
      require(table_rows[table] >= 1 && table_rows[table] <= kMostRows,
              "--table-rows must be from 1 to 2^40");
      first_rows_.push_back(info_.rows());
      info_.tables[table].rows = table_rows[table];
    }
    info_.dense = true;
  }

  double progress() const override { return source_->progress(); }

  bool read(Batch& chunk) override {
    if (!source_->read(chunk)) return false;
    order_ = source_->order();
    for (std::size_t key = 0; key < chunk.ids.size(); ++key) {
      const std::size_t index = chunk.tables.empty() ? 0 : chunk.tables[key];
      const io::TraceTable& table = info_.tables[index];
      if (chunk.ids[key] >= table.rows) {
        refuse("the id ", static_cast<std::int64_t>(chunk.ids[key]), " of ", excerpt(table.name),
               " is not one of the ", table.rows, " rows that --table-rows gives it");
      }
      chunk.ids[key] += first_rows_[index];
    }
    return true;
  }

 private:
  std::unique_ptr<Source> source_;
  std::vector<RowId> first_rows_;
};

}  // namespace

std::unique_ptr<Source> keep_ids(std::unique_ptr<Source> source,
                                 const std::vector<std::uint64_t>& table_rows) {
  return std::make_unique<KeptIds>(std::move(source), table_rows);
}

}  // namespace hotrow
