// The tensor maps of one loaded kernel, which are made afresh for each launch.

#pragma once

#include "ABI/Expression.h"
#include "DriverApi.h"
#include "kernelc/Drivers/Driver.h"

namespace kernelc::cuda {

class TensorMaps {
public:
  explicit TensorMaps(const Layout &layout);

  /// Leaves out a matrix that the copy engine cannot read. The kernel knows, and copies it itself.
  Result encode(const Api &api, const Dispatch &dispatch);
  /// The kernel's last parameters.
  std::span<TensorMapBytes> parameters() { return encoded; }

private:
  struct Entry {
    const TensorMap &map;
    std::size_t binding;
    TensorExpressions expressions;
  };

  std::vector<Entry> entries;
  std::vector<TensorMapBytes> encoded;
  std::vector<ArgumentFacts> words;
};

} // namespace kernelc::cuda
