// `kernelc compile --dts`: a bundle's kernels as TypeScript declarations.

#pragma once

#include "kernelc/kernelc.hpp"

namespace kernelc::cli {

/// `kernels` are those that the bundle was built from.
std::string typeScriptDeclarations(const std::vector<Kernel> &kernels);

} // namespace kernelc::cli
