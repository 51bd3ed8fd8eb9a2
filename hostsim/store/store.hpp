#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hotrow/store/valkey_source.hpp"

// In a build without HOTROW_STORE these functions throw.
namespace hotrow {

struct StoreName {
  std::string url;
  /// Replaces the URL's.
  std::optional<std::string> table;
};

struct OpenStore {
  std::shared_ptr<RowSource> source;
  std::optional<store::TableHeader> header;
};

OpenStore open_store(const StoreName& name);

struct LoadOptions {
  /// Distinct, and one for each row. Without them row i gets key i.
  std::optional<std::vector<std::int64_t>> keys;
  /// For an array that holds the bytes of another format.
  std::optional<Dtype> value_dtype;
  /// Replaces a table that exists.
  bool force = false;
  std::function<void(double share)> on_progress;
};

struct LoadedTable {
  std::string store;
  store::TableHeader header;
  std::uint64_t rows = 0;
  /// Of the table that was replaced, under keys that the new one lacks.
  std::uint64_t removed_rows = 0;
};

/// Writes the rows of an npy file. Nothing is written unless the file is whole, and readers
/// refuse the table until the load has ended.
LoadedTable load_table(const std::string& path, const StoreName& name, const LoadOptions& options);

}  // namespace hotrow
