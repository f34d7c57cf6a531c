// A bundle's index as JSON. The JSON library is slow to compile, so only Json.cpp includes it.

#pragma once

#include "kernelc/ABI/Bundle.h"

namespace kernelc {

/// Puts the variants' code in `codeArea`, equal code once.
std::string writeBundleIndex(const Bundle &bundle, std::string &codeArea);

/// Throws Error with what is wrong. Checks shapes and types, but not what indices refer to.
Bundle readBundleIndex(std::string_view json, std::string_view codeArea);

} // namespace kernelc
