#include "Keywords.h"

#include <algorithm>

namespace kernelc::python {

Keywords::Keywords(const kc_kernel *kernel, const nb::tuple &given) {
  for (std::size_t i = 0; const kc_parameter *parameter = kc_kernel_parameter(kernel, i); ++i) {
    names.emplace_back(given[i]);
    if (!parameter->default_value && parameter->kind != KC_PARAMETER_MUTABLE_BUFFER)
      required.push_back(i);
  }
  for (const char *option : {"grid", "device"})
    names.push_back(nb::steal(intern(option)));
}

std::size_t Keywords::find(nb::handle name) const {
  auto indexOf = [&](PyObject *text) {
    return std::ranges::find_if(names, [&](nb::handle own) { return own.ptr() == text; }) -
           names.begin();
  };
  if (std::size_t index = indexOf(name.ptr()); index < names.size())
    return index;
  // A keyword in source code is interned already, but one from a dict may not be.
  PyObject *text = PyUnicode_FromObject(name.ptr());
  if (!text)
    throw nb::python_error();
  PyUnicode_InternInPlace(&text);
  return indexOf(nb::steal(text).ptr());
}

bool Keywords::bind(const nb::tuple &positional, nb::handle keywords, BoundCall &call) const {
  std::size_t count = names.size() - 2, given = positional.size();
  if (given > count)
    return false;
  call.arguments.assign(count, Py_None);
  for (std::size_t i = 0; i < given; ++i)
    call.arguments[i] = positional[i].ptr();

  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; keywords.is_valid() && PyDict_Next(keywords.ptr(), &at, &name, &value);) {
    std::size_t index = find(name);
    if (index < given)
      return false;
    if (index < count)
      call.arguments[index] = value;
    else if (index < names.size())
      (index == count ? call.grid : call.device) = value;
    else
      call.generics.insert(call.generics.end(), {name, value, nb::handle(value).type()});
  }
  return std::ranges::none_of(required, [&](std::size_t i) { return call.arguments[i].is_none(); });
}

nb::tuple tupleOf(const std::vector<nb::handle> &items) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(items)));
  if (!tuple.is_valid())
    throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(items); ++i)
    PyTuple_SetItem(tuple.ptr(), i, items[i].inc_ref().ptr());
  return tuple;
}

} // namespace kernelc::python
