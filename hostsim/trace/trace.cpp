#include "hostsim/trace/trace.hpp"

#include <filesystem>

#include "hostsim/trace/formats.hpp"
#include "hostsim/trace/source.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

std::unique_ptr<Source> open_source(Input input, TraceFormat format, ReadSetup& setup) {
  switch (format) {
    case TraceFormat::text:
      return read_text(std::move(input), setup);
    case TraceFormat::arc:
      return read_arc(std::move(input));
    case TraceFormat::lirs:
      return read_lirs(std::move(input));
    case TraceFormat::libsvm:
    case TraceFormat::libffm:
      return read_features(std::move(input), format, setup);
    case TraceFormat::workload:
      return read_workload(std::move(input));
    case TraceFormat::npy:
      return read_npy(std::move(input), setup);
    case TraceFormat::hotrow:
      return read_native(std::move(input));
#if HOTROW_ARROW
    case TraceFormat::parquet:
      return read_parquet(std::move(input), setup);
    case TraceFormat::arrow:
      return read_arrow(std::move(input), setup);
    case TraceFormat::jsonl:
      return read_json_lines(std::move(input), setup);
#else
    case TraceFormat::parquet:
    case TraceFormat::arrow:
    case TraceFormat::jsonl:
      refuse("this build has no Arrow to read the ", name_of(format), " format");
#endif
    default:
      return read_records(std::move(input), format);
  }
}

struct OpenFile {
  TraceFormat format;
  std::unique_ptr<Source> source;
};

OpenFile open_file(const std::string& path, ReadSetup& setup) {
  Input input(path);
  if (Archive::starts(input.peek(kFormatBytes))) {
    const Archive archive(input);
    if (is_npz(archive, setup.options)) {
      check_options(TraceFormat::npz, setup.options);
      return {TraceFormat::npz, read_npz(archive, setup)};
    }
    input = archive.open(0);
  }
  const TraceFormat format = format_of(input, setup.options);
  check_options(format, setup.options);
  return {format, open_source(std::move(input), format, setup)};
}

/// Both have one id a line, and a LIRS trace need not hold the `*` that it is known by.
bool can_join(TraceFormat first, TraceFormat second) {
  const auto is_text = [](TraceFormat format) {
    return format == TraceFormat::text || format == TraceFormat::lirs;
  };
  return first == second || (is_text(first) && is_text(second));
}

/// Reads files in turn, and puts a file's name in front of its errors.
class Files final : public Source {
 public:
  explicit Files(std::shared_ptr<ReadSetup> setup) : setup_(std::move(setup)) {
    // A misspelt last name should not be found after an hour of reading.
    for (const std::string& path : paths_) {
      require(path == "-" || std::filesystem::exists(path), path, ": no such file");
    }
    naming_the_file([&] { open(); });
  }

  double progress() const override {
    return (static_cast<double>(index_) + source_->progress()) / static_cast<double>(paths_.size());
  }

  bool read(Batch& chunk) override {
    bool more = true;
    naming_the_file([&] {
      while (more && !source_->read(chunk)) {
        require(has_keys_, "the file holds no key");
        more = index_ + 1 < paths_.size();
        if (!more) break;
        ++index_;
        open();
      }
    });
    has_keys_ = has_keys_ || !chunk.ids.empty();
    order_ = source_->order();
    if (more) note_first_keys(chunk);
    return more;
  }

 private:
  template <class Work>
  void naming_the_file(Work work) {
    try {
      work();
    } catch (const std::invalid_argument& error) {
      refuse(paths_[index_] == "-" ? "standard input" : paths_[index_], ": ", error.what());
    }
  }

  void note_first_keys(const Batch& chunk) {
    constexpr std::size_t kFirstKeys = 8;
    std::vector<std::string>& keys = setup_->reading->first_keys;
    for (std::size_t i = 0; i < chunk.ids.size() && keys.size() < kFirstKeys; ++i) {
      keys.push_back(setup_->text_ids.text_of(chunk.ids[i]));
    }
  }

  void open() {
    auto [format, source] = open_file(paths_[index_], *setup_);
    source_ = std::move(source);
    has_keys_ = false;
    const TraceInfo& info = source_->info();
    require(info.sparse() || paths_.size() == 1, "a ", name_of(format),
            " file numbers its own rows, and cannot be joined with other files");
    if (index_ == 0) {
      info_ = info;
      info_.format = format;
      if (info.sparse()) info_.reading = setup_->reading;
    }
    require(can_join(format, info_.format) && info.tables.size() == info_.tables.size(),
            "its format or number of key columns differs from that of ", paths_[0]);
  }

  std::shared_ptr<ReadSetup> setup_;
  const std::vector<std::string>& paths_ = setup_->paths;
  std::size_t index_ = 0;
  std::unique_ptr<Source> source_;
  bool has_keys_ = false;
};

}  // namespace

std::unique_ptr<Trace> open_trace(const std::vector<std::string>& paths,
                                  const TraceOptions& options) {
  require(!paths.empty(), "no trace is named");
  require(options.batch <= kMaxBatchKeys, "--batch must be at most ", kMaxBatchKeys);
  require(!options.date_order || !options.order_by.empty(), "--date-order needs --order-by");
  TraceOptions reading = options;
  reading.integer_ids = options.integer_ids || !options.table_rows.empty();
  const auto setup = std::make_shared<ReadSetup>(ReadSetup{paths, reading});
  std::unique_ptr<Source> source = std::make_unique<Files>(setup);
  if (!options.table_rows.empty()) source = keep_ids(std::move(source), options.table_rows);
  if (!options.order_by.empty()) source = sort_by_order(std::move(source), setup->order);
  return cut_into_batches(std::move(source), options);
}

}  // namespace hotrow
