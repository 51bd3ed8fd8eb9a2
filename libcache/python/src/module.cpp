#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <system_error>

#include "bound_table.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow::python {
namespace {

void translate(const std::exception_ptr& thrown, void* data_error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), error.what()).ptr());
  } catch (const DataError& error) {
    const nb::handle type(static_cast<PyObject*>(data_error_type));
    const nb::object raised = type(error.what());
    raised.attr("position") = error.position;
    raised.attr("value") = error.value;
    raised.attr("table") = error.table_name().empty() ? nb::none() : nb::cast(error.table_name());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace hotrow::python

NB_MODULE(_core, module) {
  using namespace hotrow;
  using namespace hotrow::python;

  // Tables that a model holds at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  ReleasedGil::prepare_for_exit();
  const nb::exception<DataError> data_error(module, "DataError", PyExc_IndexError);
  const nb::exception<GpuError> gpu_error(module, "GpuError", PyExc_RuntimeError);
  const nb::exception<SourceError> source_error(module, "SourceError", PyExc_RuntimeError);
  nb::register_exception_translator(translate, data_error.ptr());
  module.def("gpu_available", gpu_available);

  bind_weight_file(module);
  nb::class_<BoundTable> table = bind_table(module);
  bind_operations(module, table);
  bind_admin(module, table);
}
