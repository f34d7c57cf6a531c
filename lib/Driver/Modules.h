// The two kinds of module that the compiler loads.

#pragma once

#include "kernelc/ABI/Module.h"

namespace kernelc::driver {

std::shared_ptr<const Module> loadSource(std::string_view text, const std::string &name,
                                         const Options &options);
std::shared_ptr<const Module> loadIR(std::string_view text, const std::string &name,
                                     const Options &options);

} // namespace kernelc::driver
