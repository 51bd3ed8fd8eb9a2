#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <stdexcept>
#include <system_error>

#include "bound_table.hpp"
#include "data_property.hpp"
#include "hotrow/memory/device.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/tiers/row_source.hpp"

namespace hotrow::python {
namespace {

/// Messages hold names, paths and a server's words, so they are made printable.
void translate(const std::exception_ptr& thrown, void* module) {
  const auto own_type = [&](const char* name) -> nb::object {
    return nb::handle(static_cast<PyObject*>(module)).attr(name);
  };
  const auto raise = [](nb::handle type, const std::exception& error) {
    PyErr_SetString(type.ptr(), printable(error.what()).c_str());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(error.code().value(), printable(error.what())).ptr());
  } catch (const DataError& error) {
    const nb::object type = own_type("DataError");
    const nb::object raised = type(printable(error.what()));
    raised.attr("position") = error.position;
    raised.attr("value") = error.value;
    raised.attr("table") = error.table_name().empty() ? nb::none() : nb::cast(error.table_name());
    PyErr_SetObject(type.ptr(), raised.ptr());
  } catch (const GpuError& error) {
    raise(own_type("GpuError"), error);
  } catch (const SourceError& error) {
    raise(own_type("SourceError"), error);
  } catch (const std::invalid_argument& error) {
    raise(PyExc_ValueError, error);
  } catch (const std::runtime_error& error) {
    raise(PyExc_RuntimeError, error);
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
  nb::register_exception_translator(translate, module.ptr());
  module.def("gpu_available", gpu_available);
  module.def("printable", [](const std::string& text) { return printable(text); });

  bind_data_property(module);
  bind_weight_file(module);
  nb::class_<BoundTable> table = bind_table(module);
  bind_operations(module, table);
  bind_admin(module, table);
}
