// The headers that every code generator built on LLVM needs, parsed once per build.

#pragma once

#include "kernelc/IR/Dialect.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

#include <set>
#include <span>
