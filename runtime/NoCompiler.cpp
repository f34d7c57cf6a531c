// libkernelc-runtime links this where libkernelc links the compiler.

#include "kernelc/ABI/Module.h"

const kernelc::Compiler *kernelc::linkedCompiler() { return nullptr; }
