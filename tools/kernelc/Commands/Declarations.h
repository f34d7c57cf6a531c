// `kernelc compile --dts`: a bundle's kernels as TypeScript declarations.

#pragma once

#include <string>
#include <string_view>

namespace kernelc::cli {

/// `bundle` is one that the library has just built.
std::string typeScriptDeclarations(std::string_view bundle);

} // namespace kernelc::cli
