#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <mutex>
#include <vector>

#include "hotrow/memory/fork.hpp"
#include "hotrow/table.hpp"
#include "weight_file.hpp"

namespace hotrow::python {

/// The files behind a table's weights. Without any, its members do nothing.
class WeightFiles {
 public:
  WeightFiles() = default;
  /// One for each backing table, or null. They must outlive the table, which `options` will have
  /// report its updates to them.
  WeightFiles(const std::vector<WeightFile*>& files, TableOptions& options);

  /// Runs `operation(context)`, on `stream`, once the cache is up to date with the files. Throws
  /// std::system_error if one has lost its rows by the time that it ends.
  template <class Operation>
  void run(Context& context, Stream stream, Operation operation) {
    if (files_.empty()) return operation(context);
    const TruncationGuard::Scope scope;
    follow(context, stream);
    operation(context);
    check();
  }

  /// To be held during an update.
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> hold() const;

 private:
  void follow(Context& context, Stream stream);
  void check() const;

  struct Shared {
    ForkSafeMutex<> mutex;
    /// From when the weights follow a file until the cache has their rows.
    std::atomic<bool> cache_is_behind = false;
  };
  std::vector<WeightFile*> files_;
  std::unique_ptr<Shared> shared_;
};

void bind_weight_file(nanobind::module_& module);

}  // namespace hotrow::python
