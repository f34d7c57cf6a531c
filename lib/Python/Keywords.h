// Sorts a call's positional and keyword arguments by the parameters that they are for.

#pragma once

#include "Support.h"

#include <vector>

namespace kernelc::python {

/// Its handles are kept alive by the call's own tuple and dict.
struct BoundCall {
  /// One for each parameter, and None where it is left out.
  std::vector<nb::handle> arguments;
  nb::handle grid = Py_None, device = Py_None;
  /// The keywords that are no parameter's: a name, a value and its type for each.
  std::vector<nb::handle> generics;
};

class Keywords {
public:
  /// `names` has the interned keyword of each parameter.
  Keywords(const kc_kernel *kernel, const nb::tuple &names);

  /// False if an argument is missing, repeated or one too many. `keywords` may be null.
  bool bind(const nb::tuple &positional, nb::handle keywords, BoundCall &call) const;

private:
  /// The index in `names`, or their count.
  std::size_t find(nb::handle name) const;

  /// Those of the parameters, and then "grid" and "device".
  std::vector<nb::object> names;
  /// The parameters that have no default and cannot be allocated.
  std::vector<std::size_t> required;
};

nb::tuple tupleOf(const std::vector<nb::handle> &items);

} // namespace kernelc::python
