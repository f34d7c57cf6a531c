// How to allocate the `mut` tensors that a call leaves out. kernelc._outputs works that out once
// for each combination of the arguments' types, and a launch then only fills in the sizes.

#pragma once

#include "Support.h"

#include <forward_list>
#include <vector>

namespace kernelc::python {

struct OutputPlan {
  /// Dimension `value` of the argument for `parameter`, or if that is kFixed `value` itself.
  struct Size {
    static constexpr int kFixed = -1;

    int parameter;
    std::uint64_t value;
  };

  /// From a kernelc._outputs.Plan.
  explicit OutputPlan(nb::handle plan)
      : index(nb::cast<std::size_t>(plan[0])), type(parseType(nb::cast<const char *>(plan[1]))),
        allocate(plan[3]), finish(plan[4]) {
    for (nb::handle size : nb::object(plan[2]))
      sizes.push_back({nb::cast<int>(size[0]), nb::cast<std::uint64_t>(size[1])});
  }

  std::size_t index;
  const kc_type *type;
  std::vector<Size> sizes;
  /// Gives the argument, from an input and the sizes.
  nb::object allocate;
  /// None, or gives the result from that input and that argument, once the kernel has run.
  nb::object finish;
};

/// What an argument says about the instance and the outputs.
struct ArgumentType {
  kc_argument_kind kind;
  const kc_type *type;
  bool isComplex;

  bool operator==(const ArgumentType &) const = default;
};

struct OutputPlans {
  std::vector<ArgumentType> arguments;
  /// Of the input that the outputs take after.
  Library library;
  bool isOnHost;
  std::vector<OutputPlan> outputs;
};

/// It only grows, so a plan stays valid while another thread adds one.
using KnownPlans = std::forward_list<OutputPlans>;

} // namespace kernelc::python
