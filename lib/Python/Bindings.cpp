// kernelc._native: the C API as plain functions on handles. The package's classes are in Python,
// and kernelc/_native.pyi declares what is here.

#include "Arrays.h"
#include "Measure.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

namespace kernelc::python {

namespace {

using Kernel = Handle<kc_kernel>;
using Module = Handle<kc_module>;
using Options = Handle<kc_options>;
using Pairs = std::vector<std::pair<std::string, std::string>>;

void raiseFailure(const std::exception_ptr &exception, void *) {
  try {
    std::rethrow_exception(exception);
  } catch (const Failure &failure) {
    setError(failure);
  }
}

Options makeOptions(const Pairs &settings, const Pairs &defines) {
  Options options = create<kc_options>(kc_options_create);
  for (const auto &[name, value] : settings)
    check(kc_options_set(options.get(), name.c_str(), value.c_str()));
  for (const auto &[name, value] : defines)
    check(kc_options_define(options.get(), name.c_str(), value.c_str()));
  kc_options_on_message(options.get(), showLater, nullptr);
  return options;
}

nb::bytes toBytes(const Handle<kc_blob> &blob) {
  return nb::bytes(kc_blob_data(blob.get()), kc_blob_size(blob.get()));
}

void bindTypes(nb::module_ &m) {
  m.def("type_info", [](const char *text) {
    const kc_type *type = parseType(text);
    nb::list members;
    const char *name = nullptr;
    std::uint64_t offset = 0;
    while (const kc_type *member = kc_type_member(type, members.size(), &name, &offset))
      members.append(nb::make_tuple(name, kc_type_name(member), offset));
    return nb::make_tuple(kc_type_name(type), +kc_type_kind_of(type), kc_type_bits(type), members);
  });
  m.def("fold_lanes",
        [](const Shape &lanes, const char *type) { return foldLanes(lanes, parseType(type)); });
  m.def("float_encode",
        [](const char *type, double value) { return kc_float_encode(parseType(type), value); });
}

void bindKernels(nb::module_ &m) {
  m.def("module_load", [](const nb::bytes &data, const nb::bytes &name, const Options &options) {
    return create<kc_module>(kc_module_load, data.c_str(), data.size(),
                             name.size() ? name.c_str() : nullptr, options.get());
  });
  m.def("module_kernels", [](const Module &module) {
    nb::list names;
    while (const char *name = kc_module_kernel_name(module.get(), names.size()))
      names.append(name);
    return names;
  });
  m.def("module_is_bundle",
        [](const Module &module) { return kc_module_is_bundle(module.get()) != 0; });
  m.def("module_kernel", [](const Module &module, const char *name, const Options &options) {
    return create<kc_kernel>(kc_module_get_kernel, module.get(), name, options.get());
  });
  m.def("kernel_specialize", [](const Kernel &kernel, const std::vector<std::string> &names) {
    std::vector<const kc_type *> types;
    types.reserve(names.size());
    for (const std::string &name : names)
      types.push_back(name.empty() ? nullptr : parseType(name.c_str()));
    return create<kc_kernel>(kc_kernel_specialize, kernel.get(), types.data(), types.size());
  });
  m.def("kernel_name", [](const Kernel &kernel) { return kc_kernel_name(kernel.get()); });
  m.def("kernel_parameters", [](const Kernel &kernel) {
    nb::list list;
    while (const kc_parameter *parameter = kc_kernel_parameter(kernel.get(), list.size())) {
      nb::list shape;
      for (const char *dimension : std::span(parameter->dimensions, parameter->rank))
        shape.append(dimension);
      list.append(nb::make_tuple(
          parameter->name, parameter->type ? kc_type_name(parameter->type) : parameter->declared,
          parameter->kind != KC_PARAMETER_VALUE, parameter->kind == KC_PARAMETER_MUTABLE_BUFFER,
          nb::tuple(shape),
          parameter->default_value ? nb::cast(parameter->default_value) : nb::none()));
    }
    return list;
  });
  m.def("kernel_generics", [](const Kernel &kernel) {
    auto orNone = [](const char *text) { return text ? decode(text) : nb::none(); };
    nb::list list;
    while (const kc_generic *generic = kc_kernel_generic(kernel.get(), list.size()))
      list.append(
          nb::make_tuple(generic->name, orNone(generic->default_value), orNone(generic->given)));
    return list;
  });
  m.def("kernel_compile",
        [](const Kernel &kernel, const char *target, int output, const Options &options) {
          return toBytes(create<kc_blob>(kc_kernel_compile, kernel.get(), target,
                                         static_cast<kc_output>(output), options.get()));
        });
  m.def("bundle_build", [](const nb::list &handles, const char *targets, const Options &options) {
    std::vector<kc_kernel *> kernels;
    for (nb::handle handle : handles)
      kernels.push_back(nb::cast<const Kernel &>(handle).get());
    return toBytes(
        create<kc_blob>(kc_bundle_build, kernels.data(), kernels.size(), targets, options.get()));
  });
}

} // namespace

} // namespace kernelc::python

NB_MODULE(_native, m) {
  using namespace kernelc::python;
  // The devices that arrays run on are kept for the life of the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raiseFailure);
  nb::class_<Kernel>(m, "Kernel");
  nb::class_<Module>(m, "Module");
  nb::class_<Options>(m, "Options");
  m.def("version", kc_version);
  m.def("has_compiler", [] { return kc_has_compiler() != 0; });
  m.def("options", makeOptions);
  bindCalls(m);
  bindTypes(m);
  bindDevices(m);
  bindKernels(m);
  bindLaunch(m);
#ifdef KERNELC_HAS_XLA
  bindXla(m);
#endif
  bindMeasure(m);
}
