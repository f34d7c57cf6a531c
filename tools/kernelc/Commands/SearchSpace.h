// The combinations of constants that the `--try` flags ask for.

#pragma once

#include "Commands.h"

namespace kernelc::cli {

/// Each constant's name and value, in the order of the flags.
using Constants = std::vector<std::pair<std::string, std::string>>;

/// The cross product, in which the last flag changes fastest.
std::vector<Constants> combinationsOf(const std::vector<std::string> &tries);

} // namespace kernelc::cli
