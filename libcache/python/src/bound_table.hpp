#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "borrowed_weights.hpp"
#include "gil.hpp"
#include "hotrow/table.hpp"
#include "lanes.hpp"
#include "running_calls.hpp"
#include "tickets.hpp"

namespace hotrow::python {

/// `hotrow._core.Table`. The GIL guards its own state. `table` and `lanes` are empty while it is
/// closed, so reach them through `use`.
class BoundTable {
 public:
  /// An object, the name of an attribute to read or None to call it, and the result while the
  /// weights are unchanged.
  using Probe = std::tuple<nb::object, nb::object, nb::object>;

  BoundTable(BorrowedWeights::Owner weights, Element element, Table made, bool scratch_on_demand);

  /// `catch_up` is called when a probe differs or the table is closed. It brings the table up to
  /// date and returns True, or returns False if the table is closed for good.
  void watch(std::vector<Probe> probes, nb::object catch_up);
  /// Has the table catch up with its weights, if they have changed.
  void check_weights();

  /// For the garbage collector: a probe holds a tensor, whose hooks may lead back to the table.
  static int visit_probes(PyObject* self, visitproc visit, void* arg);

  /// Returns `work()`, run without the GIL while the table stays open.
  template <class Work>
  auto use(Work work) {
    begin_call();
    const ReleasedGil released;
    const std::unique_ptr<RunningCalls, decltype([](RunningCalls* calls) { calls->end(); })> call(
        &calls_);
    return work();
  }

  /// Runs `operation(context)` on the stream that `arguments` name.
  template <class Operation>
  void run(const Arguments& arguments, Operation operation) {
    check_weights();
    use([&] {
      const CallerStream caller = arguments.stream();
      lanes.run(caller, arguments.touches_host(),
                [&](Context& context) { files().run(context, caller.stream, operation); });
    });
  }

  /// Runs `operation(context)` after all earlier calls and before all later ones.
  template <class Operation>
  void run_between_calls(Operation operation) {
    use([&] { run_after_all(operation); });
  }

  /// These two are for use within `use`.
  template <class Operation>
  void run_after_all(Operation operation) {
    lanes.run_after_all([&](Context& context) { files().run(context, nullptr, operation); });
  }
  WeightFiles& files() const { return weights_->files; }

  bool is_open() const { return open_; }
  /// Waits for the calls in progress, and lets go of the cache and the weights.
  void close();
  /// Continues as `other`, a new table with the same format, which is left closed.
  void reopen_as(BoundTable& other);

  /// Of the arrays that hold stored rows.
  const Element element;
  const EngineKind engine;
  const int device_id;
  const std::size_t backing_tables;
  const bool scratch_on_demand;
  HeldArrays held_arrays;

 private:
  void begin_call();
  void catch_up();

  BorrowedWeights::Owner weights_;
  bool open_ = true;
  HomeProcess home_;
  RunningCalls calls_;
  std::shared_ptr<const std::vector<Probe>> probes_;
  nb::object catch_up_;

 public:
  // Last, since they must end before the weights.
  Table table;
  Lanes lanes;
  TicketList tickets;
};

// The parts of the module, which module.cpp calls in this order.
nb::class_<BoundTable> bind_table(nb::module_& module);
void bind_operations(nb::module_& module, nb::class_<BoundTable>& table);
void bind_admin(nb::module_& module, nb::class_<BoundTable>& table);

}  // namespace hotrow::python
