// The headers that nearly every file of the compiler needs, parsed once per build.

#pragma once

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/ModuleInfo.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>
#include <span>
#include <variant>
