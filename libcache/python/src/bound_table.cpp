#include "bound_table.hpp"

#include <algorithm>

#include "hotrow/spec/error.hpp"

namespace hotrow::python {
namespace {

/// Each lookup runs this twice for each tensor, so it takes Python's shortest calls.
bool holds(const BoundTable::Probe& probe) {
  const auto& [object, name, expected] = probe;
  const nb::object found = nb::steal(name.is_none() ? PyObject_CallNoArgs(object.ptr())
                                                    : PyObject_GetAttr(object.ptr(), name.ptr()));
  if (!found.is_valid()) throw nb::python_error();
  return found.is(expected) || found.equal(expected);
}

}  // namespace

BoundTable::BoundTable(BorrowedWeights::Owner weights, Element element, Table made,
                       bool scratch_on_demand)
    : element(element),
      engine(made.engine()),
      device_id(made.config().device_id),
      backing_tables(made.backing().size()),
      scratch_on_demand(scratch_on_demand),
      weights_(std::move(weights)),
      table(std::move(made)),
      lanes(table) {}

void BoundTable::watch(std::vector<Probe> probes, nb::object catch_up) {
  probes_ = probes.empty() ? nullptr : std::make_shared<std::vector<Probe>>(std::move(probes));
  catch_up_ = std::move(catch_up);
}

void BoundTable::check_weights() {
  const auto probes = probes_;  // A probe may let another thread run, and replace them.
  if (!probes) return;
  if (!enter_python([&] { return std::ranges::all_of(*probes, holds); })) catch_up();
}

int BoundTable::visit_probes(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  if (const auto& probes = nb::inst_ptr<BoundTable>(self)->probes_) {
    for (const Probe& probe : *probes) Py_VISIT(std::get<0>(probe).ptr());
  }
  return 0;
}

void BoundTable::catch_up() {
  const nb::object call = catch_up_;
  require(call.is_valid() && enter_python([&] { return nb::cast<bool>(call()); }),
          "the table is closed");
}

void BoundTable::begin_call() {
  while (!open_) catch_up();
  if (!home_.is_current()) {
    lanes = Lanes(table);  // The gpu engine throws here, at every call.
    calls_.forget();
    home_ = {};
  }
  calls_.begin();
}

void BoundTable::close() {
  if (!std::exchange(open_, false)) return;
  if (!home_.is_current()) calls_.forget();
  {
    const ReleasedGil released;
    calls_.wait();
  }
  tickets.detach();
  {
    const ReleasedGil released;
    const Table ended = std::move(table);
    lanes = {};
  }
  held_arrays = {};
  weights_.reset();
}

void BoundTable::reopen_as(BoundTable& other) {
  require(!open_ && other.open_, "only a closed table can continue as an open one");
  weights_ = std::move(other.weights_);
  table = std::move(other.table);
  lanes = std::move(other.lanes);
  home_ = other.home_;
  std::swap(open_, other.open_);
}

}  // namespace hotrow::python
