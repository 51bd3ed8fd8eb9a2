#pragma once

#include <nanobind/nanobind.h>

namespace hotrow::python {

/// `hotrow._core.DataProperty`, which stands in for `torch.Tensor.data`. It passes the result
/// through a hook if the tensor's storage has a certain attribute. It is not written in Python,
/// because `torch.compile` would then compile it wherever a program reads `data`.
void bind_data_property(nanobind::module_& module);

}  // namespace hotrow::python
