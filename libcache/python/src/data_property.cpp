#include "data_property.hpp"

#include "gil.hpp"

namespace hotrow::python {
namespace {

struct DataProperty {
  nb::object original;
  nb::object plain_type;
  nb::object has_storage;
  nb::object attribute;
  nb::object hook;

  nb::object get(nb::handle tensor, nb::handle /*type*/) const {
    if (tensor.is_none()) return original;  // `__torch_function__` compares with this one.
    return enter_python([&] {
      const nb::object data = original.attr("__get__")(tensor);
      const bool is_hooked = data.type().is(plain_type) && has_storage(data).is(Py_True) &&
                             nb::hasattr(data.attr("untyped_storage")(), attribute);
      return is_hooked ? hook(data) : data;
    });
  }

  void set(nb::handle tensor, nb::handle data) const {
    enter_python([&] { original.attr("__set__")(tensor, data); });
  }
};

}  // namespace

void bind_data_property(nb::module_& module) {
  using Object = nb::object;
  nb::class_<DataProperty>(module, "DataProperty")
      .def(nb::init<Object, Object, Object, Object, Object>())
      .def("__get__", &DataProperty::get, nb::arg().none(), nb::arg().none() = nb::none())
      .def("__set__", &DataProperty::set, nb::arg(), nb::arg().none());
}

}  // namespace hotrow::python
