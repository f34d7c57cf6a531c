// What kernelc._xla needs of the handlers.

#include "../Support.h"
#include "Handlers.h"

#include <nanobind/stl/string.h>

namespace kernelc::python {

void bindXla(nb::module_ &module) {
  module.def("xla_handlers", [] {
    Py_AtExit(xla::shutDown);
    return nb::make_tuple(nb::capsule(xla::cpuHandler()), nb::capsule(xla::cudaHandler()));
  });
  module.def("xla_register", [](const std::string &key, const Handle<kc_kernel> &kernel) {
    xla::registerKernel(key, kernel.get());
  });
}

} // namespace kernelc::python
