// `kernelc compile --pyi`: a bundle's kernels as a Python type stub.

#pragma once

#include "kernelc/kernelc.hpp"

namespace kernelc::cli {

/// `kernels` are those that the bundle was built from.
std::string pythonStub(const std::vector<Kernel> &kernels);

} // namespace kernelc::cli
