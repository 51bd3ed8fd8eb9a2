#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "hotrow/memory/fork.hpp"
#include "hotrow/memory/residency.hpp"
#include "weight_files.hpp"

namespace hotrow::python {

/// What keeps a table's weights alive, pinned and in step with their files. It needs the GIL to
/// end, and must outlive the table.
struct BorrowedWeights {
  /// In a forked child, the contexts of threads that are gone keep the table, so this stays too.
  struct Delete {
    void operator()(BorrowedWeights* weights) const;
  };
  using Owner = std::unique_ptr<BorrowedWeights, Delete>;

  explicit BorrowedWeights(int device_id) : device_id(device_id), arrays(device_id) {}

  /// Prepares the allocation that some rows are a part of for the gpu engine. All of it is pinned,
  /// since CUDA refuses to copy memory of which only a part is.
  void pin(ConstRows storage);

  int device_id;
  HomeProcess process;
  Arguments arrays;
  /// The Python objects of `files`.
  std::vector<nb::object> file_owners;
  WeightFiles files;
  std::vector<HostMapping> pinned;
};

}  // namespace hotrow::python
