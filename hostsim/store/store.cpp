#include "hostsim/store/store.hpp"

#include <algorithm>
#include <numeric>

#include "hostsim/store/table_file.hpp"
#include "hotrow/spec/config.hpp"

namespace hotrow {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{16} << 20;
constexpr std::size_t kMostChunkRows = std::size_t{1} << 16;

std::shared_ptr<store::ValkeySource> connect(const StoreName& name) {
  store::StoreOptions options = store::parse_store_url(name.url);
  options.table = name.table.value_or(options.table);
  return std::make_shared<store::ValkeySource>(options);
}

TableFile open_table_file(const std::string& path) {
  try {
    return TableFile(Input(path));
  } catch (const std::invalid_argument& error) {
    refuse(path, ": ", error.what());
  }
}

store::TableHeader header_for(const TableFile& file, std::optional<Dtype> dtype) {
  const store::TableHeader header{file.row_bytes(), dtype.value_or(file.dtype())};
  require(file.dtype() == Dtype::unknown || header.value_dtype == file.dtype(), "the array holds ",
          name_of(file.dtype()), ", and rows are not converted; --dtype names the format of an ",
          "array of integers that holds raw bytes");
  validate(Config{
      .capacity = 16, .row_size_in_bytes = header.row_bytes, .value_dtype = header.value_dtype});
  return header;
}

/// Rows without a header are a table too: another program may have written them.
void claim_or_refuse(store::ValkeySource& source) {
  bool exists = source.header().has_value();
  if (!exists) {
    source.scan([&](std::span<const std::int64_t>) {
      exists = true;
      return false;
    });
  }
  require(!exists && source.claim(), source.description(),
          " exists; --force replaces it, and --table names another");
}

void write_rows(TableFile& file, store::TableLoad& load, const LoadOptions& options) {
  const std::size_t chunk = std::min(kChunkBytes / file.row_bytes(), kMostChunkRows);
  std::vector<std::int64_t> keys;
  for (std::uint64_t first = 0; first < file.rows(); first += chunk) {
    keys.resize(std::min(chunk, file.rows() - first));
    if (options.keys) {
      std::copy_n(options.keys->data() + first, keys.size(), keys.begin());
    } else {
      std::iota(keys.begin(), keys.end(), first);
    }
    try {
      load.write(keys, file.read(first, keys.size()));
    } catch (const SourceError& error) {
      throw SourceError(concat(error.what(), "; only ", first, " of ", file.rows(),
                               " rows are sure to be written, so load again with --force"));
    }
    if (options.on_progress) {
      options.on_progress(static_cast<double>(first + keys.size()) /
                          static_cast<double>(file.rows()));
    }
  }
}

std::uint64_t remove_other_rows(store::ValkeySource& source, store::TableLoad& load,
                                std::uint64_t rows, std::optional<std::vector<std::int64_t>> kept) {
  if (kept) std::ranges::sort(*kept);
  std::uint64_t removed = 0;
  source.scan([&](std::span<const std::int64_t> page) {
    std::vector<std::int64_t> others(page.begin(), page.end());
    std::erase_if(others, [&](std::int64_t key) {
      return kept ? std::ranges::binary_search(*kept, key) : static_cast<std::uint64_t>(key) < rows;
    });
    load.remove(others);
    removed += others.size();
    return true;
  });
  return removed;
}

}  // namespace

OpenStore open_store(const StoreName& name) {
  const auto source = connect(name);
  return {source, source->header()};
}

LoadedTable load_table(const std::string& path, const StoreName& name, const LoadOptions& options) {
  TableFile file = open_table_file(path);
  const store::TableHeader header = header_for(file, options.value_dtype);
  if (options.keys) {
    require(options.keys->size() == file.rows(), path, " has ", file.rows(),
            " rows, but --ids has ", options.keys->size(), " distinct ids");
  }
  const auto source = connect(name);
  if (!options.force) claim_or_refuse(*source);
  store::TableLoad load(*source, header);
  write_rows(file, load, options);
  const std::uint64_t removed =
      options.force ? remove_other_rows(*source, load, file.rows(), options.keys) : 0;
  load.finish();
  return {source->description(), header, file.rows(), removed};
}

}  // namespace hotrow
