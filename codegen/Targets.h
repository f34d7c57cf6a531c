// Every code generator. Each is defined in its own folder.

#pragma once

#include "kernelc/CodeGen/Target.h"

namespace kernelc {

const Target &ptxTarget();
const Target &openclTarget();
const Target &spirvTarget();
const Target &glslTarget();
const Target &wgslTarget();
const Target &webglTarget();
const Target &wasmTarget();
const Target &cpuTarget();

} // namespace kernelc
